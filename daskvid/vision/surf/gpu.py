"""SURF on a GPU: chunks of frames, with one chunk's transfers behind another's kernels."""

import functools
import itertools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daskvid.vision.matching import Gallery
from daskvid.vision.points import COLUMNS, Floats, Gray, strongest_first
from daskvid.vision.surf import gpu_kernels as kernels
from daskvid.vision.surf.descriptor import descriptor_length
from daskvid.vision.surf.detector import MARGIN, octave_shapes
from daskvid.vision.surf.gpu_kernels import POINTS, TILE, WARP, WARPS, cuda
from daskvid.vision.surf.options import Options

# A frame's points, with their descriptors or, given a gallery, their matches.
type Result = tuple[Floats, NDArray[Any]]

CHUNK = 8  # The most frames in one launch.
CHUNK_PIXELS = CHUNK * 1280 * 720  # Larger frames go in smaller chunks, to bound the buffers.
IN_FLIGHT = 2  # Chunks under way at once, each on its own stream.
PIXELS_PER_POINT = 128  # Sizes the first list of points. A chunk with more is run again.
TILE_BLOCK, ROW_BLOCK, POINT_BLOCK = (WARP, WARPS), (WARP, 1), (2 * WARP, 1)

# Threads take the host's GPUs in turn, and processes start their turns at different ones.
_turns = itertools.count(os.getpid())
# The CUDA library reports its driver as started while another thread is still starting it.
_starting = threading.Lock()


def features(gray: Gray, options: Options) -> tuple[Floats, Floats]:
    """Return the points of a grey image, strongest first, and their descriptors."""
    return in_order(*_kept(options, threading.get_ident())([gray]))


def in_order(result: Result) -> Result:
    """Put the strongest points first. That takes longer than finding them, so jobs skip it."""
    points, output = result
    order = strongest_first(points)
    return points[order], output[order]


@functools.lru_cache(maxsize=16)
def _kept(options: Options, thread: int) -> "GpuSurf":
    """Keep a thread's buffers between images, as allocating takes longer than the work."""
    return GpuSurf(options, chunk=1)


def _next_gpu() -> Any:
    with _starting:
        if not cuda.is_available():
            raise RuntimeError(
                'device="cuda" found no usable NVIDIA GPU and driver on this machine: '
                'check nvidia-smi, or use device="cpu"'
            )
        with (device := cuda.gpus[next(_turns) % len(cuda.gpus)]):  # This makes its context.
            return device


class GpuSurf:
    """One thread's share of a GPU.

    Parameters
    ----------
    options : Options
    gallery : Gallery, optional
        Match to this on the GPU, and bring back matches instead of descriptors.
    chunk : int
        The most frames that go to the GPU together.
    """

    def __init__(
        self, options: Options, gallery: Gallery | None = None, *, chunk: int = CHUNK
    ) -> None:
        self.options, self.chunk = options, chunk
        self.device = _next_gpu()
        self.idle: list[Slot] = []
        self.gallery = None
        if gallery is not None:
            with self.device:
                self.gallery = cuda.to_device(gallery.columns), cuda.to_device(gallery.bounds)

    def __call__(self, images: Sequence[Gray]) -> list[Result]:
        """Return the result for each image, with its points in no fixed order."""
        results: list[Result] = []
        busy: deque[Slot] = deque()
        with self.device:
            for chunk in self._chunks(images):
                if len(busy) == IN_FLIGHT:
                    results += self._finish(busy.popleft())
                busy.append(self.slot(chunk[0].shape).start(chunk))
            for slot in busy:
                results += self._finish(slot)
        return results

    def slot(self, shape: tuple[int, ...], capacity: int = 1) -> "Slot":
        """Return a slot for frames of `shape` and `capacity` points, an idle one if it fits."""
        while self.idle:
            slot = self.idle.pop()
            if slot.shape == shape and slot.capacity >= capacity:
                return slot
        capacity = max(capacity, math.prod(shape) // PIXELS_PER_POINT)
        return Slot(self.options, self.gallery, self.chunk_size(shape), shape, capacity)

    def chunk_size(self, shape: tuple[int, ...]) -> int:
        """Return how many frames of `shape` go to the GPU together."""
        return min(self.chunk, math.ceil(CHUNK_PIXELS / math.prod(shape)))

    def _chunks(self, images: Sequence[Gray]) -> Iterator[Sequence[Gray]]:
        for shape, same_shape in itertools.groupby(images, key=np.shape):
            yield from itertools.batched(same_shape, self.chunk_size(shape))

    def _finish(self, slot: "Slot") -> list[Result]:
        if (most := slot.wait()) > slot.capacity:
            return self._finish(self.slot(slot.shape, 2 * most).start(slot.frames))
        self.idle.append(slot)
        return slot.results()


class Mirrored:
    """A device array, and pinned host memory that it copies to or from without blocking."""

    def __init__(self, shape: tuple[int, ...], dtype: type) -> None:
        self.host = cuda.pinned_array(shape, dtype)
        self.device = cuda.device_array(shape, dtype)


class Slot:
    """The stream and buffers for one chunk of frames of one shape."""

    def __init__(
        self,
        options: Options,
        gallery: tuple[Any, Any] | None,
        chunk: int,
        shape: tuple[int, ...],
        capacity: int,
    ) -> None:
        self.options, self.gallery, self.shape, self.capacity = options, gallery, shape, capacity
        height, width = shape
        self.frames: Sequence[Gray] = ()
        self.stream = cuda.stream()
        self.images = Mirrored((chunk, height, width), np.uint8)
        self.sums = cuda.device_array((chunk, height + 1, width + 1), np.int32)
        self.octaves = octave_shapes(*shape)
        # No two neighbouring cells are both peaks, and the margins have none.
        most_peaks = sum(rows * columns // 4 for rows, columns in self.octaves)
        self.peaks = cuda.device_array((chunk, max(most_peaks, 1), 3), np.int32)
        self.counts = Mirrored((2, chunk), np.int32)
        self.points = Mirrored((chunk, capacity, COLUMNS), np.float32)
        described = (chunk, capacity, descriptor_length(options.extended))
        if gallery is None:
            self.output = Mirrored(described, np.float32)
            self.descriptors = self.output.device
        else:
            self.output = Mirrored((chunk, capacity, gallery[1].shape[0]), np.int32)
            self.descriptors = cuda.device_array(described, np.float32)

    def start(self, frames: Sequence[Gray]) -> "Slot":
        """Queue all the work for `frames`, and return without waiting for it."""
        self.load(frames)
        for stage in self.stages().values():
            stage()
        return self

    def load(self, frames: Sequence[Gray]) -> None:
        """Copy `frames` to pinned memory."""
        self.frames = frames
        np.stack(frames, out=self.images.host[: len(frames)])
        self.counts.host[:] = 0

    def stages(self) -> dict[str, Callable[[], None]]:
        """Return the steps in order, by name. Each only queues work on the stream."""
        return {
            "upload": self._upload,
            "integral image": self._integrate,
            "Hessian peaks": self._find_peaks,
            "refinement": self._refine,
            **({} if self.options.upright else {"orientation": self._orient}),
            "descriptors": self._describe,
            **({} if self.gallery is None else {"matching": self._match}),
            "download": self._download,
        }

    def wait(self) -> int:
        """Wait for the queued work, and return the most points that any frame has."""
        self.stream.synchronize()
        return int(self.counts.host[POINTS].max())

    def results(self) -> list[Result]:
        """Copy each frame's result out of pinned memory."""
        points, output = np.asarray(self.points.host), np.asarray(self.output.host)
        return [
            (points[frame, :count].copy(), output[frame, :count].copy())
            for frame, count in enumerate(self.counts.host[POINTS, : len(self.frames)])
        ]

    def _over(self, kernel: Any, block: tuple[int, int], across: int, down: int = 1) -> Any:
        """Configure `kernel` for at least `across` by `down` threads for each frame."""
        grid = math.ceil(across / block[0]), math.ceil(down / block[1]), len(self.frames)
        return kernel[grid, block, self.stream]

    def _over_points(self, kernel: Any) -> Any:
        return self._over(kernel, POINT_BLOCK, self.capacity * POINT_BLOCK[0])

    def _upload(self) -> None:
        for mirrored in self.images, self.counts:
            mirrored.device.copy_to_device(mirrored.host, stream=self.stream)

    def _integrate(self) -> None:
        height, width = self.shape
        self._over(kernels.sum_rows, ROW_BLOCK, WARP, height)(self.images.device, self.sums)
        self._over(kernels.sum_columns, TILE_BLOCK, width + 1)(self.sums)

    def _find_peaks(self) -> None:
        for octave, cells in enumerate(self.octaves):
            down, across = (math.ceil((side - 2 * MARGIN) / TILE) for side in cells)
            self._over(kernels.find_peaks, TILE_BLOCK, across * WARP, down * WARPS)(
                self.sums, octave, float(self.options.threshold), self.peaks, self.counts.device
            )

    def _refine(self) -> None:
        self._over(kernels.refine_peaks, POINT_BLOCK, self.capacity)(
            self.sums, self.peaks, self.points.device, self.counts.device
        )

    def _orient(self) -> None:
        self._over_points(kernels.orient)(self.sums, self.points.device, self.counts.device)

    def _describe(self) -> None:
        self._over_points(kernels.describe)(
            self.sums, self.points.device, self.counts.device, self.descriptors
        )

    def _match(self) -> None:
        assert self.gallery is not None
        matches = self.output.device
        self._over(kernels.match, POINT_BLOCK, self.capacity, matches.shape[2])(
            self.points.device, self.counts.device, self.descriptors, *self.gallery, matches
        )

    def _download(self) -> None:
        for mirrored in self.counts, self.points, self.output:
            mirrored.device.copy_to_host(mirrored.host, stream=self.stream)
