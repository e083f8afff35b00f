"""One file, wherever it is, and the identity of its contents."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from daskvid.errors import VideoError
from daskvid.extras import needs_extra
from daskvid.media.retry import status_of, with_retries

type Location = str | os.PathLike[str]

_EXTRA_FOR_PROTOCOL = {"s3": "s3", "s3a": "s3", "hdfs": "hdfs"}
_VERSION_FIELDS = (
    *("ETag", "etag", "generation", "Last-Modified", "LastModified", "last_modified"),
    *("mtime", "modification_time", "modificationTime", "CRC"),
)
#: These also change when a file is only moved or its owner is, but no edit can keep them.
_STRICTER_FIELDS = ("created", "ino")


def without_credentials(url: str) -> str:
    """Drop the user, the password and an HTTP query, which is where signed URLs keep theirs."""
    url = re.sub(r"(?<=://)[^/]*@", "", url)
    return re.sub(r"(https?://[^?#]*)[?#].*", r"\1", url, flags=re.IGNORECASE)


def locate(
    location: Location, storage_options: Mapping[str, Any] | None = None
) -> tuple[fsspec.AbstractFileSystem, str]:
    """Return the file system that holds `location`, and the path within it."""
    text = os.fspath(location)
    if "://" not in text:  # Not a URL, so "::" and "%" mean nothing.
        return LocalFileSystem(), os.path.abspath(Path(text).expanduser())  # noqa: PTH100
    protocol, _, rest = text.partition("://")
    protocol = protocol.lower()
    if protocol == "file":
        literal = Path(rest).expanduser()
        return locate(literal if literal.exists() or rest[:1] in "~." else Path.from_uri(text))
    if protocol == "hdfs" and re.search("[#?]", rest):
        raise ValueError(
            f"{without_credentials(text)} holds # or ?, which the HDFS client can't take"
        )
    if protocol in _EXTRA_FOR_PROTOCOL:
        with needs_extra(_EXTRA_FOR_PROTOCOL[protocol], f"A {protocol}:// URL"):
            fsspec.get_filesystem_class(protocol)
    return fsspec.url_to_fs(f"{protocol}://{rest}", **(storage_options or {}))


def name_of(fs: fsspec.AbstractFileSystem, path: str) -> str:
    """Return how results and messages name a file: its absolute path, or its public URL."""
    if isinstance(fs, LocalFileSystem):
        return path
    return without_credentials(fs.unstrip_protocol(path))


@dataclass(frozen=True, repr=False)
class Source:
    """A file as it was when it was found.

    Attributes
    ----------
    name
        For results and messages. It holds no credentials.
    modified
        The ETag or the time of the last change, as text.
    version
        Changes whenever the contents may have. It is empty if the file system can't tell.
    identity
        A digest of the place, the size and the version.
    """

    fs: fsspec.AbstractFileSystem
    path: str
    name: str
    size: int
    modified: str
    version: str
    identity: str

    @classmethod
    def find(cls, location: Location, storage_options: Mapping[str, Any] | None = None) -> Source:
        return cls.at(*locate(location, storage_options))

    @classmethod
    def at(cls, fs: fsspec.AbstractFileSystem, path: str) -> Source:
        name = name_of(fs, path)
        info = _info(fs, path, name)
        if info["type"] == "directory":
            raise IsADirectoryError(f"{name} is a folder, not a video file")
        if info["type"] != "file":
            raise VideoError(f"{name} is a pipe or a device, and only a file can be read in parts")
        if info["size"] is None:
            raise no_ranges(name)
        if info["size"] == 0:
            raise VideoError(f"{name} is empty")
        version = _version(info, _VERSION_FIELDS + _STRICTER_FIELDS)
        # Without a version, nothing that was learnt of an earlier reading can be trusted.
        parts = (fs.unstrip_protocol(path), info["size"], version or os.urandom(16))
        identity = hashlib.blake2b(ascii(parts).encode(), digest_size=16).hexdigest()
        return cls(fs, path, name, info["size"], _version(info), version, identity)

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def check_unchanged(self) -> None:
        info = _info(self.fs, self.path, self.name)
        if (info["size"], _version(info)) != (self.size, self.modified):
            raise self.changed()

    def changed(self) -> VideoError:
        return VideoError(f"{self.name} changed after it was indexed: open it again")

    def __repr__(self) -> str:
        return f"Source({self.name!r})"


def no_ranges(name: str) -> VideoError:
    return VideoError(f"{name} is on a server that takes no range requests: download it first")


def _info(fs: fsspec.AbstractFileSystem, path: str, name: str) -> dict[str, Any]:
    def current_info() -> dict[str, Any]:
        fs.invalidate_cache(path)
        return fs.info(path)

    try:
        return with_retries(current_info, name)
    except (FileNotFoundError, NotADirectoryError) as error:
        if status_of(error) in (401, 403):
            raise PermissionError(f"{name} can't be read: access is denied") from None
        raise FileNotFoundError(f"{name} does not exist") from None


def _version(info: Mapping[str, Any], fields: tuple[str, ...] = _VERSION_FIELDS) -> str:
    return " ".join(str(info[field]) for field in fields if info.get(field))
