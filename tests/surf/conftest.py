from pathlib import Path

import cv2
import numpy as np
import pytest

from daskvid.vision.surf.check import blobs

MEDIA = Path(__file__).parents[3] / "shared" / "media"


@pytest.fixture(scope="session")
def public_media():
    if not MEDIA.is_dir():
        pytest.skip("needs the public test media in ../shared/media")
    return MEDIA


@pytest.fixture(scope="session")
def poster():
    return blobs(200, 280, seed=1)


@pytest.fixture
def clutter():
    return blobs(540, 960, seed=2)


@pytest.fixture(scope="session")
def paste():
    """Return a function that draws a picture on a scene, and returns where its corners went."""

    def paste(scene, picture, centre, turn=0, zoom=1, alpha=None):
        height, width = picture.shape
        middle = np.array([width - 1, height - 1]) / 2
        move = cv2.getRotationMatrix2D(middle, turn, zoom)
        move[:, 2] += centre - middle
        alpha = np.full_like(picture, 255) if alpha is None else alpha
        size = scene.shape[::-1]
        cover = cv2.warpAffine(alpha, move, size) / 255
        moved = cv2.warpAffine(picture, move, size, borderMode=cv2.BORDER_REPLICATE)
        scene[:] = moved * cover + scene * (1 - cover)
        corners = np.array([[(0, 0), (width, 0), (width, height), (0, height)]], float)
        return cv2.transform(corners - 0.5, move)[0] + 0.5

    return paste
