"""The tasks that `transform` runs for each output: its layout, parts, sound and join."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain as concatenated
from typing import NamedTuple

import av
import numpy as np

from daskvid.engine.checkpoint import SAVE_SECONDS, Saved
from daskvid.engine.destinations import Destinations
from daskvid.engine.watch import Watch
from daskvid.engine.work import FILE_ERRORS, ReadFailure, Work
from daskvid.errors import VideoError
from daskvid.filters.chain import Chain
from daskvid.media.dub import Dub, make_dubs
from daskvid.media.encode import EncodedPart, encode_part, open_encoder
from daskvid.media.formats import Encoding
from daskvid.media.frame import Frame
from daskvid.media.layout import Layout, choose_layout
from daskvid.media.mux import join
from daskvid.media.render import deinterlaced
from daskvid.media.sidecar import Sidecar
from daskvid.media.source import name_of
from daskvid.media.spool import Scratch
from daskvid.media.storage import write_whole
from daskvid.media.timeline import Timeline


@dataclass(frozen=True)
class Order:
    """What holds for all of a job's outputs."""

    token: str
    encoding: Encoding
    destinations: Destinations
    keeps_metadata: bool

    def scratch(self, work: Work) -> Scratch:
        return self.destinations.scratch(f"{self.token}/{work.split.node}")


class Written(NamedTuple):
    """A row of the table that `transform` gives.

    Attributes
    ----------
    status
        ``"ok"``, ``"damaged"``, ``"failed"`` or ``"skipped"``.
    concealed
        The start and stop of each run of damaged frames, in seconds of the source.
    note
        What else the output lacks.
    """

    source: str
    dest: str
    status: str
    error: str = ""
    frames: int = 0
    frames_damaged: int = 0
    concealed: tuple[tuple[float, float], ...] = ()
    note: str = ""


class _Settled(NamedTuple):
    layout: Layout
    header: bytes


class _Sound(NamedTuple):
    dubs: list[Dub]
    left_out: list[str]

    def __sizeof__(self) -> int:
        return sum(dub.__sizeof__() for dub in self.dubs)


class _Parts(list[EncodedPart]):
    def __sizeof__(self) -> int:
        return sum(part.__sizeof__() for part in self)


def _chosen(work: Work) -> range:
    """Return the numbers of all the output's frames."""
    if not len(numbers := work.plan.frames):
        raise VideoError(f"No frame of {work.split.source} starts between start and stop")
    return range(numbers.item(0), numbers.item(-1) + 1)


def settle_layout(work: Work, order: Order, filters: Chain) -> _Settled | ReadFailure:
    try:
        with work.excusing(VideoError):
            (first,) = work.read(np.array(_chosen(work)[:1]), counted=range(0))
            filtered = next(filters.apply([first])).size if filters.filters else None
            layout = choose_layout(work.sidecar, order.encoding, first.av, filtered)
            try:
                return _Settled(layout, open_encoder(order.encoding, layout).extradata or b"")
            except av.FFmpegError:
                raise VideoError(
                    f"{order.encoding.codec} can't encode {first.source} at "
                    f"{layout.width}x{layout.height}: choose another size or codec"
                ) from None
    except ReadFailure as failure:
        return ReadFailure(str(failure))


def prepare_sound(work: Work, order: Order) -> _Sound | ReadFailure:
    try:
        with work.excusing(*FILE_ERRORS):
            frames, scratch = _chosen(work), order.scratch(work)
            return _Sound(
                *make_dubs(work.sidecar, frames, order.encoding, scratch, work.watch.checker())
            )
    except ReadFailure as failure:
        return ReadFailure(str(failure))


def encode_split(
    work: Work,
    order: Order,
    filters: Chain,
    settled: _Settled | ReadFailure,
    saved: Saved | None = None,
) -> _Parts | ReadFailure:
    if isinstance(settled, ReadFailure):
        return settled
    encoder = _SplitEncoder(work, order, filters, settled)
    try:
        with work.excusing(VideoError):
            if saved:
                return _Parts(encoder.resume(saved))
            span = work.span
            return _Parts([encoder.encode(span.start, span.stop)] if span.start < span.stop else [])
    except ReadFailure as failure:
        return ReadFailure(str(failure))


@dataclass(frozen=True)
class _SplitEncoder:
    work: Work
    order: Order
    filters: Chain
    settled: _Settled

    def encode(self, start: int, stop: int, until: float = math.inf) -> EncodedPart:
        """Encode the plan's frames `start` to `stop`, or those reached by the clock's `until`."""
        work, numbers = self.work, _chosen(self.work)[start:stop]
        return encode_part(
            *(self._frames(numbers, until), numbers, work.sidecar.timeline),
            *(self.order.encoding, self.settled.layout, self.order.scratch(work)),
            threads=work.plan.threads,
        )

    def _frames(self, numbers: range, until: float) -> Iterator[Frame]:
        """Yield finished frames. Their neighbours are read too, so that no seam changes one."""
        deinterlace = self.order.encoding.deinterlace
        fields = self.settled.layout.source_is_interlaced if deinterlace is None else deinterlace
        first = max(0, numbers.start - self.filters.before - fields)
        stop = min(numbers.stop + self.filters.after + fields, len(self.work.sidecar.timeline))
        frames = self.work.read(np.arange(first, stop), counted=numbers)
        if deinterlace is not False:
            frames = deinterlaced(frames, force=bool(deinterlace))
        for frame in self.filters.apply(frames):
            if frame.number in numbers:
                yield frame
                if time.monotonic() > until:
                    return

    def resume(self, saved: Saved) -> Iterator[EncodedPart]:
        """Yield the saved parts that start in this split, and encode and save the rest.

        A part can't be cut, so one that runs on into the next split is still this split's.
        """
        saved, work = saved.without_overlaps(), self.work
        position, stop = work.span.start, work.span.stop
        while position < stop:
            first, end = next(saved.covering(position), (position, None))
            if end is None:
                end = saved.next_start(position, stop)
                part = self.encode(position, end, until=time.monotonic() + SAVE_SECONDS)
            elif first < position:
                position = end
                continue
            elif loaded := self._load(saved, first, end):
                yield loaded
                position = end
                continue
            else:
                part = self.encode(position, end)
            end = position + len(part.numbers)
            write_whole(saved.fs, saved.path(work.plan, position, end), part.pack())
            yield part
            position = end

    def _load(self, saved: Saved, start: int, stop: int) -> EncodedPart | None:
        work = self.work
        try:
            data = saved.fs.cat_file(saved.path(work.plan, start, stop))
            part = EncodedPart.unpack(data, self.order.scratch(work))
        except Exception:  # A broken part is only encoded again.
            return None
        fits = sorted(part.numbers) == work.plan.frames[start:stop].tolist()
        if not fits or part.header != self.settled.header or (work.reading.raises and part.damaged):
            return None
        work.watch.report(0, stop - start)
        return part


def write_output(
    order: Order,
    watch: Watch,
    names: tuple[str, str],
    sidecar: Sidecar,
    settled: _Settled | ReadFailure,
    sound: _Sound | ReadFailure,
    splits: list[_Parts | ReadFailure],
) -> Written:
    source, path = names
    written = Written(source, name_of(order.destinations.fs, path), "ok")
    for outcome in (settled, sound, *splits):
        if isinstance(outcome, ReadFailure):
            return written._replace(status="failed", error=str(outcome))
    assert isinstance(settled, _Settled) and isinstance(sound, _Sound)
    parts: list[EncodedPart] = list(concatenated.from_iterable(splits))  # type: ignore[arg-type]
    with watch.writing() as check, order.destinations.staged(path) as draft:
        join(
            *(draft, sidecar, order.encoding, settled.layout, parts, sound.dubs),
            keeps_metadata=order.keeps_metadata,
            check=check,
        )

    damaged, notes = [number for part in parts for number in part.damaged], sound.left_out
    if rescaled := sum(len(part.rescaled) for part in parts):
        notes = [*notes, f"{rescaled} frames of {source} were scaled to the size of its first."]
    return written._replace(
        status="damaged" if damaged else "ok",
        frames=sum(len(part.numbers) for part in parts),
        frames_damaged=len(damaged),
        concealed=_spans(damaged, sidecar.timeline),
        note=" ".join(notes),
    )


def _spans(numbers: list[int], timeline: Timeline) -> tuple[tuple[float, float], ...]:
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1) if numbers else []
    return tuple((timeline.edges.item(run[0]), timeline.edges.item(run[-1] + 1)) for run in runs)
