"""`Redact`: hide faces, or whatever a detector finds."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daskvid.analyzers.crew import AnalyzerLike
from daskvid.analyzers.settings import checked_count, checked_number
from daskvid.filters.boxes import Result, box_source
from daskvid.filters.chain import Filter
from daskvid.media.frame import Frame
from daskvid.results.drawing import Box

#: The cover is flat, so that it holds nothing of what is under it for any method to bring back.
COVER = 96
#: A missed face costs more than a covered lamp, so the default takes less certain faces.
_MIN_SCORE = 0.5
_MAX_HOLD = 120

#: Rows of left, top, right and bottom, as shares of the frame's size.
type Corners = NDArray[np.float64]


class Redact(Filter):
    """A filter that covers faces with flat grey, and blacks out damaged frames.

    The output carries none of the source's metadata. Its sound is kept unless ``audio=False``.

    Parameters
    ----------
    detector : analyzer, Dataset or DataTree, optional
        What finds the boxes, or an earlier result, perhaps edited. The default is YuNet.
    padding : float
        How far the cover reaches past each side of a box, as a share of the box's size.
    hold : int
        For how many frames before and after its own each box is covered.
    """

    conceals = True

    def __init__(
        self, detector: AnalyzerLike | Result | None = None, *, padding: float = 0.25, hold: int = 6
    ) -> None:
        self.padding = checked_number(padding, "padding", 0, 10)
        self.after = checked_count(hold, "hold", 0, _MAX_HOLD)
        if detector is None:
            from daskvid.analyzers.faces import Faces

            detector = Faces("yunet", min_score=_MIN_SCORE)
        self.boxes = box_source(detector)
        self.before, self.resources = self.after + self.boxes.context, self.boxes.resources

    def apply(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        found = self.boxes.find(frames, complete=True)
        marked = ((frame, self._corners(frame, boxes, later)) for frame, boxes, later in found)
        nothing = (None, np.zeros((0, 4)))
        padded: Iterator[Any] = chain(marked, repeat(nothing, self.after))
        waiting = deque(islice(padded, self.after))
        held = deque((corners for _, corners in waiting), maxlen=2 * self.after + 1)
        for entry in padded:
            waiting.append(entry)
            held.append(entry[1])
            frame, _ = waiting.popleft()
            yield frame.showing(_covered(frame, np.concatenate(held)))

    def _corners(self, frame: Frame, boxes: list[Box], later: list[Box]) -> Corners:
        corners, ahead = (self._padded(each) / np.tile(frame.size, 2) for each in (boxes, later))
        if len(corners) and len(ahead):
            return np.vstack([_paths(corners, ahead), _paths(ahead, corners)])
        return np.vstack([corners, ahead])

    def _padded(self, boxes: list[Box]) -> Corners:
        origins, sizes = np.hsplit(np.reshape([box[:4] for box in boxes], (-1, 4)), 2)
        centres, reach = origins + sizes / 2, np.abs(sizes) * (0.5 + self.padding)
        return np.hstack([centres - reach, centres + reach])


def _paths(boxes: Corners, others: Corners) -> Corners:
    """Stretch each box to the nearest of `others`: between samples it is somewhere on the way."""
    nearest = others[np.abs(boxes[:, None] - others).sum(axis=2).argmin(axis=1)]
    return np.hstack([np.minimum(boxes, nearest)[:, :2], np.maximum(boxes, nearest)[:, 2:]])


def _covered(frame: Frame, corners: Corners) -> Any:
    if frame.damaged:  # A detector can't be trusted on it.
        return np.zeros((*frame.size[::-1], 3), dtype=np.uint8)
    if not len(corners):
        return frame.rgb
    image = frame.rgb.copy()
    pixels = (corners.clip(0, 1) * np.tile(frame.size, 2)).round(6)
    bounds = np.hstack([np.floor(pixels[:, :2]), np.ceil(pixels[:, 2:])]).astype(int)
    for left, top, right, bottom in bounds.tolist():
        image[top:bottom, left:right] = COVER
    return image
