"""Where two grey pictures differ."""

import numpy as np
from numpy.typing import NDArray

from daskvid.vision.jit import kernel

#: Changed pixels are gathered in square cells with this side, and cells that touch form a patch.
#: That joins the leading and trailing edges of a small object, and leaves few cells to walk.
CELL = 4
#: What is known of a cell or a patch: its number of changed pixels, and their bounds.
COUNT, LEFT, TOP, RIGHT, BOTTOM = range(5)


@kernel
def changed_patches(
    now: NDArray[np.uint8], before: NDArray[np.uint8], threshold: int, min_share: float
) -> tuple[float, NDArray[np.float32], NDArray[np.float32]]:
    """Find the pixels that differ by more than `threshold` in two pictures of one shape.

    Returns
    -------
    share : float
        Their share of the picture.
    boxes, shares : ndarray
        ``x, y, width, height`` and share of each patch of them that has `min_share` or more.
    """
    cells = _changed_cells(now, before, threshold)
    rows, columns, _ = cells.shape
    boxes, shares = np.empty((rows * columns, 4), np.float32), np.empty(rows * columns, np.float32)
    changed = found = 0
    for row in range(rows):
        for column in range(columns):
            if cells[row, column, COUNT]:
                count, left, top, right, bottom = _take_patch(cells, row, column)
                changed += count
                if count >= min_share * now.size:
                    boxes[found] = left, top, right - left + 1, bottom - top + 1
                    shares[found] = count / now.size
                    found += 1
    return changed / now.size, boxes[:found], shares[:found]


@kernel
def _changed_cells(
    now: NDArray[np.uint8], before: NDArray[np.uint8], threshold: int
) -> NDArray[np.int32]:
    height, width = now.shape
    cells = np.zeros((-(-height // CELL), -(-width // CELL), 5), np.int32)
    for y in range(height):
        for x in range(width):
            if abs(np.int32(now[y, x]) - np.int32(before[y, x])) > threshold:
                cell = cells[y // CELL, x // CELL]
                if not cell[COUNT]:
                    cell[LEFT], cell[TOP] = x, y
                cell[COUNT] += 1
                cell[LEFT], cell[RIGHT], cell[BOTTOM] = min(cell[LEFT], x), max(cell[RIGHT], x), y
    return cells


@kernel
def _take_patch(cells: NDArray[np.int32], row: int, column: int) -> tuple[int, int, int, int, int]:
    """Empty a cell and all that are connected to it. Return their total count and bounds."""
    rows, columns, _ = cells.shape
    count, left, top, right, bottom = 0, columns * CELL, rows * CELL, 0, 0
    pending = [(row, column)]
    while pending:
        row, column = pending.pop()
        for y in range(max(0, row - 1), min(row + 2, rows)):
            for x in range(max(0, column - 1), min(column + 2, columns)):
                if cells[y, x, COUNT]:
                    count += cells[y, x, COUNT]
                    left, top = min(left, cells[y, x, LEFT]), min(top, cells[y, x, TOP])
                    right, bottom = max(right, cells[y, x, RIGHT]), max(bottom, cells[y, x, BOTTOM])
                    cells[y, x, COUNT] = 0
                    pending.append((y, x))
    return count, left, top, right, bottom
