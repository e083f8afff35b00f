"""Orientation and description of one point, on either device.

The steps that take `lane` and `lanes` do every `lanes`-th part of the work, from part `lane`.
A GPU gives each thread of a warp a lane; the CPU is lane 0 of 1.
"""

import math

import numpy as np

from daskvid.vision.points import ANGLE, SIZE, Floats, Ints, X, Y
from daskvid.vision.portable import portable
from daskvid.vision.surf.detector import HALF, ONE, ZERO, corner

# The 9-pixel filter stands for a Gaussian of sigma 1.2. Lengths below are in this unit, the scale.
SCALE_PER_SIZE = np.float32(1.2 / 9)
TINY = np.float32(1e-12)
DEGREES, RADIANS = np.float32(180 / math.pi), np.float32(math.pi / 180)
FULL_TURN = np.float32(360)

# Orientation: wavelets on a disc vote into sectors, and the best 60 degrees of sectors wins.
DISC_RADIUS, DISC_SIGMA, DISC_WAVELET_REACH = 6, 2.5, np.float32(2)
SECTORS = 48
WINDOW = SECTORS // 6
_AROUND = np.mgrid[-DISC_RADIUS:DISC_RADIUS, -DISC_RADIUS:DISC_RADIUS].reshape(2, -1)
DISC = _AROUND[:, np.hypot(*_AROUND) < DISC_RADIUS].astype(np.float32, order="C")
DISC_WEIGHTS = np.exp(-(DISC**2).sum(axis=0) / (2 * DISC_SIGMA**2))
VOTES = len(DISC_WEIGHTS)
# atan(t) is within 0.3 degrees of t * (a - b * t) on [0, 1]. These are a and b, in sectors.
ATAN_A, ATAN_B = (np.float32(term * SECTORS / math.tau) for term in (math.pi / 4 + 0.273, 0.273))

# Description: a turned square of GRID x GRID wavelets is pooled into 4 x 4 regions. Regions overlap
# and taper, unlike Bay's, so that a small shift changes little and fewer wavelets are enough.
REGIONS = 4
REGION_PITCH, REGION_SPAN = 3, 7
GRID = (REGIONS - 1) * REGION_PITCH + REGION_SPAN
SQUARE = (np.mgrid[:GRID, :GRID].reshape(2, -1) - (GRID - 1) / 2).astype(np.float32)
GRID_SPACING, GRID_WAVELET_REACH = np.float32(1.5), np.float32(1.2)
REGION_SIGMA, GRID_SIGMA = 1.6, 5.0  # In wavelets.
WAVELETS = GRID * GRID
CHANNELS, MAX_CHANNELS = 4, 8  # Sums in each region of a plain and of an extended descriptor.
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
    return REGIONS * REGIONS * (MAX_CHANNELS if extended else CHANNELS)


@portable
def _place(wavelets: Ints, index: int, x: float, y: float) -> None:
    """Put a wavelet on the pixel corner nearest to `x`, `y`."""
    wavelets[0, np.uint64(index)] = np.int32(x + ONE)
    wavelets[1, np.uint64(index)] = np.int32(y + ONE)


@portable
def _read(sums: Ints, wavelets: Ints, count: int, reach: int, lane: int, lanes: int) -> None:
    """Replace each wavelet's x and y by its two Haar responses, or by zeros off the image.

    These scattered reads have a loop to themselves so that the arithmetic around them vectorises.
    """
    room_x = np.uint64(max(sums.shape[1] - 2 * reach, 0))
    room_y = np.uint64(max(sums.shape[0] - 2 * reach, 0))
    for signed in range(lane, count, lanes):
        index = np.uint64(signed)
        x, y = np.int64(wavelets[0, index]), np.int64(wavelets[1, index])
        left, right, top, bottom = x - reach, x + reach, y - reach, y + reach
        dx, dy = 0, 0
        # As unsigned, a negative position is huge, so one comparison tests both edges.
        if np.uint64(left) < room_x and np.uint64(top) < room_y:
            falling = corner(sums, right, bottom) - corner(sums, left, top)
            rising = corner(sums, right, top) - corner(sums, left, bottom)
            dx = falling - rising - 2 * (corner(sums, x, bottom) - corner(sums, x, top))
            dy = falling + rising - 2 * (corner(sums, right, y) - corner(sums, left, y))
        wavelets[0, index], wavelets[1, index] = np.int32(dx), np.int32(dy)


@portable
def _responses(wavelets: Ints, index: int) -> tuple[np.float32, np.float32]:
    return np.float32(wavelets[0, np.uint64(index)]), np.float32(wavelets[1, np.uint64(index)])


@portable
def _sector(dx: float, dy: float) -> np.float32:
    """Return the direction of a vector in sectors, from 0 to `SECTORS`, with no trigonometry."""
    wide, tall = abs(dx), abs(dy)
    slope = min(wide, tall) / (max(wide, tall) + TINY)
    turn = slope * (ATAN_A - ATAN_B * slope)
    turn = np.float32(SECTORS // 4) - turn if tall > wide else turn
    turn = np.float32(SECTORS // 2) - turn if dx < ZERO else turn
    return np.float32(SECTORS) - turn if dy < ZERO else turn


@portable
def sample_disc(
    sums: Ints, point: Floats, wavelets: Ints, votes: Floats, lane: int, lanes: int
) -> None:
    """Fill the three rows of `votes` with the weighted dx, dy and sector of each wavelet."""
    x, y, scale = point[X], point[Y], point[SIZE] * SCALE_PER_SIZE
    for index in range(lane, VOTES, lanes):
        vote = np.uint64(index)
        _place(wavelets, index, x + DISC[0, vote] * scale, y + DISC[1, vote] * scale)
    _read(sums, wavelets, VOTES, int(scale * DISC_WAVELET_REACH + HALF), lane, lanes)
    for index in range(lane, VOTES, lanes):
        vote = np.uint64(index)
        dx, dy = _responses(wavelets, index)
        votes[0, vote] = dx * DISC_WEIGHTS[vote]
        votes[1, vote] = dy * DISC_WEIGHTS[vote]
        votes[2, vote] = _sector(dx, dy)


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
    sums: Ints, point: Floats, channels: int, wavelets: Ints, samples: Floats, lane: int, lanes: int
) -> None:
    """Fill `samples` with `channels` values for each wavelet of the grid, row by row."""
    x, y, scale = point[X], point[Y], point[SIZE] * SCALE_PER_SIZE
    cos = np.float32(math.cos(point[ANGLE] * RADIANS))
    sin = np.float32(math.sin(point[ANGLE] * RADIANS))
    pace_x, pace_y = cos * scale * GRID_SPACING, sin * scale * GRID_SPACING
    for index in range(lane, WAVELETS, lanes):
        cell = np.uint64(index)
        u, v = SQUARE[1, cell], SQUARE[0, cell]
        _place(wavelets, index, x + u * pace_x - v * pace_y, y + u * pace_y + v * pace_x)
    _read(sums, wavelets, WAVELETS, int(scale * GRID_WAVELET_REACH + HALF), lane, lanes)
    for index in range(lane, WAVELETS, lanes):
        dx, dy = _responses(wavelets, index)
        along, across = dx * cos + dy * sin, dy * cos - dx * sin
        if channels == CHANNELS:
            _store(samples, index * CHANNELS, along, across)
        else:
            # Each response is summed apart for the two signs of the other. The split is gradual,
            # or noise would decide it on every edge that lies along the grid.
            per_strength = HALF / (abs(along) + abs(across) + TINY)
            along_below = along * (HALF - across * per_strength)
            across_behind = across * (HALF - along * per_strength)
            _store(samples, index * MAX_CHANNELS, along - along_below, across - across_behind)
            _store(samples, index * MAX_CHANNELS + CHANNELS, along_below, across_behind)


@portable
def _store(samples: Floats, first: int, along: float, across: float) -> None:
    samples[np.uint64(first)] = along
    samples[np.uint64(first + 1)] = across
    samples[np.uint64(first + 2)] = abs(along)
    samples[np.uint64(first + 3)] = abs(across)


@portable
def pool_rows(samples: Floats, channels: int, bands: Floats, lane: int, lanes: int) -> None:
    """Sum the rows of `samples` into one band for each row of regions."""
    row_length = GRID * channels
    for band in range(REGIONS):
        for index in range(lane, row_length, lanes):
            total = ZERO
            for row in range(REGION_SPAN):
                start = (band * REGION_PITCH + row) * row_length
                total += POOLING[band, row] * samples[np.uint64(start + index)]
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
