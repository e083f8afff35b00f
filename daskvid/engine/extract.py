"""`extract`: write chosen frames as JPEG or PNG."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
from dask.task_spec import Task, TaskRef

from daskvid.analyzers.settings import checked_count
from daskvid.engine.cluster import capacity, warn_client
from daskvid.engine.delivery import Delivery
from daskvid.engine.destinations import Destinations, source_fields
from daskvid.engine.graph import Graph
from daskvid.engine.video import Video, resolve_source
from daskvid.engine.watch import Watch
from daskvid.engine.work import ReadFailure, Reading, Work, parse_errors
from daskvid.media.frame import fit_size
from daskvid.media.listing import Member
from daskvid.media.source import Location, Source, locate, name_of
from daskvid.media.spool import Spool
from daskvid.plan.quantities import Time
from daskvid.plan.selection import Every, Frames, Selection, checked_numbers, whole_numbers
from daskvid.plan.splits import SplitRule
from daskvid.results.files import FileReport, merge_reports, trouble

if TYPE_CHECKING:
    import pandas as pd

#: Encoding a still, as a multiple of decoding it.
_COSTS = {".jpg": 2, ".jpeg": 2, ".png": 15}


def extract(
    source: Location | Video | Iterable[Location] | pd.DataFrame,
    dest: Location,
    *,
    frames: Frames | None = None,
    every: Every = 1,
    start: Time | None = None,
    stop: Time | None = None,
    width: int | None = None,
    height: int | None = None,
    quality: int = 95,
    overwrite: bool = False,
    errors: str = "mark",
    stream: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Delivery:
    """Plan the writing of frames as pictures.

    Parameters
    ----------
    source : path, URL, Video, a glob, folder or list of files, or a table
        A table has a ``source`` and a ``frame`` in each row.
    dest : path or URL
        A pattern that ends in ``.jpg`` or ``.png``. It can use ``{frame}``, ``{time}``,
        ``{relpath}``, ``{stem}``, ``{name}`` and a table's columns, with formats: ``{frame:06}``.
    frames, every, start, stop
        As for `analyze`.
    width, height : int, optional
        With only one of them, the other keeps the shape.
    quality : int
        For JPEG, from 1 to 100.
    overwrite : bool
        Whether to replace pictures that exist.
    errors, stream, storage_options
        As for `analyze`.

    Returns
    -------
    Delivery
        A Dask collection. Its `compute` writes the files, and gives a table with a row for each.

    Examples
    --------
    >>> extract("talk.mp4", "stills/{frame}.jpg", frames=[10, 250]).compute()  # doctest: +SKIP
    """
    destinations = Destinations(dest, overwrite, storage_options)
    if (suffix := PurePosixPath(destinations.name).suffix.lower()) not in _COSTS:
        raise ValueError(f"{destinations.name} must end in .jpg or .png")
    fit_size((1, 1), width, height)
    selection = Selection.parse(every, start, stop, frames)
    rows = None
    if hasattr(source, "columns"):
        if (frames, every, start, stop) != (None, 1, None, None):
            raise ValueError("A table lists its own frames: give no frames, every, start or stop")
        rows = _rows_by_source(source, storage_options)
        source = list(dict.fromkeys(source["source"]))  # type: ignore[index]
    files, stream = resolve_source(source, stream, storage_options)
    each: list[Any] = [files] if isinstance(files, Source) else files
    nodes = {file.node if isinstance(file, Member) else "": file for file in each}
    selections = {
        node: Selection(frames=whole_numbers([row["frame"] for row in rows[file.name]]))
        if rows
        else selection
        for node, file in nodes.items()
    }

    fields = {node: source_fields(file) for node, file in nodes.items()}
    tables = {node: rows[file.name] for node, file in nodes.items()} if rows else {}
    order = _Order(
        destinations,
        each,
        fields,
        tables,
        suffix,
        width,
        height,
        checked_count(quality, "quality", 1, 100),
    )
    firsts = [
        path
        for node in nodes
        for path in {
            order.path(node, row["frame"], 0.0, row) for row in tables.get(node, [{"frame": 0}])
        }
    ]
    destinations.check_distinct(firsts, "put {relpath} or {name} in dest")

    reading = Reading(selection, stream, parse_errors(errors), not isinstance(files, Source))
    rule = SplitRule.parse("auto", capacity(), _COSTS[suffix])
    graph = Graph("extract", files, reading, rule, selections=selections)
    shared = graph.share("order", order)
    keys = graph.map(
        _encode_stills, shared, per_file=[graph.map_files("names", _name_stills, shared)]
    )
    name, target = f"write-{graph.token}", graph.share("destinations", destinations)
    writes = (
        Task((name, i), _write_stills, target, graph.watch, TaskRef(key))
        for i, key in enumerate(keys)
    )
    keys = graph.add(name, writes)
    return Delivery(graph.name, graph.build(), keys, destinations, _finish)


def _rows_by_source(table: Any, storage_options: Mapping[str, Any] | None) -> dict[str, list[Any]]:
    if not {"source", "frame"} <= set(table.columns) or not len(table):
        raise ValueError("A table of stills needs the columns source and frame, and a row")
    names = {text: name_of(*locate(text, storage_options)) for text in set(table["source"])}
    rows = defaultdict(list)
    for row, frame in zip(table.to_dict("records"), whole_numbers(table["frame"]), strict=True):
        rows[names[row["source"]]].append(row | {"frame": int(frame)})
    return rows


@dataclass(frozen=True, repr=False)
class _Order:
    """What to write. `fields` and `tables` are by node."""

    destinations: Destinations
    sources: list[Source | Member]
    fields: dict[str, dict[str, Any]]
    tables: dict[str, list[dict[str, Any]]]
    suffix: str
    width: int | None
    height: int | None
    quality: int

    def path(self, node: str, frame: int, time: float, row: Mapping[str, Any]) -> str:
        return self.destinations.path({**self.fields[node], "time": time, **row, "frame": frame})


class _Still(NamedTuple):
    source: str
    frame: int
    time: float
    damaged: bool
    dest: str


class _Stills(NamedTuple):
    """One split's pictures, each with its frame's facts and the paths that it goes to."""

    pictures: Spool
    frames: list[tuple[tuple[str, int, float, bool], list[str]]]
    report: FileReport

    def __sizeof__(self) -> int:
        return self.pictures.__sizeof__()


def _name_stills(work: Work, order: _Order) -> dict[int, list[str]]:
    """Return the paths for each of a file's frames, having checked that all are free."""
    try:
        sidecar, node = work.sidecar, work.split.node
    except ReadFailure:
        return {}
    rows = order.tables.get(node) or [{"frame": number} for number in work.plan.frames.tolist()]
    numbers = checked_numbers([row["frame"] for row in rows], sidecar).tolist()
    paths: defaultdict[int, dict[str, None]] = defaultdict(dict)
    for number, row in zip(numbers, rows, strict=True):
        paths[number][order.path(node, number, sidecar.timeline.edges.item(number), row)] = None
    every_path = [path for own in paths.values() for path in own]
    order.destinations.check_distinct(every_path, "put {frame} in dest")
    order.destinations.check_free(every_path, order.sources)
    return {number: list(own) for number, own in paths.items()}


def _encode_stills(work: Work, order: _Order, paths: dict[int, list[str]]) -> _Stills:
    source, node, number = work.split
    pictures = Spool(order.destinations.scratch(f"{work.watch.job}/{node}/{number}"))
    frames, error = [], ""
    options = [] if order.suffix == ".png" else [cv2.IMWRITE_JPEG_QUALITY, order.quality]
    try:
        for frame in work.frames(work.span):
            image = frame.image(width=order.width, height=order.height, format="bgr")
            pictures.append(cv2.imencode(order.suffix, image, options)[1].data)
            frames.append(((source, frame.number, frame.time, frame.damaged), paths[frame.number]))
    except ReadFailure as failure:
        error = str(failure)
    counts = (len(frames), len(frames), sum(facts[-1] for facts, _ in frames))
    return _Stills(pictures, frames, FileReport(source, node, "", error, *counts))


def _write_stills(
    destinations: Destinations, watch: Watch, stills: _Stills
) -> tuple[list[_Still], FileReport]:
    written = []
    with watch.writing() as check:
        for picture, (facts, paths) in zip(stills.pictures, stills.frames, strict=True):
            for path in paths:
                check()
                with destinations.staged(path) as draft:
                    Path(draft).write_bytes(picture)
                written.append(_Still(*facts, name_of(destinations.fs, path)))
    return written, stills.report


def _finish(results: list[tuple[list[_Still], FileReport]]) -> pd.DataFrame:
    import pandas as pd

    reports = merge_reports(report for _, report in results)
    if message := trouble(reports):
        warn_client(message)
    rows = [still for stills, _ in results for still in stills]
    table = pd.DataFrame(rows, columns=list(_Still._fields))
    table.attrs["failed"] = {report.source: report.error for report in reports if report.error}
    return table
