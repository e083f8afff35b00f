"""Check SURF on the GPU against the CPU, then time each GPU stage.

Run ``python -m daskvid.vision.surf.check [PICTURE]``. The exit status is 1 if they disagree.
"""

import argparse
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import cv2
import numpy as np

from daskvid.vision.matching import Gallery
from daskvid.vision.points import SIZE, Floats, Gray, X
from daskvid.vision.surf import cpu
from daskvid.vision.surf.options import Options

if TYPE_CHECKING:
    from daskvid.vision.surf.gpu import GpuSurf

# The devices round differently, which now and then tips a tie or moves a wavelet by a pixel.
MIN_AGREEMENT = 0.98
POINT_TOLERANCE, DESCRIPTOR_TOLERANCE = 0.02, 0.05
PIXELS_PER_BLOB = 400
TARGET_SIDE = 320
BATCH, ROUNDS, THREADS = 16, 50, (1, 2, 4, 8)


def blobs(height: int, width: int, seed: int = 0) -> Gray:
    """Return a picture of random ellipses, for when no photograph is given."""
    random = np.random.default_rng(seed)
    picture = np.full((height, width), 128, np.uint8)
    for _ in range(height * width // PIXELS_PER_BLOB):
        centre = random.integers((width, height)).tolist()
        radii = random.integers(2, 14, size=2).tolist()
        turn, shade = random.uniform(0, 180), random.uniform(0, 255)
        cv2.ellipse(picture, centre, radii, turn, 0, 360, (shade,), cv2.FILLED, cv2.LINE_AA)
    return picture


def agreement(frames: Sequence[Gray], options: Options, gallery: Gallery) -> dict[str, float]:
    """Return the share of points, descriptors and matches that agree, on the worst frame."""
    from daskvid.vision.surf.gpu import GpuSurf

    shares = []
    described, matched = GpuSurf(options)(frames), GpuSurf(options, gallery)(frames)
    for frame, (points, descriptors), (_, matches) in zip(frames, described, matched, strict=True):
        cpu_points, cpu_descriptors = cpu.features(frame, options)
        on_cpu, on_gpu = _same_points(cpu_points, points)
        distances = np.linalg.norm(cpu_descriptors[on_cpu] - descriptors[on_gpu], axis=1)
        same_match = gallery.match(cpu_points, cpu_descriptors)[on_cpu] == matches[on_gpu]
        counts = len(on_cpu), (distances < DESCRIPTOR_TOLERANCE).sum(), same_match.all(axis=1).sum()
        shares.append(np.array(counts) / max(len(cpu_points), len(points), 1))
    return dict(zip(("points", "descriptors", "matches"), np.min(shares, axis=0), strict=True))


def _same_points(ours: Floats, theirs: Floats) -> tuple[list[int], list[int]]:
    """Return the indices in `ours` and in `theirs` of the points that are in both."""
    places = [np.ascontiguousarray(points[:, X : SIZE + 1]) for points in (ours, theirs)]
    nearest = cv2.BFMatcher(crossCheck=True).match(*places) if len(ours) and len(theirs) else ()
    pairs = [pair for pair in nearest if pair.distance < POINT_TOLERANCE]
    return [pair.queryIdx for pair in pairs], [pair.trainIdx for pair in pairs]


def stage_milliseconds(gpu: "GpuSurf", frames: Sequence[Gray]) -> dict[str, float]:
    """Return each stage's median time for one frame, by CUDA events around a chunk's launches."""
    from daskvid.vision.surf.gpu_kernels import cuda

    chunk = frames[: gpu.chunk]
    gpu(chunk)  # Compiles the kernels, and leaves a slot with room for these frames' points.
    with gpu.device:
        slot = gpu.slot(chunk[0].shape)
        times: dict[str, list[float]] = {name: [] for name in slot.stages()}
        before, after = cuda.event(), cuda.event()
        for _ in range(ROUNDS):
            slot.load(chunk)
            for name, stage in slot.stages().items():
                before.record(slot.stream)
                stage()
                after.record(slot.stream)
                after.synchronize()
                times[name].append(before.elapsed_time(after))
    return {name: float(np.median(each)) / len(chunk) for name, each in times.items()}


def frames_per_second(gpus: Sequence["GpuSurf"], frames: Sequence[Gray]) -> float:
    """Return the wall-clock rate, from host arrays to host results, with a thread for each."""

    def run(gpu: "GpuSurf") -> None:
        for _ in range(ROUNDS):
            gpu(frames)

    for gpu in gpus:
        gpu(frames)
    with ThreadPoolExecutor(len(gpus)) as pool:
        start = time.perf_counter()
        list(pool.map(run, gpus))
        return len(gpus) * ROUNDS * len(frames) / (time.perf_counter() - start)


def main(arguments: Sequence[str] | None = None) -> str | None:
    """Run the check, and return what went wrong, if anything."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", help="resized to fit (default: random ellipses)")
    parser.add_argument("--size", nargs=2, type=int, default=(1280, 720), metavar=("W", "H"))
    parser.add_argument("--frames", type=int, default=BATCH, help="frames in a batch")
    given = parser.parse_args(arguments)
    width, height = given.size
    if min(width, height, given.frames) < 1:
        return "The size and the number of frames must be positive"
    read = cv2.imread(given.picture, 0) if given.picture else blobs(height, width)
    if read is None:
        return f"{given.picture} is not a picture that OpenCV can read"
    picture = np.asarray(cv2.resize(read, (width, height)), dtype=np.uint8)
    frames = [np.roll(picture, 7 * shift, axis=1) for shift in range(given.frames)]

    options = Options()
    gallery = Gallery.of([cpu.features(picture[:TARGET_SIDE, :TARGET_SIDE], options)])
    if not len(gallery.points):
        return "The top left of the picture, which serves as the target, has no features"
    try:
        from daskvid.vision.surf.gpu import GpuSurf
        from daskvid.vision.surf.gpu_kernels import SIMULATED, cuda

        gpu = GpuSurf(options, gallery)
    except (ImportError, RuntimeError) as error:
        return str(error)

    device = "Numba's simulator" if SIMULATED else f"{len(cuda.gpus)} x {gpu.device.name}"
    count = len(cpu.features(picture, options)[0])
    print(f"{device}: {width}x{height}, {count} points, {len(gallery.points)} in the target")
    shares = agreement(frames, options, gallery)
    for name, share in shares.items():
        print(f"{name:>16} {share:8.1%} agree with the CPU")
    if min(shares.values()) < MIN_AGREEMENT:
        return f"The GPU and the CPU agree on less than {MIN_AGREEMENT:.0%}"
    if SIMULATED:
        print("Nothing was timed: the simulator's speed says nothing about a GPU's.")
        return None

    for name, milliseconds in stage_milliseconds(gpu, frames).items():
        print(f"{name:>16} {milliseconds:8.3f} ms a frame")
    for threads in THREADS:
        rate = frames_per_second([GpuSurf(options, gallery) for _ in range(threads)], frames)
        print(f"{threads:>8} threads {rate:8.0f} frames a second, with transfers and matching")
    return None


if __name__ == "__main__":
    sys.exit(main())
