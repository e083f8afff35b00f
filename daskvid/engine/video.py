"""`open`: one video, by frame, by time, or as lazy arrays."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
from dask.system import CPU_COUNT
from dask.task_spec import Task, TaskRef

from daskvid.engine.cluster import capacity, current_client
from daskvid.engine.graph import Graph, sidecar_task
from daskvid.engine.work import Reading, Work
from daskvid.errors import AudioOnlyError
from daskvid.media.frame import Frame, read_frames
from daskvid.media.listing import Member, find_files
from daskvid.media.sidecar import Sidecar, load_sidecar
from daskvid.media.source import Location, Source
from daskvid.media.timeline import TIME_SLACK
from daskvid.plan.quantities import Time, format_time, parse_time
from daskvid.plan.selection import Selection, checked_numbers, whole_numbers
from daskvid.plan.splits import Split, SplitRule
from daskvid.results.text import counted, html_card

if TYPE_CHECKING:
    import dask.bag
    import xarray as xr

#: When frames are asked for one after another, a decoder stays open for this many more.
_CURSOR_FRAMES = 4096


def open(
    source: Location, *, stream: int | None = None, storage_options: Mapping[str, Any] | None = None
) -> Video:
    """Index one file, for random access and lazy arrays.

    Parameters
    ----------
    source : path or URL
        A file with only audio opens too, for `Video.audio`.
    stream : int, optional
        Which of the file's video streams, from 0. The default is FFmpeg's best.
    storage_options : mapping, optional
        For fsspec.
    """
    video = Video(Source.find(source, storage_options), stream)
    with suppress(AudioOnlyError):
        len(video)
    return video


def resolve_source(
    source: Location | Video | Iterable[Location],
    stream: int | None,
    storage_options: Mapping[str, Any] | None,
) -> tuple[Source | list[Member], int | None]:
    """Return the files that a job's `source` stands for, and the stream to read."""
    if isinstance(source, Video):
        return source._source, source._stream if stream is None else stream
    if isinstance(source, list | tuple):
        source = [item.source if isinstance(item, Video) else item for item in source]
    return find_files(source, storage_options), stream


class Video:
    """An indexed video. ``len(video)`` counts its frames, and ``video[n]`` decodes one."""

    def __init__(self, source: Source, stream: int | None) -> None:
        self._source, self._stream = source, stream
        self._lock = threading.Lock()
        self._cursor: Iterator[Frame] = iter(())
        self._last: Frame | None = None
        self._scattered: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Video, (self._source, self._stream)

    @cached_property
    def _sidecar(self) -> Sidecar:
        return load_sidecar(self._source, self._stream)

    @property
    def source(self) -> str:
        """The absolute path, or the URL without its credentials."""
        return self._source.name

    @property
    def codec(self) -> str:
        return self._sidecar.track.stub.codec

    @property
    def width(self) -> int:
        """Of the first frame, upright."""
        return self._sidecar.width

    @property
    def height(self) -> int:
        """Of the first frame, upright."""
        return self._sidecar.height

    @property
    def duration(self) -> float:
        """Seconds from the start of the first frame to the end of the last."""
        return self._sidecar.timeline.duration

    @property
    def fps(self) -> float:
        """The average number of frames a second."""
        return len(self) / self.duration

    @property
    def timecode(self) -> str | None:
        """The first frame's SMPTE timecode, such as ``"10:00:00:00"``, if the file has one."""
        return self._sidecar.metadata.get("timecode")

    @property
    def start_time(self) -> datetime | None:
        """The file's creation time, if it has one. Most cameras set it when recording starts."""
        try:
            return datetime.fromisoformat(self._sidecar.metadata.get("creation_time", ""))
        except ValueError:
            return None

    def __len__(self) -> int:
        return len(self._sidecar.timeline)

    def __iter__(self) -> Iterator[Frame]:
        return self._read(np.arange(len(self)))

    @overload
    def __getitem__(self, frames: int) -> Frame: ...
    @overload
    def __getitem__(self, frames: slice | Iterable[int]) -> list[Frame]: ...
    def __getitem__(self, frames: Any) -> Frame | list[Frame]:
        """Decode one frame, or a list of them in the order asked for."""
        if isinstance(frames, slice):
            frames = np.arange(*frames.indices(len(self)))
        numbers = checked_numbers(whole_numbers(frames), self._sidecar)
        if isinstance(frames, Integral) or getattr(frames, "shape", None) == ():
            return self._frame(int(numbers[0]))
        decoded = {frame.number: frame for frame in self._read(np.unique(numbers))}
        return [decoded[number] for number in numbers.tolist()]

    def at(self, time: Time) -> Frame:
        """Decode the frame that is on screen at `time`, such as ``62.5`` or ``"1:02.5"``."""
        seconds = parse_time(time, "time")
        if seconds > self.duration - TIME_SLACK:
            raise IndexError(
                f"{self.source} lasts {format_time(self.duration)}, and has no frame at {time!r}"
            )
        return self._frame(int(self._sidecar.timeline.frame_at(seconds)))

    def _frame(self, number: int) -> Frame:
        timeline = self._sidecar.timeline
        with self._lock:
            last, self._last = self._last, None
            frame = last if last and last.number == number else None
            gop_start = timeline.gop_frame[timeline.gop_of(np.array(number))]
            if last and gop_start - 1 <= last.number < number:  # Reading on beats starting again.
                frame = next((frame for frame in self._cursor if frame.number == number), None)
                stop = min(number + _CURSOR_FRAMES, len(self))
            else:
                stop = number + 1
            if frame is None:
                self._cursor = self._read(np.arange(number, stop))
                frame = next(self._cursor)
            self._last = frame
            return frame

    def _read(self, numbers: Any) -> Iterator[Frame]:
        self._source.check_unchanged()
        return read_frames(self._sidecar, numbers, threads=min(CPU_COUNT + 1, 8))

    def splits(self, split: int | str = "auto") -> dask.bag.Bag:
        """Return a bag of the splits that a job would use, each with the GOPs that it owns."""
        from daskvid.engine.bag import ThreadedBag

        reading = Reading(Selection(), self._stream, raises=False, is_archive=False)
        graph = Graph("describe", self._source, reading, SplitRule.parse(split, capacity(), 1))
        keys = graph.map(_describe)
        name = f"split-{graph.token}"
        graph.add(name, (Task((name, i), list, TaskRef(key)) for i, key in enumerate(keys)))
        return ThreadedBag(graph.build(), name, len(keys))

    def to_xarray(
        self, *, width: int | None = None, height: int | None = None, format: str = "rgb"
    ) -> xr.DataArray:
        """Return the pixels as a lazy ``(frame, y, x, channel)`` array, in GOP-aligned chunks.

        Parameters
        ----------
        width, height : int, optional
            With only one of them, the other keeps the shape. The default is the first frame's size.
        format : {"rgb", "bgr", "gray"}
            ``"gray"`` has no ``channel``.
        """
        from daskvid.engine.arrays import Images

        return Images(self._sidecar, width, height, format).lazy(self._stream, capacity())

    def audio(self, track: int = 0) -> xr.DataArray:
        """Return an audio track as a lazy ``(sample, channel)`` array of float32 from -1 to 1."""
        from daskvid.engine.arrays import lazy_audio

        origin = None
        with suppress(AudioOnlyError):
            origin = self._sidecar.timeline.origin
        return lazy_audio(self._source, track, origin)

    def scatter(self) -> Self:
        """Send the sidecar to every worker now, and keep it there for as long as this object lives.

        Jobs on this file then find it in place. If every copy is lost, it is made again.
        """
        if client := current_client():
            from distributed import wait

            task = sidecar_task(self._source, self._stream)
            self._scattered = client.get({task.key: task}, task.key, sync=False)
            wait(self._scattered)
            addresses = client.nthreads()
            pins = [client.submit(id, self._scattered, workers=[a], pure=False) for a in addresses]
            wait(pins)
        return self

    def __repr__(self) -> str:
        try:
            gops = len(np.unique(self._sidecar.timeline.gop_frame))
        except AudioOnlyError:
            return f"Video({self.source!r}, audio only)"
        return (
            f"Video({self.source!r}, {self.codec} {self.width}x{self.height}, {len(self):,} frames "
            f"in {gops:,} GOPs, {format_time(self.duration)} at {self.fps:.4g} fps)"
        )

    def _facts(self) -> dict[str, object]:
        try:
            gops = len(np.unique(self._sidecar.timeline.gop_frame))
        except AudioOnlyError:
            return {"Video": "none, only audio"}
        return {
            "Video": f"{self.codec} {self.width}x{self.height}",
            "Frames": f"{len(self):,} in {counted(gops, 'GOP')}",
            "Duration": f"{format_time(self.duration)} at {self.fps:.4g} fps",
            "Audio tracks": self._sidecar.audio_tracks,
            "Timecode": self.timecode,
            "Start time": self.start_time,
        }

    def _repr_html_(self) -> str:
        return html_card(self.source, self._facts())


def _describe(work: Work) -> list[Split]:
    return [work.plan.describe(work.sidecar, work.split.number)]
