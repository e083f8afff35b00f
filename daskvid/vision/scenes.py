"""How much two grey pictures differ, once exposure and movement are allowed for."""

import numpy as np
from numpy.typing import NDArray

from daskvid.vision.jit import kernel

#: Pictures are compared as means over squares of this many pixels a side.
POOL = 4
#: A block of so many squares a side may have moved by up to `REACH` squares each way.
BLOCK, REACH = 5, 2
#: Grey levels added to a picture's contrast, so that a flat picture's noise isn't magnified.
CONTRAST_FLOOR = 4.0


@kernel
def compare(now: NDArray[np.uint8], before: NDArray[np.uint8]) -> tuple[float, float, float]:
    """Return the change from `before` to `now`, which have one shape, and the mean of each.

    The change is in units of the pictures' own contrast: 0 for the same view, and around 1 for
    unrelated ones.
    """
    new, old = _pooled(now), _pooled(before)
    new_mean, old_mean = _normalize(new), _normalize(old)
    rows, columns = new.shape
    unexplained = 0.0
    for top in range(0, rows, BLOCK):
        for left in range(0, columns, BLOCK):
            unexplained += _least_difference(new, old, top, left)
    return unexplained / new.size, new_mean, old_mean


@kernel
def _pooled(gray: NDArray[np.uint8]) -> NDArray[np.float32]:
    height, width = gray.shape
    down, across = min(POOL, height), min(POOL, width)
    means = np.empty((height // down, width // across), np.float32)
    column_sums = np.empty(width, np.uint16)
    for row in range(means.shape[0]):
        # Adding whole lines first lets most of the work vectorise.
        column_sums[:] = 0
        for line in gray[row * down : (row + 1) * down]:
            for x in range(width):
                column_sums[x] += line[x]
        for column in range(means.shape[1]):
            total = 0
            for x in range(column * across, (column + 1) * across):
                total += column_sums[x]
            means[row, column] = total / (down * across)
    return means


@kernel(fastmath=True)
def _normalize(picture: NDArray[np.float32]) -> float:
    """Take out the brightness and the contrast in place, and return the brightness."""
    mean = picture.mean()
    picture -= mean
    picture /= np.abs(picture).mean() + CONTRAST_FLOOR
    return float(mean)


@kernel(fastmath=True)
def _least_difference(
    new: NDArray[np.float32], old: NDArray[np.float32], top: int, left: int
) -> float:
    """Return the summed difference between a block of `new` and its best match near by in `old`."""
    rows, columns = new.shape
    height, width = min(BLOCK, rows - top), min(BLOCK, columns - left)
    least = float(np.finfo(np.float32).max)
    for y in range(max(0, top - REACH), min(top + REACH, rows - height) + 1):
        for x in range(max(0, left - REACH), min(left + REACH, columns - width) + 1):
            difference = 0.0
            for i in range(height):
                for j in range(width):
                    difference += abs(new[top + i, left + j] - old[y + i, x + j])
            least = min(least, difference)
    return least
