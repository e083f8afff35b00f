"""SURF's CUDA kernels: how the mathematics shared with the CPU is spread over threads.

Arrays hold a chunk of frames, and the z axis of every grid is the frame.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from daskvid.extras import needs_extra
from daskvid.vision.jit import cached
from daskvid.vision.matching import (
    NO_MATCH,
    OPPOSITE,
    TERMS,
    best_two,
    candidates,
    partial_score,
    ratio_test,
)
from daskvid.vision.points import ANGLE, COLUMNS, LAPLACIAN, Floats, Gray, Ints
from daskvid.vision.portable import PORTABLE
from daskvid.vision.surf.descriptor import (
    GRID,
    MAX_CHANNELS,
    MAX_LENGTH,
    REGIONS,
    SECTORS,
    VOTES,
    WAVELETS,
    descriptor_length,
    dominant_angle,
    normalise,
    pool_columns,
    pool_rows,
    sample_disc,
    sample_grid,
)
from daskvid.vision.surf.detector import (
    COARSE_LOBE,
    FINE_LOBE,
    MARGIN,
    ZERO,
    corner,
    gain,
    hessian,
    is_peak,
    refine,
)

# Set by NUMBA_ENABLE_CUDASIM=1, which runs these kernels as Python threads.
SIMULATED = bool(getattr(numba.config, "ENABLE_CUDASIM", False))

cuda: Any
if SIMULATED:
    from numba import cuda
else:
    with needs_extra("gpu", 'device="cuda"'):
        from numba_cuda_mlir import cuda, extending
    for function in PORTABLE:
        extending.register_jitable(typing_registry=extending.typing_registry)(function)
    extending.refresh_registries()
    # Small octaves and a split's last frames make small grids, and other streams fill the GPU.
    warnings.filterwarnings("ignore", ".*Grid size .* low occupancy", module="numba_cuda_mlir")

WARP, WARPS = 32, 8  # The shape of a block that works on pixels or cells.
TILE = WARP - 2  # The cells on a side that a block tests for peaks. It needs their neighbours too.
REACH = 3 * COARSE_LOBE // 2
WINDOW = WARP + 2 * REACH + 1  # The side of the part of the integral image that a block needs.
PEAKS, POINTS = range(2)  # The rows of `counts`.
GRID_ROW, GRID_SAMPLES = GRID * MAX_CHANNELS, WAVELETS * MAX_CHANNELS
PLAIN_LENGTH = descriptor_length(extended=False)


def kernel(function: Callable[..., None]) -> Any:
    """Compile `function` at its first launch. That takes seconds, so the result is cached."""
    return cuda.jit(function) if SIMULATED else cached(cuda.jit(function))


@cuda.jit(device=True)
def _accumulate(line: Any, sums: Ints, totals: Ints, lane: int) -> None:
    """Put the running total of `line` in `sums`. Each of `len(totals)` lanes does a stretch."""
    stretch = (len(line) + len(totals) - 1) // len(totals)
    start, stop = lane * stretch, min((lane + 1) * stretch, len(line))
    total = np.int32(0)
    for at in range(start, stop):
        total = np.int32(total + np.int32(line[at]))
    totals[lane] = total
    cuda.syncthreads()
    total = np.int32(0)
    for earlier in range(lane):
        total = np.int32(total + totals[earlier])
    for at in range(start, stop):
        total = np.int32(total + np.int32(line[at]))
        sums[at] = total


@kernel
def sum_rows(images: Gray, sums: Ints) -> None:
    """Start the integral image, a warp to a row."""
    totals = cuda.shared.array(WARP, np.int32)
    lane, y, frame = cuda.grid(3)
    sums[frame, y + 1, 0] = 0
    _accumulate(images[frame, y], sums[frame, y + 1, 1:], totals, lane)


@kernel
def sum_columns(sums: Ints) -> None:
    """Finish the integral image, a block to a warp's width of columns."""
    totals = cuda.shared.array((WARP, WARPS), np.int32)
    x, lane, frame = cuda.grid(3)
    # A thread past the last column still has to reach the barrier, so it takes an empty one.
    rows = sums.shape[1] if x < sums.shape[2] else 1
    x = min(x, sums.shape[2] - 1)
    sums[frame, 0, x] = 0
    column = sums[frame, 1:rows, x]
    _accumulate(column, column, totals[cuda.threadIdx.x], lane)


@kernel
def find_peaks(sums: Ints, octave: int, threshold: float, peaks: Ints, counts: Ints) -> None:
    """Append the octave, x and y of each peak of the middle layers to `peaks`, a tile a block."""
    window = cuda.shared.array((WINDOW, WINDOW), np.int32)
    responses = cuda.shared.array((WARP, WARP), np.float32)
    frame, column = cuda.blockIdx.z, cuda.threadIdx.x
    left, top = cuda.blockIdx.x * TILE + MARGIN - 1, cuda.blockIdx.y * TILE + MARGIN - 1
    height, width = (sums.shape[1] - 1) >> octave, (sums.shape[2] - 1) >> octave
    for row in range(cuda.threadIdx.y, WINDOW, WARPS):
        y = min(top - REACH + row, height) << octave
        for at in range(column, WINDOW, WARP):
            window[row, at] = corner(sums[frame], min(left - REACH + at, width) << octave, y)
    cuda.syncthreads()
    x, right, rows = left + column, width - MARGIN, min(height - MARGIN - top + 1, WARP)
    for row in range(cuda.threadIdx.y, rows, WARPS):
        fine = hessian(window, 1, REACH + column, REACH + row, FINE_LOBE)
        coarse = hessian(window, 1, REACH + column, REACH + row, COARSE_LOBE)
        responses[row, column] = max(fine, coarse)
    cuda.syncthreads()
    if 0 < column <= TILE and x < right:
        floor = np.float32(threshold) * gain(octave)
        for row in range(cuda.threadIdx.y + 1, rows - 1, WARPS):
            if is_peak(responses, row - 1, row, row + 1, column, floor):
                peak = peaks[frame, cuda.atomic.add(counts[PEAKS], frame, 1)]
                peak[0], peak[1], peak[2] = octave, x, top + row


@kernel
def refine_peaks(sums: Ints, peaks: Ints, points: Floats, counts: Ints) -> None:
    """Append each refined peak to `points`. `counts` includes those that do not fit.

    Peaks are sparse, so refining each where it is found would leave most of its warp idle.
    """
    cube = cuda.local.array((3, 3, 3), np.float32)
    point = cuda.local.array(COLUMNS, np.float32)
    first, _, frame = cuda.grid(3)
    for at in range(first, counts[PEAKS, frame], cuda.gridDim.x * cuda.blockDim.x):
        octave, x, y = peaks[frame, at, 0], peaks[frame, at, 1], peaks[frame, at, 2]
        if refine(sums[frame], 1 << octave, octave, x, y, cube, point):
            index = cuda.atomic.add(counts[POINTS], frame, 1)
            if index < points.shape[1]:
                for column in range(COLUMNS):
                    points[frame, index, column] = point[column]


@kernel
def orient(sums: Ints, points: Floats, counts: Ints) -> None:
    """Set each point's angle, a block to a point."""
    wavelets = cuda.shared.array((2, VOTES), np.int32)
    votes = cuda.shared.array((3, VOTES), np.float32)
    sectors = cuda.shared.array((SECTORS, 2), np.float32)
    frame, index = cuda.blockIdx.z, cuda.blockIdx.x
    if index >= counts[POINTS, frame]:
        return
    lane, lanes = cuda.threadIdx.x, cuda.blockDim.x
    sample_disc(sums[frame], points[frame, index], wavelets, votes, lane, lanes)
    cuda.syncthreads()
    if lane == 0:  # Atomic additions would make the rounding vary from run to run.
        points[frame, index, ANGLE] = dominant_angle(votes, sectors)


@kernel
def describe(sums: Ints, points: Floats, counts: Ints, descriptors: Floats) -> None:
    """Fill each point's descriptor, a block to a point."""
    wavelets = cuda.shared.array((2, WAVELETS), np.int32)
    samples = cuda.shared.array(GRID_SAMPLES, np.float32)
    bands = cuda.shared.array((REGIONS, GRID_ROW), np.float32)
    pooled = cuda.shared.array(MAX_LENGTH, np.float32)
    frame, index = cuda.blockIdx.z, cuda.blockIdx.x
    if index >= counts[POINTS, frame]:
        return
    lane, lanes = cuda.threadIdx.x, cuda.blockDim.x
    channels = descriptors.shape[2] // (REGIONS * REGIONS)
    sample_grid(sums[frame], points[frame, index], channels, wavelets, samples, lane, lanes)
    cuda.syncthreads()
    pool_rows(samples, channels, bands, lane, lanes)
    cuda.syncthreads()
    pool_columns(bands, channels, pooled, lane, lanes)
    cuda.syncthreads()
    normalise(pooled, descriptors[frame, index], lane, lanes)


@kernel
def match(
    points: Floats, counts: Ints, descriptors: Floats, columns: Floats, bounds: Ints, matches: Ints
) -> None:
    """Match to the gallery, a thread to each pair of a point and a picture."""
    # Loops of fixed length unroll, and then this array lives in registers.
    descriptor = cuda.local.array(MAX_LENGTH, np.float32)
    index, picture, frame = cuda.grid(3)
    if index >= counts[POINTS, frame] or index >= points.shape[1]:
        return
    length = descriptors.shape[2]
    for term in range(MAX_LENGTH):
        descriptor[term] = descriptors[frame, index, term] if term < length else ZERO
    start, stop = candidates(bounds, picture, points[frame, index, LAPLACIAN])
    best, second, winner = OPPOSITE, OPPOSITE, NO_MATCH
    for candidate in range(start, stop):
        score = ZERO
        for first in range(0, PLAIN_LENGTH, TERMS):
            score += partial_score(descriptor, columns, first, candidate)
        if length > PLAIN_LENGTH:
            for first in range(PLAIN_LENGTH, MAX_LENGTH, TERMS):
                score += partial_score(descriptor, columns, first, candidate)
        best, second, winner = best_two(best, second, winner, score, candidate)
    matches[frame, index, picture] = ratio_test(best, second, winner)
