"""`Faces`: find faces in each frame."""

import os
from collections.abc import Sequence
from numbers import Integral, Real
from pathlib import Path

import numpy as np

from daskvid.analyzers.detections import Detections
from daskvid.analyzers.protocol import Analyzer
from daskvid.media.frame import Frame
from daskvid.media.region import checked_region
from daskvid.vision.cascade.detect import detect
from daskvid.vision.cascade.model import frontal_face_path, read_cascade

#: Each step below this would add hundreds of scales.
MIN_SCALE_FACTOR = 1.005


class Faces(Analyzer):
    """Find faces, as ``face_count``, ``face_box`` and ``face_score``.

    The boxes are those of OpenCV's ``CascadeClassifier.detectMultiScale`` on `Frame.gray`. The
    score is the number of windows that agree on a box.

    Parameters
    ----------
    model : path, optional
        Any OpenCV LBP cascade file. The default finds frontal faces from 24 pixels up.
    scale_factor : float
        How much larger each size of face is than the one before.
    min_neighbors : int
        How many further windows must agree on a face.
    min_size, max_size : int or (width, height), optional
        In pixels. Raising `min_size` saves the most time.
    region : (x, y, width, height), optional
        Where to look.
    name : str
    """

    name = "face"
    cost = 8

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        scale_factor: float = 1.1,
        min_neighbors: int = 3,
        min_size: int | Sequence[int] | None = None,
        max_size: int | Sequence[int] | None = None,
        region: Sequence[float] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        if not (isinstance(scale_factor, Real) and MIN_SCALE_FACTOR <= scale_factor <= 100):
            raise ValueError(
                f"scale_factor must be from {MIN_SCALE_FACTOR} to 100, not {scale_factor!r}"
            )
        if not (isinstance(min_neighbors, Integral) and min_neighbors >= 0):
            raise ValueError(f"min_neighbors must be a whole number from 0, not {min_neighbors!r}")
        self.scale_factor, self.min_neighbors = float(scale_factor), int(min_neighbors)
        self.min_size = _checked_size(min_size, "min_size") or (0, 0)
        self.max_size = _checked_size(max_size, "max_size")
        if self.max_size and np.greater(self.min_size, self.max_size).any():
            raise ValueError(f"min_size {min_size!r} is larger than max_size {max_size!r}")
        self.region = checked_region(region)
        self.cascade = read_cascade(Path(model).expanduser() if model else frontal_face_path())

    def process(self, frame: Frame) -> Detections:
        part = frame.crop(self.region)
        boxes, votes = detect(
            self.cascade,
            part.gray,
            scale_factor=self.scale_factor,
            min_neighbors=self.min_neighbors,
            min_size=self.min_size,
            max_size=self.max_size,
        )
        return Detections(box=np.add(boxes, (*part.origin, 0, 0)), score=votes)


def _checked_size(size: int | Sequence[int] | None, name: str) -> tuple[int, int] | None:
    if size is None:
        return None
    sides = np.asarray(size)
    if sides.dtype.kind not in "iuf" or sides.shape not in ((), (2,)) or not (sides >= 0).all():
        raise ValueError(f"{name} must be pixels, as one number or (width, height), not {size!r}")
    width, height = np.broadcast_to(sides, 2).clip(max=2**30).astype(int).tolist()
    return (width, height) if width or height else None
