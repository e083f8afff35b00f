"""Keep encoded data on disk until it is written out, in files that can't be left behind."""

import os
import socket
import tempfile
import threading
from array import array
from collections.abc import Buffer, Iterable, Iterator
from typing import Any, NamedTuple
from weakref import WeakValueDictionary, finalize


class Scratch(NamedTuple):
    """Where spools are kept.

    Attributes
    ----------
    group
        Spools of one group share a file, so that an output of many parts needs one descriptor.
    folder, host
        That host uses this folder. Any other uses its temporary one.
    """

    group: str
    folder: str | None = None
    host: str = ""


class _File:
    """A file with no name: it is gone with its last spool, or with the process."""

    def __init__(self, scratch: Scratch) -> None:
        is_here = scratch.host == socket.gethostname() and os.access(scratch.folder or "", os.W_OK)
        folder = scratch.folder if is_here else None
        self.file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self.lock = threading.Lock()
        finalize(self, self.file.close)


_files: WeakValueDictionary[str, _File] = WeakValueDictionary()
_files_lock = threading.Lock()


class Spool:
    """A list of byte strings on this machine's disk. Pickling it carries them to another's."""

    def __init__(self, scratch: Scratch, items: Iterable[Buffer] = ()) -> None:
        self._scratch, self._offsets, self._sizes = scratch, array("q"), array("q")
        with _files_lock:
            self._store = _files[scratch.group] = _files.get(scratch.group) or _File(scratch)
        for item in items:
            self.append(item)

    def append(self, item: Buffer) -> None:
        rest, file = memoryview(item).cast("B"), self._store.file
        self._sizes.append(len(rest))
        with self._store.lock:
            self._offsets.append(file.seek(0, os.SEEK_END))
            while rest:
                rest = rest[file.write(rest) :]

    def __len__(self) -> int:
        return len(self._sizes)

    def __iter__(self) -> Iterator[bytes]:
        for offset, size in zip(self._offsets, self._sizes, strict=True):
            with self._store.lock:
                self._store.file.seek(offset)
                item = self._store.file.read(size)
            yield item

    def __sizeof__(self) -> int:
        return sum(self._sizes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, (self._scratch, list(self))
