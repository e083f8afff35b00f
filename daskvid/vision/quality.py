"""Measures of what can be wrong with a grey picture."""

import numpy as np
from numpy.typing import NDArray

from daskvid.vision.jit import kernel

#: Detail is measured in this many bands of rows, spread over the picture.
BANDS = 32
#: A comb is this many rows that are light and dark by turns, at least `MIN_COMB_DEPTH` apart.
COMB_ROWS, MIN_COMB_DEPTH = 6, 8
#: Each run of `SEGMENT` pixels gives its strongest edge, if that climbs `MIN_EDGE` grey levels
#: within `SPAN` pixels. So `SPAN` is the widest edge that can be told.
SEGMENT, SPAN, MIN_EDGE = 64, 12, 24
#: Wider pictures are measured in steps of several pixels, as they look no softer on a screen.
REFERENCE_WIDTH = 1280


@kernel
def darkness_and_change(
    now: NDArray[np.uint8], before: NDArray[np.uint8], black_level: int
) -> tuple[float, float, int]:
    """Return the share of `now` up to `black_level`, and its mean and largest change."""
    new, old = now.ravel(), before.ravel()
    dark, total, largest = np.uint32(0), np.uint32(0), np.uint8(0)
    for i in range(new.size):
        change = _distance(new[i], old[i])
        dark = np.uint32(dark + (new[i] <= np.uint8(black_level)))
        total = np.uint32(total + change)
        largest = max(largest, change)
    return int(dark) / new.size, int(total) / new.size, int(largest)


@kernel
def blur_and_combing(lines: NDArray[np.uint8], width: int) -> tuple[float, float]:
    """Measure the detail in the first `width` columns of `lines`.

    A decoder's padded lines are taken whole, since only contiguous arrays vectorise.

    Returns
    -------
    blur : float
        The width in pixels that the sharpest quarter of the edges stay within. NaN with no edges.
    combing : float
        The share of the picture in which odd and even rows show different things.
    """
    bands = min(BANDS, len(lines) // COMB_ROWS)
    step = max(1, round(width / REFERENCE_WIDTH))
    edge_widths = np.empty(bands * (width // SEGMENT + 1), np.float32)
    edges = combed = 0
    for band in range(bands):
        top = (2 * band + 1) * len(lines) // (2 * bands) - COMB_ROWS // 2
        combed += _combed_columns(lines[top : top + COMB_ROWS], width)
        for left in range(0, width - SPAN * step, SEGMENT * step):
            segment = lines[top, left : min(left + (SEGMENT + SPAN) * step, width)]
            height = _steepest(segment, SPAN * step)
            if height >= MIN_EDGE:
                edge_widths[edges] = height / _steepest(segment, step)
                edges += 1
    blur = float(np.partition(edge_widths[:edges], edges // 4)[edges // 4]) if edges else np.nan
    return blur, combed / max(1, bands * width)


@kernel
def _combed_columns(rows: NDArray[np.uint8], width: int) -> int:
    """Count the columns whose even rows are all lighter than their odd rows, or all darker."""
    count = np.uint16(0)  # The narrower the types, the more pixels fit in one vector.
    for x in range(width):
        even, odd = (rows[0, x], rows[2, x], rows[4, x]), (rows[1, x], rows[3, x], rows[5, x])
        depth = max(_excess(min(even), max(odd)), _excess(min(odd), max(even)))
        count = np.uint16(count + (depth > MIN_COMB_DEPTH))
    return int(count)


@kernel
def _steepest(line: NDArray[np.uint8], apart: int) -> int:
    """Return the largest difference between pixels that are so far apart."""
    ahead = line[apart:]
    largest = np.uint8(0)
    for x in range(len(ahead)):
        largest = max(largest, _distance(line[x], ahead[x]))
    return int(largest)


@kernel
def _distance(a: np.uint8, b: np.uint8) -> np.uint8:
    return np.uint8(max(a, b) - min(a, b))


@kernel
def _excess(a: np.uint8, b: np.uint8) -> np.uint8:
    """Return by how much `a` exceeds `b`, or 0."""
    return np.uint8(max(a, b) - b)
