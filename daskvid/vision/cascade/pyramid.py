"""The scales at which a cascade looks, and the integral image at each."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daskvid.vision.jit import kernel
from daskvid.vision.lanes import WIDTH

type Size = tuple[int, int]

#: Interpolation weights have this many fractional bits, as in OpenCV's INTER_LINEAR_EXACT.
_WEIGHT_BITS = 8
#: OpenCV deals rows out in a stripe for each this many columns of the first level.
_STRIPE_COLUMNS = 32


def choose_levels(
    image: Size, window: Size, scale_factor: float, min_size: Size, max_size: Size | None
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Return each level's scale, and its ``width, height, step, columns, rows``.

    The last two count windows. Every rounding is OpenCV's, since each can move a box.
    """
    factors, factor = [], 1.0
    while all(round(side * factor) <= room for side, room in zip(window, image, strict=True)):
        factors.append(factor)
        factor *= scale_factor
    scales = np.array(factors, dtype=np.float32)
    sizes = np.rint(np.array(window, dtype=np.float32) * scales[:, None])
    wanted = ((sizes >= min_size) & (sizes <= (max_size or image))).all(axis=1)
    if len(scales) and not wanted.any():
        wanted[((sizes - min_size) ** 2).sum(axis=1).argmin()] = True

    levels, stripes = [], 0
    for scale in scales[wanted]:
        width, height = (int(np.rint(np.float32(side) / scale)) for side in image)
        step = 1 if scale >= 2 else 2
        across, down = max(width + 1 - window[0], 0), max(height + 1 - window[1], 0)
        stripes = stripes or max(1, math.ceil(across / _STRIPE_COLUMNS))
        rows = min(math.ceil(down / step), stripes * max(1, math.ceil(down // step / stripes)))
        levels.append((width, height, step, math.ceil(across / step), rows))
    return scales[wanted], np.array(levels, dtype=np.int64).reshape(-1, 5)


@kernel(inline="always")
def layout(width: int, height: int, step: int) -> tuple[int, int]:
    """Return the row stride and the plane size of a level's integral image.

    With a step of 2 it is stored as four planes, by the parity of row and column, so that
    neighbouring windows still read neighbouring values. Lanes may run past a row's last window.
    """
    stride = (width // step + 2 * WIDTH) // WIDTH * WIDTH
    return stride, stride * (height // step + 1)


@kernel(inline="always")
def _taps(index: int, source: int, target: int) -> tuple[int, int]:
    """Return the first of two source pixels for a target pixel, and the weight of the second."""
    position = min(max(1 / (target / source) * (index + 0.5) - 0.5, 0.0), source - 1.0)
    first = int(position)
    return first, int(np.rint((position - first) * 2**_WEIGHT_BITS))


@kernel
def integrate(image: NDArray[np.uint8], width: int, height: int, step: int, sums: Any) -> None:
    """Scale `image` and write its integral image to `sums`, as `layout` says.

    The sums wrap around. A cell's sum still comes out right, as long as it fits the type.
    """
    source_height, source_width = image.shape
    stride, plane = layout(width, height, step)
    firsts, weights = np.empty(width, np.uint32), np.empty(width, np.uint32)
    for x in range(width):
        firsts[x], weights[x] = _taps(x, source_width, width)
    blended = np.zeros(source_width + 1, np.uint16)
    along_row, totals = np.zeros(step * stride, sums.dtype), np.zeros(step * stride, sums.dtype)

    for y in range(height + 1):
        start = y % step * step * plane + y // step * stride
        even, odd = sums[start:], sums[start + plane * (step - 1) :]
        if step == 1:
            for x in range(stride):
                even[x] = totals[x]
        else:
            for x in range(stride):
                even[x], odd[x] = totals[2 * x], totals[2 * x + 1]
        if y == height:
            break

        # Nothing is rounded between the two blends, so the one that vectorises can go first.
        first, weight = _taps(y, source_height, height)
        above, below = image[first], image[min(first + 1, source_height - 1)]
        for x in range(source_width):
            blended[x] = above[x] * np.uint16(2**_WEIGHT_BITS - weight) + below[x] * np.uint16(
                weight
            )
        running, following, ahead = 0, blended[1:], along_row[1:]
        for x in range(width):
            left, right = np.int64(blended[firsts[x]]), np.int64(following[firsts[x]])
            mixed = (left << _WEIGHT_BITS) + (right - left) * weights[x]
            running += (mixed + 2 ** (2 * _WEIGHT_BITS - 1)) >> 2 * _WEIGHT_BITS
            ahead[x] = running
        for x in range(len(totals)):
            totals[x] += along_row[x]
