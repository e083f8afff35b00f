"""Results as workers carry them: columns with a row for each frame, and for each detection."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daskvid.analyzers.crew import RESERVED_NAMES, Crew, blame
from daskvid.analyzers.detections import Detections
from daskvid.media.frame import Frame

type Columns = dict[str, NDArray[Any]]

BASE_COLUMNS = {
    "frame": np.int64,
    "time": np.float64,
    "duration": np.float64,
    "keyframe": np.bool_,
    "damaged": np.bool_,
}
_PLAIN_SCALARS = (bool, int, float, str, np.number, np.bool_)


@dataclass
class Rows:
    """The results for some frames of one file, unpadded.

    Attributes
    ----------
    frames
        A row for each frame. A detector's ``{name}_count`` says how many of its rows each has.
    detections
        Each detector's columns, with a row for each detection.
    axes
        Names for the further axes of a variable, where its analyzer gave them.
    """

    frames: Columns = field(
        default_factory=lambda: {name: np.zeros(0, dtype) for name, dtype in BASE_COLUMNS.items()}
    )
    detections: dict[str, Columns] = field(default_factory=dict)
    axes: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.frames["frame"])

    def __sizeof__(self) -> int:
        tables = (self.frames, *self.detections.values())
        return sum(column.nbytes for table in tables for column in table.values())

    def counts(self, detector: str) -> NDArray[np.int64]:
        return self.frames[f"{detector}_count"]

    def slice(self, start: int, stop: int) -> Rows:
        piece = Rows(_cut(self.frames, start, stop), axes=self.axes)
        for detector, columns in self.detections.items():
            first, last = (int(self.counts(detector)[:end].sum()) for end in (start, stop))
            piece.detections[detector] = _cut(columns, first, last)
        return piece

    @staticmethod
    def concat(parts: Sequence[Rows]) -> Rows:
        parts = [part for part in parts if len(part)] or parts[:1] or [Rows()]
        frames = _concat([part.frames for part in parts], "")
        detections = {
            detector: _concat([part.detections[detector] for part in parts], f"{detector}_")
            for detector in parts[0].detections
        }
        return Rows(frames, detections, parts[0].axes)


def _cut(table: Columns, start: int, stop: int) -> Columns:
    return {name: values[start:stop] for name, values in table.items()}


def _concat(tables: Sequence[Columns], prefix: str) -> Columns:
    """Join tables. One with no rows may lack columns, or give them any type."""
    filled = [table for table in tables if len(next(iter(table.values())))]
    if not filled:
        return {name: values for table in tables for name, values in table.items()}
    for table in filled:
        if odd := table.keys() ^ filled[0].keys():
            raise ValueError(f"{prefix}{min(odd)} is given for some frames and not for others")
    return {name: _join([table[name] for table in filled], prefix + name) for name in filled[0]}


def _join(arrays: Sequence[NDArray[Any]], name: str) -> NDArray[Any]:
    if len({(values.shape[1:], values.dtype.kind in "OU") for values in arrays}) > 1:
        raise ValueError(f"{name} must have one shape, and be text or numbers, in every frame")
    joined = np.concatenate(arrays)
    return joined.astype(object) if joined.dtype.kind == "U" else joined


def analyze_frames(crew: Crew, frames: Iterable[Frame], *, context: int = 0) -> Rows:
    """Run `crew` on `frames`, of which the first `context` get no row."""
    base: list[tuple[Any, ...]] = []

    def noted() -> Iterator[Frame]:
        for frame in frames:
            base.append((frame.number, frame.time, frame.duration, frame.keyframe, frame.damaged))
            yield frame

    gathered = {analyzer.name: _Values(analyzer.name) for analyzer in crew.analyzers}
    for analyzer, frame, value in crew.run(noted(), context=context):
        try:
            gathered[analyzer.name].add(value)
        except (TypeError, ValueError) as error:
            blame(error, analyzer.name, [frame])
            raise

    table = np.array(base[context:], dtype=list(BASE_COLUMNS.items()))
    rows = Rows({name: table[name].copy() for name in BASE_COLUMNS})
    for analyzer in crew.analyzers:
        gathered[analyzer.name].store(rows, analyzer.axes)
    return rows


class _Values:
    """What one analyzer has returned so far."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.by_key: dict[str, list[Any]] = {}
        self.kinds: dict[str, object] = {}

    def add(self, result: Any) -> None:
        values = result if isinstance(result, Mapping) else {"": result}
        if self.by_key and values.keys() != self.by_key.keys():
            raise ValueError(
                f"The keys {list(values)} differ from earlier ones, {list(self.by_key)}"
            )
        for key, value in values.items():
            if isinstance(value, Detections):
                kind: object = "Detections"
            elif isinstance(value, _PLAIN_SCALARS):
                kind = "text" if isinstance(value, str) else "a number"
            else:
                value = _as_array(value)
                is_text = value.dtype.kind == "U"
                kind = "text" if is_text else "a number"
                kind = f"an array of shape {value.shape}" if value.ndim else kind
            if kind != self.kinds.setdefault(key, kind):
                raise ValueError(f"The result is {kind}, but was {self.kinds[key]} before")
            self.by_key.setdefault(key, []).append(value)

    def store(self, rows: Rows, axes: Mapping[str, tuple[str, ...]]) -> None:
        for key, values in self.by_key.items():
            name = f"{self.name}_{key}" if key != "" else self.name
            if self.kinds[key] == "Detections":
                columns = _concat([found.columns for found in values], f"{name}_")
                _claim(rows, name, *(f"{name}_{column}" for column in ("count", *columns)))
                rows.frames[f"{name}_count"] = np.array([len(v) for v in values], dtype=np.int64)
                rows.detections[name] = {c: _join([v], c) for c, v in columns.items()}
                rows.axes |= {f"{name}_{column}": tuple(names) for column, names in axes.items()}
            else:
                _claim(rows, name)
                rows.frames[name] = _join([_as_array(values)], name)
                rows.axes |= {name: tuple(axes[key])} if key in axes else {}


def _as_array(value: Any) -> NDArray[Any]:
    # Always a copy: a view would keep its whole frame alive.
    array = np.asarray(value).copy()
    if array.dtype.kind not in "biufU":
        raise TypeError(
            "An analyzer must return a number, text, an array of one shape, Detections or a dict "
            f"of those, not {type(value).__name__}. For no value, return float('nan')"
        )
    return array


def _claim(rows: Rows, *names: str) -> None:
    taken = {*RESERVED_NAMES, *rows.frames, *rows.detections}
    taken |= {f"{name}_{column}" for name, table in rows.detections.items() for column in table}
    for name in names:
        if name in taken:
            raise ValueError(f"Two analyzers store {name!r}: give one another name")
        if "/" in name or "\\" in name:
            raise ValueError(f"A result's key can't hold a slash, as {name!r} does")
