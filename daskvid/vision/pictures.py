"""Turn the pictures that users give into 8-bit grey."""

from os import PathLike

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

type Picture = str | PathLike[str] | ArrayLike

RGB, RGBA = 3, 4
OPAQUE = 255


def as_gray(image: ArrayLike) -> NDArray[np.uint8]:
    """Return a grey, RGB or RGBA array of uint8 as grey, ignoring any alpha."""
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8:
        raise TypeError(f"An image must be an array of uint8 from 0 to 255, not {pixels.dtype}")
    if pixels.ndim < 2 or pixels.shape[2:] not in {(), (1,), (RGB,), (RGBA,)} or not pixels.size:
        raise ValueError(f"An image must be grey, RGB or RGBA pixels, not shape {pixels.shape}")
    if pixels.shape[2:] in {(), (1,)}:
        return pixels.reshape(pixels.shape[:2])
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), dtype=np.uint8)


def gray_and_alpha(picture: Picture) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Return the grey levels and the opacity of an array, or of a file as a viewer shows it."""
    pixels = _read(picture) if isinstance(picture, str | PathLike) else np.asarray(picture)
    gray = as_gray(pixels)
    return gray, pixels[..., RGB] if pixels.shape[2:] == (RGBA,) else np.full_like(gray, OPAQUE)


def _read(path: str | PathLike[str]) -> NDArray[np.uint8]:
    # OpenCV reads either the EXIF orientation or the alpha channel, never both.
    from PIL import Image, ImageOps

    with Image.open(path) as stored:
        upright = ImageOps.exif_transpose(stored)
    if upright.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it.
        return (np.asarray(upright) >> 8).astype(np.uint8)
    return np.asarray(upright.convert("RGBA"))
