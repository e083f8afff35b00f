"""Run a cascade over a picture at every scale."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from daskvid.vision.cascade.grouping import group
from daskvid.vision.cascade.model import Cascade
from daskvid.vision.cascade.pyramid import Size, choose_levels
from daskvid.vision.cascade.windows import find_windows

_levels = lru_cache(32)(choose_levels)


def detect(
    cascade: Cascade,
    gray: NDArray[np.uint8],
    *,
    scale_factor: float = 1.1,
    min_neighbors: int = 3,
    min_size: Size = (0, 0),
    max_size: Size | None = None,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the boxes of OpenCV's ``detectMultiScale``, and how many windows agree on each."""
    size, window = (gray.shape[1], gray.shape[0]), (cascade.width, cascade.height)
    scales, levels = _levels(size, window, scale_factor, min_size, max_size)
    image = np.ascontiguousarray(gray).view()
    image.flags.writeable = False  # Numba would compile again for each kind of array.
    found = find_windows(image, levels, *cascade[2:])

    in_level = np.hstack([found[:, 1:], np.broadcast_to(window, (len(found), 2))])
    windows = np.rint(in_level.astype(np.float32) * scales[found[:, :1]]).astype(np.int64)
    boxes, votes = group(windows, min_neighbors)
    boxes[:, 2:] = np.minimum(boxes[:, 2:], size - boxes[:, :2])
    return boxes, votes
