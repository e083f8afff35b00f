"""SURF on one CPU core."""

import cv2
import numpy as np
from numpy.typing import NDArray

from daskvid.vision.jit import kernel
from daskvid.vision.points import ANGLE, COLUMNS, Floats, Gray, Ints, strongest_first
from daskvid.vision.portable import TIGHT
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
    gain,
    hessian,
    is_peak,
    octave_shapes,
    refine,
)
from daskvid.vision.surf.options import Options

RING = 3  # Only the latest three rows of responses are kept, so they stay in the first-level cache.
WORD = 8  # Peak flags are searched this many at a time.
CELLS_PER_POINT = 64  # Sizes the list of points. An octave with more is scanned a second time.


def features(gray: Gray, options: Options) -> tuple[Floats, Floats]:
    """Return the points of a grey image, strongest first, and their descriptors."""
    sums = np.asarray(cv2.integral(gray, sdepth=cv2.CV_32S), dtype=np.int32)
    points = detect(sums, options.threshold)
    descriptors = np.empty((len(points), descriptor_length(options.extended)), np.float32)
    # Points are described in the order of the scan, while their neighbours' pixels are in cache.
    _describe(sums, points, bool(options.upright), descriptors)
    order = strongest_first(points)
    return points[order], descriptors[order]


def detect(sums: Ints, threshold: float) -> Floats:
    """Return the points of an integral image, by octave and then by row."""
    found = [np.empty((0, COLUMNS), np.float32)]
    for octave, (rows, columns) in enumerate(octave_shapes(sums.shape[0] - 1, sums.shape[1] - 1)):
        if octave:
            # A dense copy gives every octave unit-stride reads, and the same machine code.
            sums = np.ascontiguousarray(sums[::2, ::2])
        points = np.empty((rows * columns // CELLS_PER_POINT, COLUMNS), np.float32)
        while (count := _scan(sums, octave, np.float32(threshold), points)) > len(points):
            points = np.empty((count, COLUMNS), np.float32)
        found.append(points[:count])
    return np.concatenate(found)


@kernel(**TIGHT)
def _respond(sums: Ints, y: int, responses: Floats) -> None:
    """Fill one row of `responses` with the larger of the two middle layers."""
    stop = len(responses) - MARGIN + 1
    # One loop for each layer: together their rows would not fit in the address registers.
    for x in range(MARGIN - 1, stop):
        responses[np.uint64(x)] = hessian(sums, 1, x, y, FINE_LOBE)
    for x in range(MARGIN - 1, stop):
        fine, coarse = responses[np.uint64(x)], hessian(sums, 1, x, y, COARSE_LOBE)
        responses[np.uint64(x)] = coarse if coarse > fine else fine


@kernel(**TIGHT)
def _flag_peaks(ring: Floats, y: int, floor: float, flags: NDArray[np.uint8]) -> None:
    above, row, below = (y - 1) % RING, y % RING, (y + 1) % RING
    for x in range(MARGIN, ring.shape[1] - MARGIN):
        flags[np.uint64(x)] = is_peak(ring, above, row, below, x, floor)


@kernel(**TIGHT)
def _refine(sums: Ints, octave: int, x: int, y: int, cube: Floats, point: Floats) -> bool:
    return refine(sums, 1, octave, x, y, cube, point)


@kernel
def _scan(sums: Ints, octave: int, threshold: float, points: Floats) -> int:
    """Fill `points` from one octave, and return how many there are, even if some did not fit."""
    rows, columns = sums.shape[0] - 1, sums.shape[1] - 1
    ring = np.empty((RING, columns), np.float32)
    words = np.zeros(columns // WORD + 1, np.uint64)
    flags = words.view(np.uint8)
    cube, spare = np.empty((3, 3, 3), np.float32), np.empty(COLUMNS, np.float32)
    floor = threshold * gain(octave)
    count = 0
    for y in range(MARGIN - 2, rows - MARGIN):
        _respond(sums, y + 1, ring[(y + 1) % RING])
        if y < MARGIN:
            continue
        _flag_peaks(ring, y, floor, flags)
        for word in range(len(words)):
            if words[word]:
                for x in range(word * WORD, (word + 1) * WORD):
                    if flags[x]:
                        point = points[count] if count < len(points) else spare
                        count += _refine(sums, octave, x, y, cube, point)
    return count


@kernel(fastmath={"contract"})
def _describe(sums: Ints, points: Floats, upright: bool, descriptors: Floats) -> None:
    """Set each point's angle, and fill its row of `descriptors`."""
    channels = descriptors.shape[1] // (REGIONS * REGIONS)
    votes, sectors = np.empty((3, VOTES), np.float32), np.empty((SECTORS, 2), np.float32)
    wavelets = np.empty((2, WAVELETS), np.int32)
    samples = np.empty(WAVELETS * MAX_CHANNELS, np.float32)
    bands = np.empty((REGIONS, GRID * MAX_CHANNELS), np.float32)
    pooled = np.empty(MAX_LENGTH, np.float32)
    for index in range(len(points)):
        point = points[index]
        if not upright:
            sample_disc(sums, point, wavelets, votes, 0, 1)
            point[ANGLE] = dominant_angle(votes, sectors)
        sample_grid(sums, point, channels, wavelets, samples, 0, 1)
        pool_rows(samples, channels, bands, 0, 1)
        pool_columns(bands, channels, pooled, 0, 1)
        normalise(pooled, descriptors[index], 0, 1)
