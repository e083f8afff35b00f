"""`Text`: read the text in each frame."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from daskvid.analyzers.detections import Detections
from daskvid.analyzers.protocol import Analyzer
from daskvid.analyzers.scaling import boxes_in_frame, reduced_size
from daskvid.analyzers.settings import checked_count, checked_share
from daskvid.extras import needs_extra
from daskvid.media.frame import Frame
from daskvid.media.pixels import Image
from daskvid.media.region import checked_region

#: Lines are found at this share of the resolution that they are read at, which is much faster.
DETECTION_SCALE = 0.75


class Text(Analyzer):
    """Read lines of text, as ``text_count``, ``text_box``, ``text_score`` and ``text_label``.

    It needs the ``ocr`` extra, whose RapidOCR comes with its models. A picture whose pixels are
    exactly those of the last one isn't read again.

    Parameters
    ----------
    min_score : float or str
        The least confidence, from 0 to 1, of a line that is kept.
    resolution : int
        A larger picture is read with its longer side shrunk to this. Raise it for small print.
    region : (x, y, width, height), optional
        Where to look. It saves the most time.
    name : str
    """

    name = "text"
    cost = 100

    def __init__(
        self,
        *,
        min_score: float | str = 0.5,
        resolution: int | str = 1280,
        region: Sequence[float] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.min_score = checked_share(min_score, "min_score")
        self.resolution = checked_count(resolution, "resolution", 64, 8192)
        self.region = checked_region(region)
        _rapidocr()  # Name a missing extra before any work.

    def setup(self) -> None:
        self._engine = _rapidocr().RapidOCR(
            params={
                "Global.text_score": self.min_score,
                "Global.use_cls": False,  # Frames are upright already.
                "Global.use_preprocess_img": False,
                "Global.log_level": "error",  # It warns of each picture with no text.
                "Det.limit_type": "max",
                "Det.limit_side_len": round(self.resolution * DETECTION_SCALE),
                # Dask supplies the parallelism.
                "EngineConfig.onnxruntime.intra_op_num_threads": 1,
                "EngineConfig.onnxruntime.inter_op_num_threads": 1,
            }
        )
        self._last_image: Image = np.empty(0, np.uint8)

    def process(self, frame: Frame) -> Detections:
        part = frame.crop(self.region)
        width, height = reduced_size(part, self.resolution)
        image = part.image(width=width, height=height, format="bgr")
        # With any tolerance, a result would depend on the frame at which its split began.
        if not np.array_equal(image, self._last_image):
            self._last_reading, self._last_image = self._read(image), image
        boxes, scores, lines = self._last_reading
        return Detections(boxes_in_frame(boxes, image, part), scores, lines)

    def _read(self, image: Image) -> tuple[Any, Sequence[float], Sequence[str]]:
        """Return the upright box, the score and the text of each line."""
        found = self._engine(image)
        if not getattr(found, "txts", None):
            return np.empty((0, 4)), (), ()
        first, last = found.boxes.min(axis=1), found.boxes.max(axis=1)
        return np.hstack([first, last - first]), found.scores, found.txts


def _rapidocr() -> Any:
    # ONNX Runtime reports its use over the network unless this is set before it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    with needs_extra("ocr", "Text"):
        import onnxruntime
        import rapidocr
    onnxruntime.disable_telemetry_events()
    return rapidocr
