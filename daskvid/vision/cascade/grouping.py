"""Merge the many windows that fire on one object, by OpenCV's rules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from daskvid.vision.jit import kernel

#: Windows are neighbours if each side is within this share of their size.
_TOLERANCE = 0.2
#: A group this small gives way to any group that surrounds it.
_WEAK_GROUP = 3


def group(windows: NDArray[np.int64], min_neighbors: int) -> tuple[Any, Any]:
    """Return the mean box and the size of each group of more than `min_neighbors` windows."""
    if min_neighbors == 0 or not len(windows):
        return windows, np.ones(len(windows), dtype=np.int64)
    windows = windows[np.argsort(windows[:, 0], kind="stable")]
    totals = _total_by_group(windows)
    totals = totals[totals[:, 4] > min_neighbors]
    sizes = totals[:, 4]
    shares = np.float32(1) / sizes.astype(np.float32)
    boxes = np.rint(totals[:, :4].astype(np.float32) * shares[:, None]).astype(np.int64)
    kept = _stand_alone(boxes, sizes)
    return boxes[kept], sizes[kept]


@kernel(inline="always")
def _root(parents: Any, i: int) -> int:
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = parents[i]
    return i


@kernel
def _total_by_group(windows: Any) -> Any:
    """Join neighbours, sorted by x. Return at each group's root its sums and its size."""
    parents = np.arange(len(windows))
    for i in range(len(windows)):
        x, y, width, height = windows[i, 0], windows[i, 1], windows[i, 2], windows[i, 3]
        for j in range(i + 1, len(windows)):
            dx, dy = windows[j, 0] - x, windows[j, 1] - y
            if dx > _TOLERANCE * (width + height):
                break
            other_width, other_height = windows[j, 2], windows[j, 3]
            reach = _TOLERANCE * (min(width, other_width) + min(height, other_height)) * 0.5
            far_corner = max(abs(dx + other_width - width), abs(dy + other_height - height))
            if max(dx, abs(dy), far_corner) <= reach:
                parents[_root(parents, j)] = _root(parents, i)
    totals = np.zeros((len(windows), 5), np.int64)
    for i in range(len(windows)):
        root = _root(parents, i)
        for k in range(4):
            totals[root, k] += windows[i, k]
        totals[root, 4] += 1
    return totals


@kernel
def _stand_alone(boxes: Any, sizes: Any) -> Any:
    """Return which boxes lie within no stronger one."""
    kept = np.ones(len(boxes), np.bool_)
    for outer in range(len(boxes)):
        x, y, width, height = boxes[outer, 0], boxes[outer, 1], boxes[outer, 2], boxes[outer, 3]
        dx, dy = np.rint(width * _TOLERANCE), np.rint(height * _TOLERANCE)
        for i in range(len(boxes)):
            if (
                i != outer
                and (sizes[outer] > max(_WEAK_GROUP, sizes[i]) or sizes[i] < _WEAK_GROUP)
                and x - dx <= boxes[i, 0] <= x + width + dx - boxes[i, 2]
                and y - dy <= boxes[i, 1] <= y + height + dy - boxes[i, 3]
            ):
                kept[i] = False
    return kept
