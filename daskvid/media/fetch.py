"""Range reads. Remote ones are made in the background, and recent ones are shared."""

import io
import os
import threading
from collections import OrderedDict, deque
from collections.abc import Buffer, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from itertools import groupby
from pathlib import Path

from daskvid.media.retry import with_retries
from daskvid.media.source import Source, no_ranges

BLOCK_BYTES = 16 * 1024
KEPT_BYTES = 32 * 1024**2
#: The most that one request asks for when reading on through a file.
CHUNK_BYTES = 2 * 1024**2


class _Blocks:
    """The process's recent and pending remote reads, so that neighbours fetch a block once."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(32, thread_name_prefix="daskvid-fetch")
        self.fetches: OrderedDict[tuple[str, int], tuple[Future[bytes], int]] = OrderedDict()

    def request(self, source: Source, start: int, stop: int) -> Callable[[], bytes]:
        keys = [(source.identity, n) for n in range(start // BLOCK_BYTES, -(-stop // BLOCK_BYTES))]
        with self.lock:
            for held, run in groupby(keys, self._holds):
                if not held:
                    missing = list(run)
                    first, last = missing[0][1] * BLOCK_BYTES, (missing[-1][1] + 1) * BLOCK_BYTES
                    fetch = self.pool.submit(_download, source, first, min(last, source.size))
                    self.fetches.update(dict.fromkeys(missing, (fetch, first)))
            parts = [
                (*self.fetches[key], max(start, key[1] * BLOCK_BYTES), (key[1] + 1) * BLOCK_BYTES)
                for key in keys
            ]
            while len(self.fetches) > KEPT_BYTES // BLOCK_BYTES:
                self.fetches.popitem(last=False)
        return lambda: b"".join(
            memoryview(fetch.result())[begin - first : min(end, stop) - first]
            for fetch, first, begin, end in parts
        )

    def _holds(self, key: tuple[str, int]) -> bool:
        if key not in self.fetches:
            return False
        fetch = self.fetches[key][0]
        return not (fetch.done() and fetch.exception())


_blocks = _Blocks()
os.register_at_fork(after_in_child=lambda: _Blocks.__init__(_blocks))


def request(source: Source, start: int, stop: int) -> Callable[[], bytes]:
    """Start to read a byte range, cut to the file's end. Call the result to wait for it."""
    stop = min(stop, source.size)
    if start >= stop:
        return bytes
    if source.is_local:
        return partial(source.fs.cat_file, source.path, start=start, end=stop)
    return _blocks.request(source, start, stop)


def read(source: Source, start: int, stop: int) -> bytes:
    return request(source, start, stop)()


def check_ranges(source: Source) -> None:
    """Refuse a web server that would answer every range request with the whole file."""

    def read_second_byte() -> None:
        with source.fs.open(source.path, cache_type="none", size=source.size) as file:
            file.seek(1)
            file.read(1)

    if "http" in source.fs.protocol and source.size > 1:
        try:
            with_retries(read_second_byte, source.name)
        except ValueError:
            raise no_ranges(source.name) from None


def _download(source: Source, start: int, stop: int) -> bytes:
    def whole_range() -> bytes:
        data = source.fs.cat_file(source.path, start=start, end=stop)
        if len(data) != stop - start:
            source.check_unchanged()
            raise EOFError
        return data

    return with_retries(whole_range, source.name)


class SourceFile(io.RawIOBase):
    """A source as a file for FFmpeg. It has no name, so the format is told by content alone.

    Parameters
    ----------
    read_ahead
        Whether to fetch ahead of a run of consecutive reads, as far as the run is long.
    """

    def __init__(self, source: Source, *, read_ahead: bool = True) -> None:
        self.source = source
        self.position = 0
        self.read_ahead = read_ahead
        self._run_start = self._run_stop = 0
        #: What has been fetched ahead. Other readers could push it out of the shared blocks.
        self._ahead: deque[tuple[range, Callable[[], bytes]]] = deque()
        self._local: io.FileIO | None = None
        if source.is_local:
            self._local = Path(source.path).open("rb", buffering=0)  # noqa: SIM115

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.source.size)[whence]
        return self.position

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)[: max(0, self.source.size - self.position)]
        if not view:
            return 0
        if self._local:
            self._local.seek(self.position)
            count = self._local.readinto(view)
        else:
            data = self._read_remote(len(view))
            view[: (count := len(data))] = data
        self.position += count
        return count

    def _read_remote(self, size: int) -> bytes | memoryview:
        """Return up to `size` bytes."""
        ahead, start = self._ahead, self.position
        if not self.read_ahead:
            return read(self.source, start, start + size)
        if start != self._run_stop:
            self._run_start = start
            ahead.clear()
        while ahead and start not in ahead[0][0]:
            ahead.popleft()
        if not ahead:
            self._request_ahead(start, size)
        window = min(start - self._run_start, CHUNK_BYTES)
        if window and ahead[-1][0].stop < start + size + window:
            self._request_ahead(ahead[-1][0].stop, window)
        held, pending = ahead[0]
        data = memoryview(pending())[start - held.start :][:size]
        self._run_stop = start + len(data)
        return data

    def _request_ahead(self, start: int, size: int) -> None:
        pending = cache(request(self.source, start, start + size))
        self._ahead.append((range(start, start + size), pending))

    def close(self) -> None:
        if self._local:
            self._local.close()
        super().close()
