"""Find faces with the YuNet network, at every size."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

#: The network finds faces of about 10 to 300 pixels. Larger ones are looked for in smaller copies.
_SHRINK = 4
_LARGEST_FACE = 200
_MAX_OVERLAP = 0.3


def check_model(path: Path) -> bytes:
    """Return the contents of a YuNet file, having tried it."""
    model = path.read_bytes()
    try:
        YuNet(model, 1).detect(np.zeros((64, 96, 3), np.uint8))
    except cv2.error:
        raise ValueError(f"{path} is not a YuNet face model that OpenCV can run") from None
    return model


class YuNet:
    """One thread's copy of the network in the ONNX file whose bytes are `model`."""

    def __init__(self, model: bytes, min_score: float) -> None:
        self._weights = np.frombuffer(model, np.uint8)
        self._networks: dict[tuple[int, int], Any] = {}
        self._min_score = min_score

    def detect(self, bgr: Any) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the boxes, cut to the picture, and their scores."""
        size, found = np.array(bgr.shape[1::-1]), [self._run(bgr)]
        while min(bgr.shape[:2]) > _LARGEST_FACE:
            bgr = cv2.resize(
                bgr, None, fx=1 / _SHRINK, fy=1 / _SHRINK, interpolation=cv2.INTER_AREA
            )
            found.append(self._run(bgr))
            found[-1][:, :4] *= np.tile(size / bgr.shape[1::-1], 2)
        faces = np.vstack(found)
        faces = faces[
            list(cv2.dnn.NMSBoxes(faces[:, :4].tolist(), faces[:, -1].tolist(), 0, _MAX_OVERLAP))
        ]
        first, last = faces[:, :2].clip(0, size), (faces[:, :2] + faces[:, 2:4]).clip(0, size)
        return np.hstack([first, last - first]).astype(np.float32), faces[:, -1]

    def _run(self, bgr: Any) -> NDArray[np.float32]:
        # A network for each size, since a change of size has it plan and allocate anew.
        if (size := bgr.shape[1::-1]) not in self._networks:
            if len(self._networks) > 8:
                self._networks.clear()
            self._networks[size] = cv2.FaceDetectorYN.create(
                "onnx", self._weights, self._weights[:0], size, self._min_score, _MAX_OVERLAP
            )
        _, faces = self._networks[size].detect(np.ascontiguousarray(bgr))
        return np.zeros((0, 15), np.float32) if faces is None else faces
