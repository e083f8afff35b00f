"""`transform`: plan the writing of video, in parts that are encoded in parallel."""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from daskvid.engine import rewrite
from daskvid.engine.cluster import capacity, warn_client
from daskvid.engine.delivery import Delivery
from daskvid.engine.destinations import Destinations, source_fields
from daskvid.engine.graph import Graph
from daskvid.engine.rewrite import Order, Written
from daskvid.engine.video import Video, resolve_source
from daskvid.engine.work import Reading, parse_errors
from daskvid.filters.chain import Chain, FilterLike
from daskvid.media.formats import CODECS, Encoding
from daskvid.media.listing import Member
from daskvid.media.source import Location, Source, name_of
from daskvid.plan.parts import PartRule
from daskvid.plan.quantities import Time
from daskvid.plan.selection import Selection
from daskvid.results.files import FileReport, trouble

if TYPE_CHECKING:
    import pandas as pd


def transform(
    source: Location | Video | Iterable[Location],
    dest: Location,
    *filters: FilterLike,
    width: int | None = None,
    height: int | None = None,
    codec: str | None = None,
    crf: float | None = None,
    preset: str | int | None = None,
    audio: bool | str = True,
    deinterlace: bool | None = None,
    start: Time | None = None,
    stop: Time | None = None,
    intervals: pd.DataFrame | None = None,
    overwrite: bool = False,
    skip_existing: bool = False,
    split: int | str = "auto",
    errors: str = "mark",
    checkpoint: Location | None = None,
    stream: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Delivery:
    """Plan the writing of a video: a copy that plays anywhere, a filtered one, or clips.

    Parameters
    ----------
    source : path, URL, Video, or a glob, folder or list of files
    dest : path or URL
        It ends in ``.mp4``, ``.mov``, ``.mkv`` or ``.webm``. For several outputs it is a pattern
        with ``{relpath}``, ``{stem}``, ``{name}``, ``{index}`` or a column of `intervals`.
    *filters : function from a Frame to an image, Analyzer, Redact or Annotate
        Each sees the picture that the one before it gave. Scaling comes last.
    width, height : int, optional
        With only one of them, the other keeps the shape.
    codec : {"h264", "hevc", "av1", "vp9", "ffv1", "prores"}, optional
        The default is H.264, or VP9 in WebM.
    crf : float, optional
        Lower is better and larger.
    preset : str or int, optional
        From ``"ultrafast"`` to ``"veryslow"``. For ProRes it is the profile.
    audio : bool or {"copy", "aac", "opus", "flac"}
        True keeps every track, and copies those that it can.
    deinterlace : bool, optional
        The default is to deinterlace the frames that are marked as interlaced, except in FFV1.
    start, stop : time, optional
        Write the frames that start in this half-open range, and their sound.
    intervals : pandas.DataFrame, optional
        Write a clip for each row's ``start`` and ``stop``.
    overwrite, skip_existing : bool
        Whether an output that exists is replaced, or taken as finished. Otherwise it is an error.
    split, errors, checkpoint, stream, storage_options
        As for `analyze`.

    Returns
    -------
    Delivery
        A Dask collection. Its `compute` writes the files, and gives a table with a row for each.

    Examples
    --------
    >>> transform("master.mov", "access.mp4", height=720).compute()  # doctest: +SKIP
    """
    if overwrite and skip_existing:
        raise ValueError("Give overwrite or skip_existing, not both")
    chain, selection = Chain(filters), Selection.parse(start=start, stop=stop)
    destinations = Destinations(dest, overwrite, storage_options)
    files, stream = resolve_source(source, stream, storage_options)
    reading = Reading(selection, stream, parse_errors(errors), not isinstance(files, Source))
    if intervals is None:
        outputs = _whole_files(files, selection, destinations, drops_outputs=skip_existing)
    elif isinstance(files, Source) and start is None and stop is None:
        outputs = list(_clips(files, intervals, destinations))
    else:
        raise ValueError("intervals takes one video, and no start or stop")

    paths = [path for _, _, path in outputs]
    suffixes = {PurePosixPath(path).suffix.lower() for path in paths}  # It may end in {name}.
    encoding = Encoding.parse(
        name_of(destinations.fs, paths[0]) if len(suffixes) == 1 else destinations.name,
        codec=codec,
        crf=crf,
        preset=preset,
        width=width,
        height=height,
        audio=audio,
        deinterlace=deinterlace,
    )
    destinations.check_distinct(
        paths, "put {relpath} or {name} in dest" if intervals is None else "put {index} in dest"
    )
    finished = destinations.existing(paths) if skip_existing else set()
    finished -= {file.path for file, _, _ in outputs if file.fs == destinations.fs}
    destinations.check_free({*paths} - finished, [file for file, _, _ in outputs])
    skipped = {
        i: Written(file.name, name_of(destinations.fs, path), "skipped")
        for i, (file, _, path) in enumerate(outputs)
        if path in finished
    }
    pending = {
        file.node if isinstance(file, Member) else str(i): (file, selection, path)
        for i, (file, selection, path) in enumerate(outputs)
        if path not in finished
    }
    if not pending:
        name = f"transform-{uuid.uuid4().hex}"
        nothing = HighLevelGraph.from_collections(name, {name: DataNode(name, None)})
        return Delivery(name, nothing, [name], destinations, _finish, skipped)

    rule = PartRule.parse(split, threads := capacity(), cost=len(chain.filters))
    graph = Graph(
        "transform",
        files if isinstance(files, Source) else [m for m in files if m.node in pending],
        reading,
        replace(rule, gop=CODECS[encoding.codec].gop, together=threads.together),
        resources=chain.resources,
        selections={node: selection for node, (_, selection, _) in pending.items()},
    )
    saved = []
    if checkpoint is not None:
        from daskvid.engine.checkpoint import add_checkpoint

        recipe = {"filter": chain.filters, "encoding": encoding}
        saved.append(add_checkpoint(graph, checkpoint, recipe, storage_options))
    order = Order(graph.token, encoding, destinations, keeps_metadata=not chain.conceals)
    keys = _add_tasks(graph, order, chain, saved, {n: path for n, (_, _, path) in pending.items()})
    return Delivery(graph.name, graph.build(), keys, destinations, _finish, skipped)


type _Output = tuple[Source | Member, Selection, str]


def _whole_files(
    files: Source | list[Member],
    selection: Selection,
    destinations: Destinations,
    *,
    drops_outputs: bool,
) -> list[_Output]:
    each: Any = [files] if isinstance(files, Source) else files
    outputs = [(file, selection, destinations.path(source_fields(file))) for file in each]
    # A second run over a folder finds the first run's outputs, if they were put inside it.
    made = {path for file, _, path in outputs if drops_outputs and path != file.path}
    return [output for output in outputs if output[0].path not in made]


def _clips(file: Source, table: pd.DataFrame, destinations: Destinations) -> Iterator[_Output]:
    if not {"start", "stop"} <= set(getattr(table, "columns", ())):
        raise ValueError("intervals must be a table with start and stop, as dv.intervals gives")
    for index, row in enumerate(table.to_dict("records")):
        selection = Selection.parse(start=row["start"], stop=row["stop"])
        yield file, selection, destinations.path({**source_fields(file), "index": index, **row})


def _add_tasks(
    graph: Graph, order: Order, chain: Chain, saved: list[Any], paths: Mapping[str, str]
) -> list[Any]:
    """Add each output's layout, parts, sound and join. Return the joins' keys."""
    shared, filters = graph.share("order", order), graph.share("filters", chain)
    layouts = graph.map_files("layout", rewrite.settle_layout, shared, filters, uses_resources=True)
    sounds = graph.map_files("sound", rewrite.prepare_sound, shared)
    parts = defaultdict(list)
    keys = graph.map(rewrite.encode_split, shared, filters, per_file=[layouts, *saved])
    for split, key in zip(graph.splits, keys, strict=True):
        parts[split.node].append(TaskRef(key))
    sources = {split.node: split.source for split in graph.splits}
    name = f"join-{graph.token}"
    joins = (
        Task(
            *((name, i), rewrite.write_output, shared, graph.watch),
            *(DataNode(None, (sources[node], paths[node])), TaskRef(sidecar)),
            *(TaskRef(layouts[node]), TaskRef(sounds[node]), List(*parts[node])),
        )
        for i, (node, (sidecar, _)) in enumerate(graph.file_keys.items())
    )
    return graph.add(name, joins)


def _finish(results: list[Written | None], skipped: dict[int, Written]) -> pd.DataFrame:
    import pandas as pd

    fresh = iter(written := [result for result in results if result])
    rows = [skipped.get(i) or next(fresh) for i in range(len(skipped) + len(written))]
    reports = [
        FileReport(w.source, w.dest, w.status, w.error, w.frames, w.frames, w.frames_damaged)
        for w in written
    ]
    notes = [w.note for w in written if w.note][:3]
    if message := " ".join(filter(None, [trouble(reports), *notes])):
        warn_client(message)
    return pd.DataFrame(rows, columns=list(Written._fields))
