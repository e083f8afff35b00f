"""SURF and `Find` on real 720p frames: against their peers on one core, and on a GPU."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import cv2
import numpy as np

import daskvid as dv
from daskvid.vision.matching import Gallery
from daskvid.vision.surf import check, cpu
from daskvid.vision.surf.options import Options

from . import cores
from .clips import footage_720p, gray_frames
from .peers import ROUNDS, unit

FRAMES = 12
TARGET = np.s_[200:520, 480:800]  # The target is this part of one of the frames.
JOB_FRAMES = 60


def seconds_each(functions: Sequence[Callable[[Any], Any]], inputs: Sequence[Any]) -> list[float]:
    """Return each function's mean time for one input, in its best round. They take turns."""
    rounds = np.empty((ROUNDS, len(functions)))
    for function in functions:
        function(inputs[0])
    for round_, which in np.ndindex(rounds.shape):
        start = time.perf_counter()
        for each in inputs:
            functions[which](each)
        rounds[round_, which] = time.perf_counter() - start
    return (rounds.min(axis=0) / len(inputs)).tolist()


def require_gpu() -> None:
    """Make asv skip the benchmark on a machine with no GPU."""
    if find_spec("numba_cuda_mlir") is None:
        raise NotImplementedError("needs the gpu extra")
    from daskvid.vision.surf.gpu_kernels import SIMULATED, cuda

    if SIMULATED or not cuda.is_available():
        raise NotImplementedError("needs an NVIDIA GPU")


class OneCore:
    """Detection and description at threshold 400."""

    timeout = 300

    def setup(self) -> None:
        cv2.setNumThreads(1)
        self.frames = gray_frames(footage_720p(), FRAMES)
        self.sift = partial(cv2.SIFT.create().detectAndCompute, mask=None)

    @unit("points")
    def track_points_per_frame(self) -> float:
        return float(np.mean([len(dv.surf(frame)[0]) for frame in self.frames]))

    @unit("ms a frame")
    def track_surf(self) -> float:
        return 1000 * seconds_each([dv.surf], self.frames)[0]

    @unit("ms a frame")
    def track_opencv_sift(self) -> float:
        return 1000 * seconds_each([self.sift], self.frames)[0]

    @unit("times as fast")
    def track_speedup_over_opencv_sift(self) -> float:
        ours, theirs = seconds_each([dv.surf, self.sift], self.frames)
        return theirs / ours

    @unit("times as fast")
    def track_speedup_over_mahotas(self) -> float:
        from mahotas.features import surf

        # Its defaults, with which it describes at most 1,024 points.
        ours, theirs = seconds_each([dv.surf, surf.surf], self.frames)
        return theirs / ours

    @unit("ms a frame")
    def track_matching_and_verification(self) -> float:
        search = dv.Find(self.frames[-1][TARGET]).search
        described = [cpu.features(frame, Options()) for frame in self.frames]

        def locate(features: Any) -> None:
            search.locate(features[0], search.gallery.match(*features))

        return 1000 * seconds_each([locate], described)[0]


class FindJob:
    """Read, decode, describe, match and verify, on one core."""

    params = (("surf", "sift"),)
    param_names = ("features",)
    timeout = 600

    def setup(self, features: str) -> None:
        cv2.setNumThreads(1)
        self.find = dv.Find(gray_frames(footage_720p(), FRAMES)[-1][TARGET], features=features)

    @unit("frames a second")
    def track_one_core(self, features: str) -> float:
        def frames_done(frames: Any) -> int:
            job = dv.analyze(footage_720p(), self.find, frames=frames)
            return job.compute(scheduler="synchronous").sizes["frame"]

        frames_done(range(FRAMES))  # Caches the index and the kernels.
        start = time.perf_counter()
        return frames_done(slice(JOB_FRAMES)) / (time.perf_counter() - start)


class Gpu:
    """SURF and matching on the GPU, as more workers feed it."""

    params = ((1, 2, 4, 8, 16),)
    param_names = ("workers_per_gpu",)
    timeout = 600

    def setup(self, workers: int) -> None:
        require_gpu()
        self.frames = gray_frames(footage_720p(), check.BATCH)
        self.target = self.frames[-1][TARGET]

    @unit("frames a second")
    def track_decoded_frames(self, workers: int) -> float:
        """From frames in host memory to matches in host memory, on all the host's GPUs."""
        from daskvid.vision.surf.gpu import GpuSurf, cuda

        gallery = Gallery.of([cpu.features(self.target, Options())])
        shares = [GpuSurf(Options(), gallery) for _ in range(workers * len(cuda.gpus))]
        return check.frames_per_second(shares, self.frames)

    @unit("frames a second")
    def track_find_job(self, workers: int) -> float:
        """The whole job, with each decode worker a thread of one process."""
        return self._job_rate("threads", workers)

    @unit("frames a second")
    def track_find_job_on_processes(self, workers: int) -> float:
        return self._job_rate("processes", workers)

    def _job_rate(self, kind: str, workers: int) -> float:
        from daskvid.vision.surf.gpu import cuda

        find, total = dv.Find(self.target, device="cuda"), workers * len(cuda.gpus)
        return cores.job_rate(find, kind, total, 2 * total, resources={"GPU": 1})
