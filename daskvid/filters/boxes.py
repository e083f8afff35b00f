"""Where `Redact` and `Annotate` get a frame's boxes: from a detector, or from an earlier result."""

import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from types import MappingProxyType
from typing import Any

import numpy as np
import xarray as xr

from daskvid.analyzers.crew import AnalyzerLike, Crew
from daskvid.analyzers.detections import Detections
from daskvid.media.frame import Frame
from daskvid.results.dataset import detectors_of
from daskvid.results.drawing import Box, boxes_by_frame, one_result

type Result = xr.Dataset | xr.DataArray | xr.DataTree
type Found = tuple[Frame, list[Box], list[Box]]

#: Seconds by which a result's times may differ from the video's, as after a trip through CSV.
_TIME_SLACK = 0.002


def box_source(detector: AnalyzerLike | Result) -> Detector | EarlierResult:
    return EarlierResult(detector) if hasattr(detector, "coords") else Detector(detector)  # type: ignore[arg-type]


class Detector:
    """Finds the boxes as the frames go by."""

    def __init__(self, analyzer: AnalyzerLike) -> None:
        self.crew = Crew([analyzer])
        self.context, self.resources = self.crew.context, self.crew.resources

    def find(self, frames: Iterable[Frame], *, complete: bool) -> Iterator[Found]:
        """Yield each frame with its boxes, and with no later sample's."""
        for analyzer, frame, value in self.crew.run(frames):
            values = value.values() if isinstance(value, Mapping) else [value]
            if not (detections := [each for each in values if isinstance(each, Detections)]):
                raise TypeError(f"{analyzer.name} must return Detections, not {value!r:.80}")
            yield frame, [box for each in detections for box in _boxes(each, analyzer.name)], []


def _boxes(found: Detections, detector: str) -> Iterator[Box]:
    labels = found.columns.get("label", [""] * len(found))
    scores = found.columns.get("score", [math.nan] * len(found))
    for box, label, score in zip(found.box.tolist(), labels, scores, strict=True):
        if np.isfinite(box).all():
            yield Box._make((*box, str(label), float(score), detector))


class EarlierResult:
    """Looks the boxes up in what `analyze` gave, for one file or for an archive."""

    context = 0
    resources: Mapping[str, float] = MappingProxyType({})

    def __init__(self, result: Result) -> None:
        nodes = result.subtree if isinstance(result, xr.DataTree) else [result]
        datasets = [one_result(node) for node in nodes if "frame" in node.coords]
        self.tables = {str(ds.attrs.get("source", "")): _Table(ds) for ds in datasets}
        if not any(map(detectors_of, datasets)):
            raise ValueError("This result has no boxes, such as face_box, along a frame coordinate")

    def find(self, frames: Iterable[Frame], *, complete: bool) -> Iterator[Found]:
        """Yield each frame with its boxes. Between samples, add the next sample's.

        With `complete`, refuse a frame that the analysis never reached.
        """
        table = None
        for frame in frames:
            table = table or self._table_for(frame.source)
            yield frame, *table.at(frame, complete=complete and not frame.is_margin)

    def _table_for(self, source: str) -> _Table:
        name = PurePosixPath(source).name
        alike = [known for known in self.tables if PurePosixPath(known).name in (name, "")]
        if source not in self.tables and len(alike) != 1:
            raise ValueError(
                f"This result is of {next(iter(self.tables))}, and not of {source}: if that is "
                "the same video, say so with assign_attrs(source=...)"
            )
        return self.tables[source if source in self.tables else alike[0]]


class _Table:
    def __init__(self, ds: xr.Dataset) -> None:
        self.boxes = boxes_by_frame(ds)
        self.numbers, rows = np.unique(ds["frame"].values, return_index=True)
        self.times: Any = None
        if "time" in ds.coords and "duration" in ds.coords:
            self.times = np.atleast_1d(ds["time"].values)[rows]
            self.ends = self.times + np.atleast_1d(ds["duration"].values)[rows]
        # If all the video was analysed, a missing row is one that the user has dropped.
        self.is_partial = any(name in ds.attrs for name in ("start", "stop", "frames"))

    def at(self, frame: Frame, *, complete: bool) -> tuple[list[Box], list[Box]]:
        row = int(np.searchsorted(self.numbers, frame.number, side="right")) - 1
        is_timed = row >= 0 and self.times is not None
        if row >= 0 and self.numbers[row] == frame.number:
            if is_timed and abs(self.times[row] - frame.time) > _TIME_SLACK:
                raise ValueError(f"This result's times are not those of {frame.source}")
            return self.boxes.get(frame.number, []), []
        if is_timed and frame.time < self.ends[row] - _TIME_SLACK:
            this, *following = self.numbers[row : row + 2].tolist()
            later = self.boxes.get(following[0], []) if following else []
            return self.boxes.get(this, []), later
        if complete and self.is_partial:
            raise ValueError(
                f"Frame {frame.number} of {frame.source} was never analysed, so nothing in it "
                "would be hidden: analyse all of the span that is written"
            )
        return [], []
