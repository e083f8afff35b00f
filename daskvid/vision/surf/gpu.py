"""SURF on a GPU: chunks of frames, with one chunk's transfers behind another's kernels."""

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
from daskvid.vision.surf.gpu_kernels import TILE, cuda
from daskvid.vision.surf.options import Options

# A frame's points, with their descriptors or, given a gallery, their matches.
type Result = tuple[Floats, NDArray[Any]]

CHUNK = 8  # Frames in one launch.
IN_FLIGHT = 2  # Chunks under way at once, each on its own stream.
PIXELS_PER_POINT = 256  # Sizes the first list of points. A chunk with more is run again.
CELL_BLOCK, LINE_BLOCK, POINT_BLOCK = (32, 8), (64, 1), (64, 1)

# Threads take the host's GPUs in turn, and processes start their turns at different ones.
_turns = itertools.count(os.getpid())
# The CUDA library reports its driver as started while another thread is still starting it.
_starting = threading.Lock()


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
        How many frames go to the GPU together.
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
        """Return the result for each image, with its points strongest first."""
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
        return Slot(self.options, self.gallery, self.chunk, shape, capacity)

    def _chunks(self, images: Sequence[Gray]) -> Iterator[Sequence[Gray]]:
        for _, same_shape in itertools.groupby(images, key=np.shape):
            yield from itertools.batched(same_shape, self.chunk)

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
        self.responses = [
            cuda.device_array((chunk, *cells), np.float32) for cells in octave_shapes(*shape)
        ]
        self.counts = Mirrored((chunk,), np.int32)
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
            "Hessian": self._respond,
            "suppression": self._suppress,
            **({} if self.options.upright else {"orientation": self._orient}),
            "descriptors": self._describe,
            **({} if self.gallery is None else {"matching": self._match}),
            "download": self._download,
        }

    def wait(self) -> int:
        """Wait for the queued work, and return the most points that any frame has."""
        self.stream.synchronize()
        return int(self.counts.host.max())

    def results(self) -> list[Result]:
        """Copy each frame's result out of pinned memory."""
        results = []
        for frame, count in enumerate(self.counts.host[: len(self.frames)]):
            points, output = np.asarray(self.points.host[frame]), self.output.host[frame]
            order = strongest_first(points[:count])
            results.append((points[order], np.asarray(output)[order]))
        return results

    def _over(self, kernel: Any, block: tuple[int, int], across: int, down: int = 1) -> Any:
        """Configure `kernel` for at least `across` by `down` threads for each frame."""
        grid = math.ceil(across / block[0]), math.ceil(down / block[1]), len(self.frames)
        return kernel[grid, block, self.stream]

    def _over_cells(self, kernel: Any, rows: int, columns: int) -> Any:
        border = 2 * (MARGIN - 1)
        return self._over(kernel, CELL_BLOCK, columns - border, rows - border)

    def _over_points(self, kernel: Any) -> Any:
        return self._over(kernel, POINT_BLOCK, self.capacity * POINT_BLOCK[0])

    def _upload(self) -> None:
        for mirrored in self.images, self.counts:
            mirrored.device.copy_to_device(mirrored.host, stream=self.stream)

    def _integrate(self) -> None:
        height, width = self.shape
        self._over(kernels.sum_rows, (TILE, 1), height)(self.images.device, self.sums)
        self._over(kernels.sum_columns, LINE_BLOCK, width + 1)(self.sums)

    def _respond(self) -> None:
        for octave, responses in enumerate(self.responses):
            self._over_cells(kernels.respond, *responses.shape[1:])(self.sums, octave, responses)

    def _suppress(self) -> None:
        threshold = float(self.options.threshold)
        for octave, responses in enumerate(self.responses):
            self._over_cells(kernels.suppress, *responses.shape[1:])(
                self.sums, octave, responses, threshold, self.points.device, self.counts.device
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
        self._over(kernels.match, LINE_BLOCK, self.capacity, matches.shape[2])(
            self.points.device, self.counts.device, self.descriptors, *self.gallery, matches
        )

    def _download(self) -> None:
        for mirrored in self.counts, self.points, self.output:
            mirrored.device.copy_to_host(mirrored.host, stream=self.stream)
