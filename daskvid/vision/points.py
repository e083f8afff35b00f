"""Interest points: as kernels hold them, and as users get them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float32]
type Ints = NDArray[np.int32]
type Gray = NDArray[np.uint8]

# Kernels hold one float32 row for each point, with these columns.
X, Y, SIZE, ANGLE, RESPONSE, LAPLACIAN, OCTAVE = range(7)
COLUMNS = OCTAVE + 1

KEYPOINT = np.dtype(
    [(name, np.float32) for name in ("x", "y", "size", "angle", "response")]
    + [(name, np.int8) for name in ("laplacian", "octave")]
)


def strongest_first(points: Floats) -> NDArray[np.intp]:
    """Return an order of `points` that does not depend on the order they were found in."""
    return np.lexsort((points[:, X], points[:, Y], -points[:, RESPONSE]))


def as_keypoints(points: Floats) -> NDArray[Any]:
    """Give the columns their names."""
    return np.rec.fromarrays(list(points.T), dtype=KEYPOINT).view(KEYPOINT, np.ndarray)
