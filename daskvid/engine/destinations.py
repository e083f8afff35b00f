"""Name outputs from a pattern, and write each whole without replacing what must be kept."""

import os
import re
import socket
import string
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from fsspec.implementations.local import LocalFileSystem

from daskvid.media import storage
from daskvid.media.listing import Member
from daskvid.media.source import Location, Source, locate, name_of
from daskvid.media.spool import Scratch

_UNSAFE = re.compile(r"[/\\\x00-\x1f\x7f]")
#: A text longer than this many bytes is cut, to leave a name within file systems' limit of 255.
_MAX_FIELD_BYTES = 240


def source_fields(file: Source | Member) -> dict[str, Any]:
    """Return what a pattern can say of a source."""
    path = PurePosixPath(file.node if isinstance(file, Member) else PurePosixPath(file.name).name)
    return {"relpath": path.parent / path.stem, "stem": path.stem, "name": path.name}


class Destinations:
    """The files that a pattern such as ``access/{relpath}.mp4`` stands for."""

    def __init__(
        self, pattern: Location, overwrite: bool, storage_options: Mapping[str, Any] | None
    ) -> None:
        text = os.fspath(pattern)
        cut = text.partition("{")[0].rfind("/") + 1
        self.fs, root = locate(text[:cut] or ".", storage_options)
        self.root, self.template, self.overwrite = root.rstrip("/"), text[cut:], overwrite
        self.name = name_of(self.fs, f"{self.root}/{self.template}")
        try:
            self.fields = {
                f for _, f, _, _ in string.Formatter().parse(self.template) if f is not None
            }
        except ValueError:
            raise ValueError(f"{self.name} has a lone brace: write {{{{ or }}}} for one") from None
        #: The nearest folder that exists, if local, and what tells it from another machine's.
        self._folder, self._home = None, None
        if isinstance(self.fs, LocalFileSystem):
            self._folder = next(p for p in Path(self.root, "any").parents if p.exists())
            if not (self._folder.is_dir() and os.access(self._folder, os.W_OK)):
                raise PermissionError(
                    f"{self.name} can't be written: {self._folder} is not a writable folder"
                )
            self._home = self._here()

    def __repr__(self) -> str:
        return f"Destinations({self.name!r})"

    @property
    def is_local(self) -> bool:
        return self._folder is not None

    def _here(self) -> tuple[Any, ...]:
        is_there = self._folder and self._folder.exists()
        status = self._folder.stat() if self._folder and is_there else None
        return socket.gethostname(), status and (status.st_dev, status.st_ino)

    def scratch(self, group: str) -> Scratch:
        """Return where to keep an output's data: on its own disk, which must have room anyway."""
        return Scratch(group, str(self._folder), self._home[0]) if self._home else Scratch(group)

    def path(self, fields: Mapping[str, Any]) -> str:
        """Fill in the pattern. No value can lead out of the folder in which it stands."""
        if unknown := sorted(self.fields - fields.keys()):
            known = ", ".join(f"{{{name}}}" for name in fields)
            raise ValueError(f"{self.name} has no field {{{unknown[0]}}}: it can use {known}")
        values = {name: _as_name(fields[name]) for name in self.fields}
        try:
            return f"{self.root}/{self.template.format_map(values)}"
        except (ValueError, TypeError) as error:
            raise ValueError(f"{self.name} can't be filled in: {error}") from None

    def check_distinct(self, paths: Iterable[str], remedy: str) -> None:
        seen = set()
        for path in paths:
            if path in seen:
                raise ValueError(f"Two outputs would be {name_of(self.fs, path)}: {remedy}")
            seen.add(path)

    def existing(self, paths: Iterable[str]) -> set[str]:
        """Return those of `paths` that are taken, with a request for each folder."""
        self.fs.invalidate_cache()
        if self.is_local:
            return set(filter(os.path.lexists, paths))
        folders, found = defaultdict(set), set[str]()
        for path in paths:
            folders[path.rpartition("/")[0]].add(path)
        for folder, wanted in folders.items():
            with suppress(FileNotFoundError):
                listed = self.fs.ls(folder, detail=False) if len(wanted) > 1 else ()
                found |= wanted & {*listed} if listed else set(filter(self.fs.exists, wanted))
        return found

    def check_free(self, paths: Iterable[str], sources: Iterable[Source | Member] = ()) -> None:
        """Refuse to replace a source or a folder, or without `overwrite` any file."""
        if not (taken := sorted(self.existing(paths))):
            return
        kept = {_identity(source.fs, source.path) for source in sources}
        for path in taken:
            name = name_of(self.fs, path)
            if kept and _identity(self.fs, path) in kept:
                raise ValueError(
                    f"{name} is a source, which is never replaced: choose another name"
                )
            if self.is_local and self.fs.isdir(path):
                raise IsADirectoryError(f"{name} is a folder")
        if not self.overwrite:
            name = name_of(self.fs, taken[0])
            raise FileExistsError(f"{name} exists: pass overwrite=True to replace it")

    def check_home(self) -> None:
        if self._home and self._here() != self._home:
            raise RuntimeError(
                f"{self.name} is on the client's disk, which this worker doesn't share: "
                "call the job's own compute(), or write to a URL"
            )

    @contextmanager
    def staged(self, path: str) -> Iterator[str]:
        """Give a local file to write, which becomes `path` if the block ends well."""
        self.check_home()
        storage.make_folder(self.fs, folder := path.rpartition("/")[0])
        draft = Path(
            folder if self.is_local else tempfile.gettempdir(), f".{uuid.uuid4().hex}.part"
        )
        try:
            yield str(draft)
            self.check_free([path])
            storage.move_in(self.fs, draft, path)
        except OSError as error:
            if not error.errno:
                raise
            raise OSError(error.errno, os.strerror(error.errno), name_of(self.fs, path)) from error
        finally:
            draft.unlink(missing_ok=True)


def _as_name(value: Any) -> Any:
    if isinstance(value, PurePosixPath):
        return "/".join(map(_as_name, value.parts))
    if isinstance(value, int | float):
        return round(value, 3)
    text = os.fsdecode(os.fsencode(_UNSAFE.sub("_", str(value)))[:_MAX_FIELD_BYTES])
    return text if text.strip(".") else "_"


def _identity(fs: Any, path: str) -> object:
    """Return what is the same for every name of one file."""
    if isinstance(fs, LocalFileSystem):
        with suppress(OSError):
            status = Path(path).stat()
            return status.st_dev, status.st_ino
    return name_of(fs, path)
