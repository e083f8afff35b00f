"""Pixels and sound as lazy arrays."""

import math
from contextlib import closing
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.task_spec import Task
from dask.tokenize import tokenize

from daskvid.engine.cluster import warn_client
from daskvid.engine.graph import sidecar_task
from daskvid.media.audio import AudioIndex, AudioReader, Samples, load_audio_index
from daskvid.media.frame import checked_format, fit_size, read_frames
from daskvid.media.pixels import Image
from daskvid.media.sidecar import Sidecar
from daskvid.media.source import Source
from daskvid.media.timeline import Numbers
from daskvid.plan.splits import Capacity

#: Whole GOPs are gathered into chunks of about this size.
CHUNK_BYTES = 64 * 1024**2
#: Nor does a chunk gather more than these pixels of the source, since a slice decodes all of it.
CHUNK_SOURCE_PIXELS = 100_000_000
#: A GOP is only cut once its pixels pass this size, since each piece decodes from its start.
MAX_CHUNK_BYTES = 1024**3
AUDIO_CHUNK_SAMPLES = 2**21


class Images:
    """A video's frames at one size and in one format."""

    def __init__(
        self, sidecar: Sidecar, width: int | None, height: int | None, format: str
    ) -> None:
        self.sidecar, self.format = sidecar, checked_format(format)
        self.size = fit_size((sidecar.width, sidecar.height), width, height)
        self.shape = (len(sidecar.timeline), *_frame_shape(self.size, self.format))

    def chunks(self, workers: int) -> tuple[int, ...]:
        """Return the number of frames in each chunk."""
        count, frame_bytes = self.shape[0], math.prod(self.shape[1:])
        by_work = CHUNK_SOURCE_PIXELS // (self.sidecar.width * self.sidecar.height)
        wanted = max(1, min(CHUNK_BYTES // frame_bytes, by_work, count // (4 * workers)))
        most = max(1, MAX_CHUNK_BYTES // frame_bytes)
        cuts = [0]
        for start in [*self.sidecar.timeline.gop_frame.tolist(), count]:
            if start - cuts[-1] >= (1 if start == count else wanted):
                cuts += [*range(cuts[-1] + most, start, most), start]
        return tuple(np.diff(cuts).tolist())

    def labelled(self, data: Any) -> xr.DataArray:
        coords: dict[str, Any] = {
            "frame": np.arange(self.shape[0]),
            "time": ("frame", self.sidecar.timeline.times.copy()),
        }
        if self.format != "gray":
            coords["channel"] = np.array(list(self.format), dtype=object)
        dims = ("frame", "y", "x", "channel")[: len(self.shape)]
        return xr.DataArray(data, coords, dims, self.format, {"source": self.sidecar.source.name})

    def lazy(self, stream: int | None, capacity: Capacity) -> xr.DataArray:
        sidecar, chunks = sidecar_task(self.sidecar.source, stream), self.chunks(capacity.total)
        look = (
            self.size,
            self.format,
            max(1, min(capacity.total // len(chunks), capacity.together)),
        )
        name = f"{self.format}-{tokenize(sidecar.key, self.size, chunks)}"
        corner = (0,) * (len(self.shape) - 1)
        tasks = [
            Task((name, i, *corner), read_images, sidecar.ref(), range(*span), *look)
            for i, span in enumerate(pairwise([0, *np.cumsum(chunks).tolist()]))
        ]
        return self.labelled(_array(name, [sidecar, *tasks], chunks, self.shape[1:], np.uint8))


def _frame_shape(size: tuple[int, int], format: str) -> tuple[int, ...]:
    return size[::-1] if format == "gray" else (*size[::-1], 3)


def _array(
    name: str, tasks: list[Task], chunks: tuple[int, ...], shape: tuple[int, ...], dtype: type
) -> da.Array:
    graph = {task.key: task for task in tasks}
    meta: Any = np.empty((0,) * (1 + len(shape)), dtype)
    return da.Array(graph, name, (chunks, *((length,) for length in shape)), meta=meta)


def read_images(
    sidecar: Sidecar, numbers: Numbers | range, size: tuple[int, int], format: str, threads: int = 1
) -> Image:
    sidecar.source.check_unchanged()
    images = np.empty((len(numbers), *_frame_shape(size, format)), dtype=np.uint8)
    is_damaged = False
    for i, frame in enumerate(read_frames(sidecar, np.asarray(numbers), threads=threads)):
        images[i] = frame.image(width=size[0], height=size[1], format=format)
        is_damaged |= frame.damaged
    if is_damaged:  # The same text from each chunk, so that Python shows it once.
        warn_client(f"{sidecar.source.name} has damaged frames: analyze() marks which.")
    return images


def lazy_audio(source: Source, track: int, origin: float | None) -> xr.DataArray:
    """Return a track, with `start_time` counted from the container's time `origin`."""
    index = load_audio_index(source, track)
    loaded = Task(f"audio-index-{source.identity}-{track}", load_audio_index, source, track)
    name = f"audio-{tokenize(loaded.key, AUDIO_CHUNK_SAMPLES)}"
    cuts = [*range(0, max(1, len(index)), AUDIO_CHUNK_SAMPLES), len(index)]
    tasks = [
        Task((name, i, 0), _read_samples, loaded.ref(), *span)
        for i, span in enumerate(pairwise(cuts))
    ]
    chunks = tuple(np.diff(cuts).tolist())
    attrs = {
        "source": source.name,
        "sample_rate": index.rate,
        "layout": index.layout,
        "start_time": 0.0 if origin is None else float(index.anchor_times[0]) - origin,
    }
    data = _array(name, [loaded, *tasks], chunks, (index.channels,), np.float32)
    return xr.DataArray(data, dims=("sample", "channel"), name="audio", attrs=attrs)


def _read_samples(index: AudioIndex, start: int, stop: int) -> Samples:
    index.track.source.check_unchanged()
    with closing(AudioReader(index)) as reader:
        return reader.read(start, stop)
