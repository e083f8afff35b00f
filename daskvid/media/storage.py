"""Write to any fsspec file system so that a file is whole or absent."""

import io
import shutil
import uuid
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import fsspec
from fsspec.implementations.local import LocalFileSystem

#: These stores show an object only once its upload is complete.
_ATOMIC_UPLOADS = ("s3", "gs", "gcs", "abfs", "az", "memory")


def write_whole(fs: fsspec.AbstractFileSystem, path: str, data: bytes) -> None:
    """Write or replace the file `path`, in a folder that is made if need be."""
    make_folder(fs, path.rpartition("/")[0])
    if uploads_atomically(fs):
        fs.pipe_file(path, data)
    else:
        _write_and_rename(fs, path, io.BytesIO(data))


def move_in(fs: fsspec.AbstractFileSystem, local: Path, path: str) -> None:
    """Make a finished local file the file `path`. If that is remote, `local` stays."""
    if isinstance(fs, LocalFileSystem):
        local.replace(path)
    elif uploads_atomically(fs):
        fs.put_file(str(local), path)
    else:
        with local.open("rb") as file:
            _write_and_rename(fs, path, file)


def _write_and_rename(fs: fsspec.AbstractFileSystem, path: str, contents: BinaryIO) -> None:
    part = f"{path.rpartition('/')[0]}/.{uuid.uuid4().hex}.part"
    try:
        with fs.open(part, "wb") as file:
            shutil.copyfileobj(contents, file)
        replace(fs, part, path)
    except BaseException:
        with suppress(OSError):
            fs.rm_file(part)
        raise


def uploads_atomically(fs: fsspec.AbstractFileSystem) -> bool:
    return any(protocol in _ATOMIC_UPLOADS for protocol in _protocols(fs))


def make_folder(fs: fsspec.AbstractFileSystem, folder: str) -> None:
    if folder and not uploads_atomically(fs):  # An object store has no folders, only buckets.
        fs.makedirs(folder, exist_ok=True)


def replace(fs: fsspec.AbstractFileSystem, old: str, new: str) -> None:
    """Move the file `old` to `new`, over any file that is there."""
    if "hdfs" in _protocols(fs):
        fs.client.rename(old, new, True)
    elif uploads_atomically(fs):  # Not `mv`, which would read brackets in a name as a pattern.
        fs.cp_file(old, new)
        fs.rm_file(old)
    else:
        fs.mv(old, new)


def remove_tree(fs: fsspec.AbstractFileSystem, folder: str) -> None:
    """Delete a folder and all in it, if it is there."""
    fs.invalidate_cache()
    with suppress(FileNotFoundError):
        if uploads_atomically(fs):
            for path in fs.find(folder):
                fs.rm_file(path)
        elif fs.exists(folder):
            fs.rm(folder, recursive=True)


def _protocols(fs: fsspec.AbstractFileSystem) -> tuple[str, ...]:
    return (fs.protocol,) if isinstance(fs.protocol, str) else tuple(fs.protocol)
