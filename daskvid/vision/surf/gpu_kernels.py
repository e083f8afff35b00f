"""SURF's CUDA kernels: how the mathematics shared with the CPU is spread over threads.

The first axis of every array is the frame in a chunk, and so is the z axis of every grid.
"""

import warnings
from typing import Any

import numba
import numpy as np

from daskvid.extras import needs_extra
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

TILE = 32
TILE_PITCH = TILE + 1  # An odd pitch puts each column of a tile in every bank of shared memory.
GRID_ROW, GRID_SAMPLES = GRID * MAX_CHANNELS, WAVELETS * MAX_CHANNELS


@cuda.jit
def sum_rows(images: Gray, sums: Ints) -> None:
    """Sum along rows. A warp takes `TILE` rows, through shared memory so that access coalesces."""
    tile = cuda.shared.array((TILE, TILE_PITCH), np.int32)
    frame, lane, top = cuda.blockIdx.z, cuda.threadIdx.x, cuda.blockIdx.x * TILE
    rows, width = min(TILE, images.shape[1] - top), images.shape[2]
    total = np.int32(0)
    for left in range(0, width, TILE):
        x = left + lane
        if x < width:
            for row in range(rows):
                tile[row, lane] = np.int32(images[frame, top + row, x])
        cuda.syncthreads()
        if lane < rows:
            for column in range(min(TILE, width - left)):
                total = np.int32(total + tile[lane, column])
                tile[lane, column] = total
        cuda.syncthreads()
        if x < width:
            for row in range(rows):
                sums[frame, top + row + 1, x + 1] = tile[row, lane]


@cuda.jit
def sum_columns(sums: Ints) -> None:
    """Finish the integral image, a thread to a column, and zero its first row and column."""
    x, _, frame = cuda.grid(3)
    if x < sums.shape[2]:
        total = np.int32(0)
        for y in range(sums.shape[1]):
            if x > 0 and y > 0:
                total = np.int32(total + sums[frame, y, x])
            sums[frame, y, x] = total


@cuda.jit
def respond(sums: Ints, octave: int, responses: Floats) -> None:
    """Store the larger of the two middle layers, a thread to a cell."""
    across, down, frame = cuda.grid(3)
    rows, columns = responses.shape[1], responses.shape[2]
    x, y = across + MARGIN - 1, down + MARGIN - 1
    if x <= columns - MARGIN and y <= rows - MARGIN:
        fine = hessian(sums[frame], 1 << octave, x, y, FINE_LOBE)
        coarse = hessian(sums[frame], 1 << octave, x, y, COARSE_LOBE)
        responses[frame, y, x] = max(fine, coarse)


@cuda.jit
def suppress(
    sums: Ints,
    octave: int,
    responses: Floats,
    threshold: float,
    points: Floats,
    counts: Ints,
) -> None:
    """Append each refined peak to `points`. `counts` includes those that do not fit."""
    cube = cuda.local.array((3, 3, 3), np.float32)
    point = cuda.local.array(COLUMNS, np.float32)
    across, down, frame = cuda.grid(3)
    rows, columns = responses.shape[1], responses.shape[2]
    x, y = across + MARGIN, down + MARGIN
    if x >= columns - MARGIN or y >= rows - MARGIN:
        return
    if not is_peak(responses[frame], y - 1, y, y + 1, x, np.float32(threshold) * gain(octave)):
        return
    if refine(sums[frame], 1 << octave, octave, x, y, cube, point):
        index = cuda.atomic.add(counts, frame, 1)
        if index < points.shape[1]:
            for column in range(COLUMNS):
                points[frame, index, column] = point[column]


@cuda.jit
def orient(sums: Ints, points: Floats, counts: Ints) -> None:
    """Set each point's angle, a block to a point."""
    wavelets = cuda.shared.array((2, VOTES), np.int32)
    votes = cuda.shared.array((3, VOTES), np.float32)
    sectors = cuda.shared.array((SECTORS, 2), np.float32)
    frame, index = cuda.blockIdx.z, cuda.blockIdx.x
    if index >= counts[frame]:
        return
    lane, lanes = cuda.threadIdx.x, cuda.blockDim.x
    sample_disc(sums[frame], points[frame, index], wavelets, votes, lane, lanes)
    cuda.syncthreads()
    if lane == 0:  # Atomic additions would make the rounding vary from run to run.
        points[frame, index, ANGLE] = dominant_angle(votes, sectors)


@cuda.jit
def describe(sums: Ints, points: Floats, counts: Ints, descriptors: Floats) -> None:
    """Fill each point's descriptor, a block to a point."""
    wavelets = cuda.shared.array((2, WAVELETS), np.int32)
    samples = cuda.shared.array(GRID_SAMPLES, np.float32)
    bands = cuda.shared.array((REGIONS, GRID_ROW), np.float32)
    pooled = cuda.shared.array(MAX_LENGTH, np.float32)
    frame, index = cuda.blockIdx.z, cuda.blockIdx.x
    if index >= counts[frame]:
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


@cuda.jit
def match(
    points: Floats, counts: Ints, descriptors: Floats, columns: Floats, bounds: Ints, matches: Ints
) -> None:
    """Match to the gallery, a thread to each pair of a point and a picture."""
    # Local memory is interleaved across a warp, so these many reads coalesce.
    descriptor = cuda.local.array(MAX_LENGTH, np.float32)
    index, picture, frame = cuda.grid(3)
    if index >= counts[frame] or index >= points.shape[1]:
        return
    length = descriptors.shape[2]
    for term in range(length):
        descriptor[term] = descriptors[frame, index, term]
    start, stop = candidates(bounds, picture, points[frame, index, LAPLACIAN])
    best, second, winner = OPPOSITE, OPPOSITE, NO_MATCH
    for candidate in range(start, stop):
        score = ZERO
        for first in range(0, length, TERMS):
            score += partial_score(descriptor, columns, first, candidate)
        best, second, winner = best_two(best, second, winner, score, candidate)
    matches[frame, index, picture] = ratio_test(best, second, winner)
