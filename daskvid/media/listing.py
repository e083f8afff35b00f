"""Find the files that a path, glob, folder or list stands for."""

import glob
import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import fsspec

from daskvid.media.extensions import is_video_name
from daskvid.media.source import Location, Source, locate, name_of


class Member(NamedTuple):
    """One file of an archive. It is only opened on a worker.

    Attributes
    ----------
    node
        Its path from the archive's common root.
    size
        In bytes, or 0 if it could not be looked up.
    """

    fs: fsspec.AbstractFileSystem
    path: str
    name: str
    node: str
    size: int

    def __repr__(self) -> str:
        return f"Member({self.name!r})"


def find_files(
    source: Location | Iterable[Location], storage_options: Mapping[str, Any] | None = None
) -> Source | list[Member]:
    """Return the one file that `source` names, or the members of a list, glob or folder."""
    if isinstance(source, str | os.PathLike):
        fs, path = locate(source, storage_options)
        try:
            return Source.at(fs, path)  # First, since a real name may hold brackets.
        except IsADirectoryError:
            root, sizes = _expand(fs, path, is_folder=True)
        except FileNotFoundError:
            if not _is_pattern(fs, path):
                raise
            root, sizes = _expand(fs, path, is_folder=False)
        return _members({(fs, found): size for found, size in sizes.items()}, name_of(fs, root))

    if not isinstance(source, Iterable) or isinstance(source, bytes) or hasattr(source, "read"):
        raise TypeError(
            f"source must be a path, a URL or a list of them, not {type(source).__name__}"
        )
    files: dict[tuple[fsspec.AbstractFileSystem, str], int] = {}
    for location in source:
        fs, path = locate(location, storage_options)
        try:
            info = fs.info(path)
        except OSError:
            info = None
        if (info and info["type"] == "directory") or (not info and _is_pattern(fs, path, "*?")):
            _, sizes = _expand(fs, path, is_folder=bool(info))
            files |= {(fs, found): size for found, size in sizes.items()}
        else:
            files[fs, path] = (info and info["size"]) or 0
    if not files:
        raise ValueError("source is an empty list")
    folders = [posixpath.dirname(name_of(*file)).split("/") for file in files]
    return _members(files, "/".join(os.path.commonprefix(folders)))  # noqa: RUF071


def _is_pattern(fs: fsspec.AbstractFileSystem, path: str, magic: str = "*?[") -> bool:
    return "http" not in fs.protocol and any(character in path for character in magic)


def _expand(
    fs: fsspec.AbstractFileSystem, path: str, *, is_folder: bool
) -> tuple[str, dict[str, int]]:
    """Return the root of a folder or pattern, and the size of each video in it."""
    root, rest = path.rstrip("/"), ""
    if is_folder:
        found = fs.find(path, detail=True)
    else:
        while _is_pattern(fs, root) and not fs.isdir(root):  # A folder's name may hold brackets.
            root, _, last = root.rpartition("/")
            rest = f"/{last}{rest}"
        matches = re.compile(glob.translate(rest[1:], recursive=True, seps="/")).match
        depth = None if "**" in rest else rest.count("/")
        below = fs.find(root or "/", maxdepth=depth, detail=True)
        found = {name: info for name, info in below.items() if matches(name[len(root) + 1 :])}
    names_kind = bool(re.search(r"\.[^*/]+$", rest))
    sizes = {
        name: info["size"] or 0
        for name, info in found.items()
        if "/." not in name[len(root) :] and (names_kind or is_video_name(name))
    }
    if not sizes:
        problem = (
            "holds no video file" if is_folder else "does not exist, and matches no video file"
        )
        raise FileNotFoundError(f"{name_of(fs, path)} {problem}")
    return root, sizes


def _members(files: Mapping[tuple[fsspec.AbstractFileSystem, str], int], root: str) -> list[Member]:
    members: dict[str, Member] = {}
    for (fs, path), size in files.items():
        name = name_of(fs, path)
        steps = name.removeprefix(root).split("/")
        node = first = "/".join(step for step in steps if step not in ("", ".", ".."))
        copies = 1
        while node in members:  # Such as two URLs that differ only in their query.
            copies += 1
            node = f"{first} ({copies})"
        members[node] = Member(fs, path, name, node, size)
    return [members[node] for node in sorted(members)]
