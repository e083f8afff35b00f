"""`Faces`: find faces in each frame."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from daskvid.analyzers.detections import Detections
from daskvid.analyzers.protocol import Analyzer
from daskvid.analyzers.settings import checked_count, checked_number
from daskvid.media.frame import Frame
from daskvid.media.region import checked_region
from daskvid.vision.cascade.detect import detect
from daskvid.vision.cascade.model import Cascade, frontal_face_path, read_cascade
from daskvid.vision.yunet import YuNet, check_model

#: Each step below this would add hundreds of scales.
MIN_SCALE_FACTOR = 1.005
YUNET_REPOSITORY, YUNET_FILE = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"


class Faces(Analyzer):
    """Find faces, as ``face_count``, ``face_box`` and ``face_score``.

    With a cascade, the boxes are those of OpenCV's ``CascadeClassifier.detectMultiScale`` on
    `Frame.gray`, and the score is the number of windows that agree on a box. With YuNet the score
    is from 0 to 1.

    Parameters
    ----------
    model : "yunet" or path, optional
        The default is a cascade that finds frontal faces from 24 pixels up. ``"yunet"`` is a
        network that finds more, and is fetched from Hugging Face on first use. A path is to any
        OpenCV LBP cascade, or to a YuNet ``.onnx`` file.
    scale_factor : float
        For a cascade: how much larger each size of face is than the one before.
    min_neighbors : int
        For a cascade: how many further windows must agree on a face.
    min_score : float
        For YuNet: the lowest score that counts as a face.
    min_size, max_size : int or (width, height), optional
        In pixels. With a cascade, raising `min_size` saves the most time.
    region : (x, y, width, height), optional
        Where to look.
    name : str
    """

    name = "face"
    cost = 16

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        scale_factor: float = 1.1,
        min_neighbors: int = 3,
        min_score: float = 0.7,
        min_size: int | Sequence[int] | None = None,
        max_size: int | Sequence[int] | None = None,
        region: Sequence[float] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.scale_factor = checked_number(scale_factor, "scale_factor", MIN_SCALE_FACTOR, 100)
        self.min_neighbors = checked_count(min_neighbors, "min_neighbors", 0, 10**6)
        self.min_score = checked_number(min_score, "min_score", 0, 1)
        self.min_size = _checked_size(min_size, "min_size") or (0, 0)
        self.max_size = _checked_size(max_size, "max_size")
        if self.max_size and np.greater(self.min_size, self.max_size).any():
            raise ValueError(f"min_size {min_size!r} is larger than max_size {max_size!r}")
        self.region = checked_region(region)
        self.model = _read_model(model)

    def setup(self) -> None:
        if isinstance(self.model, bytes):
            self._network = YuNet(self.model, self.min_score)

    def process(self, frame: Frame) -> Detections:
        part = frame.crop(self.region)
        boxes: Any
        scores: Any
        if isinstance(self.model, bytes):
            boxes, scores = self._network.detect(part.bgr)
            sizes = boxes[:, 2:]
            fits = ((sizes >= self.min_size) & (sizes <= (self.max_size or np.inf))).all(axis=1)
            boxes, scores = boxes[fits], scores[fits]
        else:
            boxes, scores = detect(
                self.model,
                part.gray,
                scale_factor=self.scale_factor,
                min_neighbors=self.min_neighbors,
                min_size=self.min_size,
                max_size=self.max_size,
            )
        return Detections(box=np.add(boxes, (*part.origin, 0, 0)), score=scores)


def _read_model(model: str | os.PathLike[str] | None) -> Cascade | bytes:
    """Return a cascade or a network's weights. Either travels to the workers with the analyzer."""
    if not model:
        return read_cascade(frontal_face_path())
    path = _fetch_yunet() if str(model).strip().lower() == "yunet" else Path(model).expanduser()
    return check_model(path) if path.suffix.lower() == ".onnx" else read_cascade(path)


def _fetch_yunet() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        kept = try_to_load_from_cache(YUNET_REPOSITORY, YUNET_FILE)
        return Path(
            kept if isinstance(kept, str) else hf_hub_download(YUNET_REPOSITORY, YUNET_FILE)
        )
    except Exception as error:  # The client raises its HTTP library's errors too.
        raise ConnectionError(
            f"YuNet could not be fetched from Hugging Face ({YUNET_REPOSITORY}): get {YUNET_FILE} "
            f'another way, and pass Faces("{YUNET_FILE}")'
        ) from error


def _checked_size(size: int | Sequence[int] | None, name: str) -> tuple[int, int] | None:
    if size is None:
        return None
    sides = np.asarray(size)
    if sides.dtype.kind not in "iuf" or sides.shape not in ((), (2,)) or not (sides >= 0).all():
        raise ValueError(f"{name} must be pixels, as one number or (width, height), not {size!r}")
    width, height = np.broadcast_to(sides, 2).clip(max=2**30).astype(int).tolist()
    return (width, height) if width or height else None
