"""Speeded-Up Robust Features, after Bay, Ess, Tuytelaars and Van Gool."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from daskvid.vision.pictures import as_gray
from daskvid.vision.points import as_keypoints
from daskvid.vision.surf import cpu
from daskvid.vision.surf.options import Options


def surf(
    image: ArrayLike,
    threshold: float = 400,
    upright: bool = False,
    extended: bool = False,
    device: str = "cpu",
) -> tuple[NDArray[Any], NDArray[np.float32]]:
    """Find and describe the SURF interest points of an image.

    Parameters
    ----------
    image : array_like of uint8
        Grey with shape (height, width), or RGB or RGBA with shape (height, width, channels).
    threshold : float
        The least determinant of the Hessian, on OpenCV's scale. Lower finds more points.
    upright : bool
        Skip the orientation. That is faster, but tolerates only about 15 degrees of rotation.
    extended : bool
        Describe each point with 128 values instead of 64.
    device : {"cpu", "cuda"}
        ``"cuda"`` needs the ``gpu`` extra and an NVIDIA GPU, and raises without them.

    Returns
    -------
    keypoints : structured ndarray of shape (n,)
        Strongest first. ``x`` and ``y`` are in pixels, with (0, 0) at the centre of the top left
        one. ``size`` is the filter's width in pixels, and ``angle`` is in degrees clockwise from
        the x axis. ``laplacian`` is 1 for a dark blob and -1 for a light one. ``response`` is the
        determinant of the Hessian, and ``octave`` is 0 to 3.
    descriptors : ndarray of float32, shape (n, 64) or (n, 128)
        Rows of unit length.

    Examples
    --------
    >>> y, x = np.mgrid[:100, :100]
    >>> spot = np.where(np.hypot(x - 60, y - 40) < 5, 255, 0).astype(np.uint8)
    >>> keypoints, descriptors = surf(spot)
    >>> keypoints[["x", "y", "laplacian"]][0].item()
    (60.0, 40.0, -1)
    """
    options = Options(threshold, upright, extended, device)
    gray = as_gray(image)
    if device == "cuda":
        from daskvid.vision.surf.gpu import GpuSurf

        [(points, descriptors)] = GpuSurf(options, chunk=1)([gray])
    else:
        points, descriptors = cpu.features(gray, options)
    return as_keypoints(points), descriptors
