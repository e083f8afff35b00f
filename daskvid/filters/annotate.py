"""`Annotate`: draw boxes on the frames."""

from collections.abc import Iterable, Iterator

from daskvid.analyzers.crew import AnalyzerLike
from daskvid.filters.boxes import Result, box_source
from daskvid.filters.chain import Filter
from daskvid.media.frame import Frame
from daskvid.results.drawing import draw_boxes


class Annotate(Filter):
    """A filter that outlines and captions every detection.

    Parameters
    ----------
    result : Dataset, DataTree or analyzer
        What `analyze` gave, perhaps edited, or a detector to run now. A sampled frame's boxes stay
        until the next sample.
    """

    def __init__(self, result: Result | AnalyzerLike) -> None:
        self.boxes = box_source(result)
        self.before, self.resources = self.boxes.context, self.boxes.resources

    def apply(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        for frame, boxes, _ in self.boxes.find(frames, complete=False):
            yield frame.showing(draw_boxes(frame.rgb, boxes) if boxes else frame.rgb)
