"""The Fast-Hessian detector's mathematics for one cell, on either device.

An octave sees the image as cells of ``2**octave`` pixels a side, and applies the same four filters
(9, 15, 21 and 27 cells wide) to them. Every ``2**octave``-th row and column of the integral image
is the integral image of those cells. So `step`, the distance between cells in `sums`, is the cell
size on the whole integral image, and 1 on a copy of just those rows and columns.
"""

import numpy as np

from daskvid.vision.points import (
    ANGLE,
    LAPLACIAN,
    OCTAVE,
    RESPONSE,
    SIZE,
    Floats,
    Ints,
    X,
    Y,
)
from daskvid.vision.portable import portable

OCTAVES = 4
# A filter is three lobes wide. The lobes are 3, 5, 7 and 9 cells; peaks lie in the middle two.
FINE_LOBE, COARSE_LOBE, LOBE_STEP = 5, 7, 2
# The widest filter reaches 13 cells from its centre, and is applied to a peak's neighbours too.
MARGIN = 14
# Balances the box filters against the Gaussian derivatives that they stand for: 0.9 squared.
DXY_WEIGHT = np.float32(0.81)

ZERO, QUARTER, HALF, ONE = np.float32(0), np.float32(0.25), np.float32(0.5), np.float32(1)


def octave_shapes(height: int, width: int) -> list[tuple[int, int]]:
    """Return the rows and columns of cells in each octave that has room for a peak."""
    shapes = [(height >> octave, width >> octave) for octave in range(OCTAVES)]
    return [shape for shape in shapes if min(shape) > 2 * MARGIN]


@portable
def corner(sums: Ints, x: int, y: int) -> np.int32:
    """Return the sum of the pixels above and left of pixel `x`, `y`, modulo 2**32."""
    # Unsigned indices spare the test for negative ones, which would stop vectorisation.
    return sums[np.uint64(y), np.uint64(x)]


@portable
def _box(sums: Ints, step: int, x: int, y: int, width: int, height: int) -> np.int32:
    left, top, right, bottom = x * step, y * step, (x + width) * step, (y + height) * step
    lower = corner(sums, right, bottom) - corner(sums, left, bottom)
    return lower - (corner(sums, right, top) - corner(sums, left, top))


@portable
def _exact(total: int) -> np.float32:
    """Convert a signed sum of corners to floating point."""
    # Truncating undoes any overflow of the integral image, and keeps vector lanes 32 bits wide.
    return np.float32(np.int32(total))


@portable
def _curvatures(sums: Ints, step: int, x: int, y: int, lobe: int) -> tuple[float, float]:
    """Return Dxx and Dyy: the means of three lobes in a line, weighted 1, -2, 1."""
    reach, half = 3 * lobe // 2, lobe // 2
    side = 5 * lobe // 6  # The lobes are 5/3 as broad as they are long, to the nearest odd number.
    breadth = 2 * side + 1
    xx = _box(sums, step, x - reach, y - side, 3 * lobe, breadth)
    xx -= 3 * _box(sums, step, x - half, y - side, lobe, breadth)
    yy = _box(sums, step, x - side, y - reach, breadth, 3 * lobe)
    yy -= 3 * _box(sums, step, x - side, y - half, breadth, lobe)
    per_cell = ONE / np.float32(lobe * breadth)
    return _exact(xx) * per_cell, _exact(yy) * per_cell


@portable
def hessian(sums: Ints, step: int, x: int, y: int, lobe: int) -> float:
    """Return the determinant of the Hessian at a cell, in squared sums of a cell's pixels."""
    xx, yy = _curvatures(sums, step, x, y, lobe)
    near = lobe // 6 + 1  # The four squares of Dxy are a third of a lobe apart.
    far = near + lobe - 1
    falling = _box(sums, step, x - far, y - far, lobe, lobe)
    falling += _box(sums, step, x + near, y + near, lobe, lobe)
    rising = _box(sums, step, x + near, y - far, lobe, lobe)
    rising += _box(sums, step, x - far, y + near, lobe, lobe)
    xy = _exact(falling - rising) * (ONE / np.float32(lobe * lobe))
    return xx * yy - DXY_WEIGHT * xy * xy


@portable
def gain(octave: int) -> np.float32:
    """Return how much larger `hessian` is in `octave` than it would be in mean grey levels."""
    return np.float32(1 << (4 * octave))


@portable
def is_peak(responses: Floats, above: int, row: int, below: int, x: int, floor: float) -> bool:
    """Tell whether a cell passes `floor` and its eight neighbours. The first of equals wins.

    `responses` holds the larger of the two middle layers, so one test covers both.
    """
    up, y, down = np.uint64(above), np.uint64(row), np.uint64(below)
    left, middle, right = np.uint64(x - 1), np.uint64(x), np.uint64(x + 1)
    value = responses[y, middle]
    # `&`, not `and`: a loop with no branches vectorises.
    return (
        (value > floor)
        & (value > responses[up, left])
        & (value > responses[up, middle])
        & (value > responses[up, right])
        & (value > responses[y, left])
        & (value >= responses[y, right])
        & (value >= responses[down, left])
        & (value >= responses[down, middle])
        & (value >= responses[down, right])
    )


@portable
def _summit(cube: Floats) -> tuple[float, float, float]:
    """Return the offset in x, y and layer of the top of the quadratic through a 3x3x3 `cube`."""
    twice = cube[1, 1, 1] + cube[1, 1, 1]
    gx = HALF * (cube[1, 1, 0] - cube[1, 1, 2])
    gy = HALF * (cube[1, 0, 1] - cube[1, 2, 1])
    gs = HALF * (cube[0, 1, 1] - cube[2, 1, 1])
    xx = cube[1, 1, 0] + cube[1, 1, 2] - twice
    yy = cube[1, 0, 1] + cube[1, 2, 1] - twice
    ss = cube[0, 1, 1] + cube[2, 1, 1] - twice
    xy = QUARTER * (cube[1, 2, 2] - cube[1, 2, 0] - cube[1, 0, 2] + cube[1, 0, 0])
    xs = QUARTER * (cube[2, 1, 2] - cube[2, 1, 0] - cube[0, 1, 2] + cube[0, 1, 0])
    ys = QUARTER * (cube[2, 2, 1] - cube[2, 0, 1] - cube[0, 2, 1] + cube[0, 0, 1])

    # Solve the symmetric system by its cofactors.
    cxx, cyy, css = yy * ss - ys * ys, xx * ss - xs * xs, xx * yy - xy * xy
    cxy, cxs, cys = xs * ys - xy * ss, xy * ys - xs * yy, xy * xs - xx * ys
    inverse = ONE / (xx * cxx + xy * cxy + xs * cxs)
    return (
        (cxx * gx + cxy * gy + cxs * gs) * inverse,
        (cxy * gx + cyy * gy + cys * gs) * inverse,
        (cxs * gx + cys * gy + css * gs) * inverse,
    )


@portable
def refine(sums: Ints, step: int, octave: int, x: int, y: int, cube: Floats, point: Floats) -> bool:
    """Fill `point` if a peak of the middle layers is one across scale too, and has a summit.

    The outer layers are only ever evaluated here. `cube` is 3x3x3 scratch space.
    """
    fine, coarse = hessian(sums, step, x, y, FINE_LOBE), hessian(sums, step, x, y, COARSE_LOBE)
    lobe, outer, peak = (FINE_LOBE, 0, fine) if fine >= coarse else (COARSE_LOBE, 2, coarse)
    for turn in range(3):
        layer = abs(outer - turn)  # The outer layer goes first, as it rejects most peaks.
        layer_lobe = lobe + (layer - 1) * LOBE_STEP
        for row in range(3):
            for column in range(3):
                value = hessian(sums, step, x + column - 1, y + row - 1, layer_lobe)
                if turn == 0 and value >= peak:
                    return False
                cube[layer, row, column] = value

    dx, dy, dlayer = _summit(cube)
    if not (abs(dx) <= ONE and abs(dy) <= ONE and abs(dlayer) <= ONE):  # NaN fails too.
        return False
    xx, yy = _curvatures(sums, step, x, y, lobe)
    cell = np.float32(1 << octave)
    point[X] = (np.float32(x) + dx + HALF) * cell - HALF
    point[Y] = (np.float32(y) + dy + HALF) * cell - HALF
    point[SIZE] = (np.float32(3 * lobe) + np.float32(3 * LOBE_STEP) * dlayer) * cell
    point[ANGLE] = ZERO
    point[RESPONSE] = peak / gain(octave)
    point[LAPLACIAN] = ONE if xx + yy > ZERO else -ONE
    point[OCTAVE] = np.float32(octave)
    return True
