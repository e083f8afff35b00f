"""`analyze`: run analyzers over a video's frames, split by split."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.typing import Key

import daskvid
from daskvid.analyzers.crew import AnalyzerLike, Crew
from daskvid.engine.cluster import capacity, warn_client
from daskvid.engine.graph import Graph
from daskvid.engine.job import Job
from daskvid.engine.video import Video, resolve_source
from daskvid.engine.work import ReadFailure, Reading, Work, parse_errors
from daskvid.media.source import Location, Source
from daskvid.plan.quantities import Time
from daskvid.plan.selection import Every, Frames, Selection
from daskvid.plan.splits import SplitRule
from daskvid.results.assemble import assemble
from daskvid.results.dataset import to_dataset
from daskvid.results.files import Part, merge_reports, trouble
from daskvid.results.rows import Rows

if TYPE_CHECKING:
    import xarray as xr

    from daskvid.engine.checkpoint import Saved


def analyze(
    source: Location | Video | Iterable[Location],
    *analyzers: AnalyzerLike,
    every: Every = 1,
    start: Time | None = None,
    stop: Time | None = None,
    frames: Frames | None = None,
    split: int | str = "auto",
    errors: str = "mark",
    checkpoint: Location | None = None,
    stream: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Analysis:
    """Plan the analysis of a video's frames, in parallel inside the file.

    Parameters
    ----------
    source : path, URL, Video, or a glob, folder or list of files
        One file gives an `xarray.Dataset`. The others give an `xarray.DataTree`.
    *analyzers : function of a Frame, or Analyzer
        They share one decode. The default is ``Faces()``.
    every : int, str or timedelta
        Every nth frame; the frame on screen at each tick (``"1s"``, ``"2fps"``); or ``"keyframe"``.
    start, stop : float, str or timedelta, optional
        A half-open range of times, such as ``90``, ``"90s"`` or ``"1:30"``.
    frames : slice, range or list of int, optional
        Frame numbers.
    split : str
        ``"auto"`` balances by work, ``"32MB"`` cuts fixed byte ranges and ``"file"`` doesn't cut.
        It never changes the result.
    errors : {"mark", "raise"}
        Whether damage sets ``damaged`` and gives one warning, or stops the job.
    checkpoint : path or URL, optional
        A folder that keeps finished frames, so that the same call resumes.
    stream : int, optional
        Which of the file's video streams, from 0. The default is FFmpeg's best.
    storage_options : mapping, optional
        For fsspec.

    Returns
    -------
    Analysis
        A Dask collection: call its `compute`.

    Examples
    --------
    >>> def brightness(frame):
    ...     return frame.gray.mean()
    >>> analyze("talk.mp4", brightness, every="1s").compute().brightness  # doctest: +SKIP
    """
    crew = Crew(analyzers or [daskvid.Faces()])
    selection, raises = Selection.parse(every, start, stop, frames), parse_errors(errors)
    files, stream = resolve_source(source, stream, storage_options)
    # Only decoding can find the damage that a job is asked to stop at.
    reading = Reading(
        selection, stream, raises, not isinstance(files, Source), crew.uses_pixels or raises
    )
    rule = SplitRule.parse(split, capacity(), crew.cost, crew.context)
    graph = Graph("analyze", files, reading, rule, resources=crew.resources)

    saved = []
    if checkpoint is not None:
        from daskvid.engine.checkpoint import add_checkpoint

        recipe = {f"analyzer {analyzer.name!r}": analyzer for analyzer in crew.analyzers}
        saved.append(add_checkpoint(graph, checkpoint, recipe, storage_options))
    keys = graph.map(_analyze_split, graph.share("analyzers", crew), per_file=saved)

    attrs = {
        "analyzers": ", ".join(analyzer.name for analyzer in crew.analyzers),
        "daskvid_version": daskvid.__version__,
        **({} if stream is None else {"stream": int(stream)}),
        **selection.limits(),
    }
    what = files.name if isinstance(files, Source) else f"{len(files)} files"
    return Analysis(graph, keys, attrs, what, storage_options)


class Analysis(Job):
    """A planned analysis. `compute` gives a Dataset, or a DataTree for an archive."""

    def __init__(
        self,
        graph: Graph,
        keys: Sequence[Key],
        attrs: dict[str, Any],
        what: str,
        storage_options: Mapping[str, Any] | None,
    ) -> None:
        self._attrs, self._is_archive = attrs, graph.reading.is_archive
        self._what, self._storage_options = what, storage_options
        self._split_frames = graph.split_frames
        super().__init__(graph.name, graph.build(), keys, _finish, attrs, self._is_archive)

    @property
    def npartitions(self) -> int:
        """The number of splits."""
        return len(self._keys)

    def to_delayed(self) -> list[Delayed]:
        """Return a lazy Dataset for each split, for a reduction of one's own."""
        name = self._name.replace("analyze", "dataset")
        # A split with no frames takes its variables from the first, so that all look alike.
        layout = Task(f"layout-{name}", _layout, TaskRef(self._keys[0]))
        to_split_dataset = partial(_split_dataset, attrs=self._attrs)
        tasks = [
            Task((name, i), to_split_dataset, TaskRef(key), layout.ref())
            for i, key in enumerate(self._keys)
        ]
        layer = {task.key: task for task in (layout, *tasks)}
        graph = HighLevelGraph.from_collections(name, layer, dependencies=[self])
        return [Delayed(task.key, graph, layer=name) for task in tasks]

    def to_parquet(
        self,
        path: Location,
        *,
        overwrite: bool = False,
        compute: bool = True,
        storage_options: Mapping[str, Any] | None = None,
    ) -> Any:
        """Have the workers write the result as Parquet tables, which `read` opens.

        Parameters
        ----------
        path : path or URL
            A folder. It gets ``frames``, ``files``, and a table for each detector.
        overwrite : bool
            Whether to replace earlier output.
        compute : bool
            If False, return a Dask collection that writes when computed.
        storage_options : mapping, optional
            For fsspec. The default is the job's.

        Returns
        -------
        pandas.DataFrame
            The ``files`` table.
        """
        from daskvid.engine.parquet import write_parquet

        description = {"attrs": self._attrs, "is_archive": self._is_archive}
        job = write_parquet(
            *(self, self._split_frames, description, path),
            overwrite=overwrite,
            storage_options=storage_options or self._storage_options,
        )
        return job.compute() if compute else job

    def __repr__(self) -> str:
        return f"Analysis({self._what!r}, {self._attrs['analyzers']}, {self.npartitions} splits)"


def _analyze_split(work: Work, crew: Crew, saved: Saved | None = None) -> Part:
    part = Part(work.split.source, work.split.node)
    try:
        span = work.span
        part.expected = span.stop - span.start
        if saved and part.expected:
            from daskvid.engine.resume import resume

            part.rows = resume(work, crew, saved)
        elif part.expected:
            part.rows = work.analyze(crew, span)
    except ReadFailure as failure:
        part.error = str(failure)
    return part


def _finish(parts: list[Part], attrs: dict[str, Any], is_archive: bool) -> xr.Dataset | xr.DataTree:
    reports = merge_reports(part.report() for part in parts)
    if message := trouble(reports):
        warn_client(message)
    return assemble(parts, reports, attrs, is_archive)


def _layout(part: Part) -> Rows:
    return part.rows.slice(0, 0)


def _split_dataset(part: Part, layout: Rows, *, attrs: dict[str, Any]) -> xr.Dataset:
    if message := trouble([part.report()]):
        warn_client(message)
    return to_dataset(part.rows if len(part.rows) else layout, {"source": part.source, **attrs})
