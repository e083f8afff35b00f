"""Orientation and description of one point, on either device.

The steps that take `lane` and `lanes` do every `lanes`-th part of the work, from part `lane`.
A GPU gives each thread of a warp a lane; the CPU is lane 0 of 1.
"""

import math

import numpy as np

from daskvid.vision.portable import portable
from daskvid.vision.surf.detector import HALF, ONE, ZERO, corner, exact
from daskvid.vision.points import ANGLE, SIZE, Floats, Ints, X, Y

# The 9-pixel filter stands for a Gaussian of sigma 1.2. Lengths below are in this unit, the scale.
SCALE_PER_SIZE = np.float32(1.2 / 9)
TINY = np.float32(1e-12)
DEGREES, RADIANS = np.float32(180 / math.pi), np.float32(math.pi / 180)
FULL_TURN = np.float32(360)

# Orientation: wavelets on a disc vote into sectors, and the best 60 degrees of sectors wins.
DISC_RADIUS, DISC_SIGMA, DISC_WAVELET_REACH = 6, 2.5, np.float32(2)
SECTORS = 48
WINDOW = SECTORS // 6
DISC = np.array(
    [
        (x, y, math.exp(-(x * x + y * y) / (2 * DISC_SIGMA**2)))
        for y in range(-DISC_RADIUS, DISC_RADIUS + 1)
        for x in range(-DISC_RADIUS, DISC_RADIUS + 1)
        if x * x + y * y < DISC_RADIUS**2
    ],
    dtype=np.float32,
)
VOTES = len(DISC)
# atan(t) is within 0.3 degrees of t * (a - b * t) on [0, 1]. These are a and b, in sectors.
ATAN_A, ATAN_B = (np.float32(term * SECTORS / math.tau) for term in (math.pi / 4 + 0.273, 0.273))

# Description: a turned square of GRID x GRID wavelets is pooled into 4 x 4 regions. Regions overlap
# and taper, unlike Bay's, so that a small shift changes little and fewer wavelets are enough.
REGIONS = 4
REGION_PITCH, REGION_SPAN = 3, 7
GRID = (REGIONS - 1) * REGION_PITCH + REGION_SPAN
GRID_CENTRE = np.float32((GRID - 1) / 2)
GRID_SPACING, GRID_WAVELET_REACH = np.float32(1.5), np.float32(1.2)
REGION_SIGMA, GRID_SIGMA = 1.6, 5.0  # In wavelets.
MAX_CHANNELS = 8
MAX_LENGTH = REGIONS * REGIONS * MAX_CHANNELS


def _pooling_weights() -> Floats:
    """Return the weight of each wavelet in each region, along one axis."""
    within = np.arange(REGION_SPAN) - (REGION_SPAN - 1) / 2
    centres = (np.arange(REGIONS)[:, None] - (REGIONS - 1) / 2) * REGION_PITCH
    exponent = (within / REGION_SIGMA) ** 2 + (centres / GRID_SIGMA) ** 2
    return np.exp(-exponent / 2).astype(np.float32)


POOLING = _pooling_weights()


def descriptor_length(extended: bool) -> int:
    """Return how many values describe a point."""
    return MAX_LENGTH if extended else MAX_LENGTH // 2


@portable
def _haar(sums: Ints, at_x: float, at_y: float, reach: int) -> tuple[np.float32, np.float32]:
    """Return the x and y wavelets at the nearest pixel corner, or zeros off the image."""
    x, y = int(at_x + ONE), int(at_y + ONE)
    left, right, top, bottom = x - reach, x + reach, y - reach, y + reach
    if (left < 0) | (top < 0) | (right >= sums.shape[1]) | (bottom >= sums.shape[0]):
        return ZERO, ZERO
    falling = corner(sums, right, bottom) - corner(sums, left, top)
    rising = corner(sums, right, top) - corner(sums, left, bottom)
    dx = falling - rising - 2 * (corner(sums, x, bottom) - corner(sums, x, top))
    dy = falling + rising - 2 * (corner(sums, right, y) - corner(sums, left, y))
    return exact(dx), exact(dy)


@portable
def _sector(dx: float, dy: float) -> float:
    """Return the direction of a vector in sectors, from 0 to `SECTORS`, with no trigonometry."""
    wide, tall = abs(dx), abs(dy)
    slope = min(wide, tall) / (max(wide, tall) + TINY)
    turn = slope * (ATAN_A - ATAN_B * slope)
    turn = np.float32(SECTORS // 4) - turn if tall > wide else turn
    turn = np.float32(SECTORS // 2) - turn if dx < ZERO else turn
    return np.float32(SECTORS) - turn if dy < ZERO else turn


@portable
def sample_disc(sums: Ints, point: Floats, votes: Floats, lane: int, lanes: int) -> None:
    """Fill the three rows of `votes` with the weighted dx, dy and sector of each wavelet."""
    x, y, scale = point[X], point[Y], point[SIZE] * SCALE_PER_SIZE
    reach = int(scale * DISC_WAVELET_REACH + HALF)
    for index in range(lane, VOTES, lanes):
        vote = np.uint64(index)
        dx, dy = _haar(sums, x + DISC[vote, 0] * scale, y + DISC[vote, 1] * scale, reach)
        votes[0, vote] = dx * DISC[vote, 2]
        votes[1, vote] = dy * DISC[vote, 2]
    # Apart from the scattered reads above, this loop vectorises and needs no branches.
    for index in range(lane, VOTES, lanes):
        vote = np.uint64(index)
        votes[2, vote] = _sector(votes[0, vote], votes[1, vote])


@portable
def dominant_angle(votes: Floats, sectors: Floats) -> np.float32:
    """Return the direction, in degrees, of the longest sum of votes in a sliding window."""
    for sector in range(SECTORS):
        sectors[sector, 0] = ZERO
        sectors[sector, 1] = ZERO
    for vote in range(VOTES):
        chosen = np.uint64(min(int(votes[2, vote]), SECTORS - 1))
        sectors[chosen, 0] += votes[0, vote]
        sectors[chosen, 1] += votes[1, vote]

    dx, dy = ZERO, ZERO
    for sector in range(SECTORS - WINDOW, SECTORS):
        dx += sectors[sector, 0]
        dy += sectors[sector, 1]
    longest, best_dx, best_dy = ZERO, ONE, ZERO
    for sector in range(SECTORS):
        leaving = sector - WINDOW if sector >= WINDOW else sector - WINDOW + SECTORS
        dx += sectors[sector, 0] - sectors[leaving, 0]
        dy += sectors[sector, 1] - sectors[leaving, 1]
        length = dx * dx + dy * dy
        if length > longest:
            longest, best_dx, best_dy = length, dx, dy
    angle = np.float32(math.atan2(best_dy, best_dx)) * DEGREES + FULL_TURN
    return angle - FULL_TURN if angle >= FULL_TURN else angle


@portable
def sample_grid(
    sums: Ints, point: Floats, channels: int, samples: Floats, lane: int, lanes: int
) -> None:
    """Fill each row of `samples` with `channels` values for each wavelet in a row of the grid."""
    x, y, scale = point[X], point[Y], point[SIZE] * SCALE_PER_SIZE
    cos = np.float32(math.cos(point[ANGLE] * RADIANS))
    sin = np.float32(math.sin(point[ANGLE] * RADIANS))
    stride_x, stride_y = cos * scale * GRID_SPACING, sin * scale * GRID_SPACING
    reach = int(scale * GRID_WAVELET_REACH + HALF)
    for index in range(lane, GRID * GRID, lanes):
        row, column = index // GRID, index % GRID
        u, v = np.float32(column) - GRID_CENTRE, np.float32(row) - GRID_CENTRE
        dx, dy = _haar(
            sums, x + u * stride_x - v * stride_y, y + u * stride_y + v * stride_x, reach
        )
        along, across = dx * cos + dy * sin, dy * cos - dx * sin
        first = column * channels
        if channels == MAX_CHANNELS:
            # Each response is summed apart for the two signs of the other. The split is gradual,
            # or noise would decide it on every edge that lies along the grid.
            per_strength = HALF / (abs(along) + abs(across) + TINY)
            along_below = along * (HALF - across * per_strength)
            across_behind = across * (HALF - along * per_strength)
            _store(samples, row, first + MAX_CHANNELS // 2, along_below, across_behind)
            along, across = along - along_below, across - across_behind
        _store(samples, row, first, along, across)


@portable
def _store(samples: Floats, row: int, first: int, along: float, across: float) -> None:
    samples[np.uint64(row), np.uint64(first)] = along
    samples[np.uint64(row), np.uint64(first + 1)] = across
    samples[np.uint64(row), np.uint64(first + 2)] = abs(along)
    samples[np.uint64(row), np.uint64(first + 3)] = abs(across)


@portable
def pool_rows(samples: Floats, channels: int, bands: Floats, lane: int, lanes: int) -> None:
    """Sum the rows of `samples` into one band for each row of regions."""
    for band in range(REGIONS):
        for index in range(lane, GRID * channels, lanes):
            total = ZERO
            for row in range(REGION_SPAN):
                total += POOLING[band, row] * samples[band * REGION_PITCH + row, np.uint64(index)]
            bands[band, np.uint64(index)] = total


@portable
def pool_columns(bands: Floats, channels: int, pooled: Floats, lane: int, lanes: int) -> None:
    """Sum the columns of `bands` into `channels` values for each region."""
    for region in range(lane, REGIONS * REGIONS, lanes):
        band, place = region // REGIONS, region % REGIONS
        for channel in range(channels):
            total = ZERO
            for column in range(REGION_SPAN):
                index = (place * REGION_PITCH + column) * channels + channel
                total += POOLING[place, column] * bands[band, np.uint64(index)]
            pooled[np.uint64(region * channels + channel)] = total


@portable
def normalise(pooled: Floats, descriptor: Floats, lane: int, lanes: int) -> None:
    """Scale to unit length, which removes the effect of contrast."""
    squares = TINY
    for index in range(len(descriptor)):
        squares += pooled[index] * pooled[index]
    factor = ONE / np.float32(math.sqrt(squares))
    for index in range(lane, len(descriptor), lanes):
        descriptor[np.uint64(index)] = pooled[np.uint64(index)] * factor
