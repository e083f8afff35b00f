"""Decoding and indexing, against the decoder's own limit and against other readers."""

import pickle

import av
import fsspec

import daskvid as dv
from daskvid.media import sidecar
from daskvid.media.source import Source

from .clips import encoded, footage_720p, repeated
from .peers import (
    CORES,
    QUICK,
    ROUNDS,
    decode_on_every_core,
    peer,
    pyav_loop,
    seconds,
    side_by_side,
    unit,
)


def gray(frame):
    return frame.gray[0, 0]


def rgb(frame):
    return frame.rgb[0, 0, 0]


def clip(size):
    if size == "180p":
        return repeated(encoded(180, 540), 30)
    if size == "4K HEVC":
        return repeated(encoded(2160, 60, gop=30, codec="libx265"), 8)
    return repeated(footage_720p(), 7)


class AgainstTheLimit:
    """The limit is one bare single-threaded decoder for each core."""

    params = (("180p", "720p", "4K HEVC"), ("gray", "rgb"))
    param_names = ("size", "pixels")

    def setup(self, size, pixels):
        self.path = clip(size)

    @unit("share")
    def track_share(self, size, pixels):
        bare, ours = side_by_side(
            lambda: decode_on_every_core(self.path),
            lambda: dv.analyze(self.path, globals()[pixels]).compute(),
        )
        return bare / CORES / ours


class AgainstPyAV:
    params = ("180p", "720p", "4K HEVC")
    param_names = ("size",)

    @unit("x")
    def track_speedup_on_rgb(self, size):
        path = clip(size)
        theirs, ours = side_by_side(
            lambda: pyav_loop(path, lambda frame: frame.to_ndarray(format="rgb24")[0, 0, 0]),
            lambda: dv.analyze(path, rgb).compute(),
        )
        return theirs / ours


class AgainstOtherReaders:
    """RGB at 720p: every frame, and one frame a second."""

    params = (("opencv", "decord", "torchcodec"), (1, 30))
    param_names = ("reader", "every")

    def setup(self, reader, every):
        if reader == "opencv" and every > 1:
            raise NotImplementedError
        self.path = clip("720p")
        step = [every] if every > 1 else []
        self.theirs, self.count = min(
            peer(f"{reader}_rgb", self.path, *step) for _ in range(ROUNDS)
        )

    @unit("x")
    def track_speedup(self, reader, every):
        assert dv.analyze(self.path, rgb, every=every).compute().sizes["frame"] == self.count
        return self.theirs / seconds(lambda: dv.analyze(self.path, rgb, every=every).compute())


def demux(path):
    with av.open(path) as container:
        return [(p.pos, p.size, p.pts, p.is_keyframe) for p in container.demux(video=0)]


class CountingFileSystem(fsspec.AbstractFileSystem):
    """Local files, read as a remote store's would be, with a count of the bytes."""

    cachable = False
    bytes_read = 0

    def info(self, path):
        return fsspec.filesystem("file").info(path)

    def cat_file(self, path, start, end):
        self.bytes_read += end - start
        return fsspec.filesystem("file").cat_file(path, start, end)


class Indexing:
    """A 2 GB file in the operating system's cache, with no sidecar cached."""

    params = ("mp4", "mkv", "ts")
    param_names = ("container",)

    def setup(self, container):
        part = encoded(720, 540, bit_rate=4_000_000)  # The first paper's 1.8 GB lasted 80 minutes.
        self.path = repeated(part, 1 if QUICK else round(2e9 / part.stat().st_size), container)

    @unit("seconds")
    def track_seconds(self, container):
        return seconds(lambda: sidecar._index(Source.find(self.path), None))

    @unit("x")
    def track_speedup_over_a_full_demux(self, container):
        theirs, ours = side_by_side(
            lambda: demux(self.path), lambda: sidecar._index(Source.find(self.path), None)
        )
        return theirs / ours

    @unit("%")
    def track_bytes_read(self, container):
        source = Source.at(fs := CountingFileSystem(), str(self.path))
        sidecar._index(source, None)
        return 100 * fs.bytes_read / source.size

    @unit("MB")
    def track_sidecar_size(self, container):
        return len(pickle.dumps(dv.open(self.path)._sidecar)) / 1e6
