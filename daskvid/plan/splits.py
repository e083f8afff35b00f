"""Cut a selection into splits: by fixed byte ranges, or balanced by work."""

import heapq
import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from daskvid.media.sidecar import Estimate, Sidecar
from daskvid.media.timeline import Numbers
from daskvid.plan.quantities import parse_size
from daskvid.plan.selection import Selection

type Seconds = NDArray[np.float64]

MAX_SPLITS = 1_000_000

# One core's time to decode, roughly. Only the proportions need to hold on other machines.
_SECONDS_PER_PIXEL = 1e-9
_SECONDS_PER_BYTE = 1e-7
_SECONDS_PER_FRAME = 3e-5
_SECONDS_PER_SPLIT = 2e-3
#: By how much a split's real time may well exceed its estimate, as a share of that.
_UNEVENNESS = 0.2
#: The most work in one split. It bounds what a lost worker or a checkpoint has to redo.
_SPLIT_SECONDS = 10
#: Each worker's last splits shrink, so that all finish together.
_TAPER = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)
_LEAST_SPLIT_SECONDS = 0.04
#: A codec's own threads stop paying at this many, and each adds this share of a core.
_MAX_THREADS, _THREAD_GAIN = 16, 0.7
#: With fewer GOPs than this for each worker, whole GOPs can't balance the load.
_LEAST_GOPS_PER_WORKER = 8
#: A plain function counts as 1 but may cost far more, and then needs equal shares of the frames.
_MOST_GUESSED_COST = 4


class Capacity(NamedTuple):
    """How many tasks can run at once: in all, and in the smallest worker."""

    total: int
    together: int


class Gop(NamedTuple):
    """A group of pictures: its frames, and the bytes from its first packet to its last."""

    frames: range
    bytes: range


class Split(NamedTuple):
    """One task's share of a video: its frames, and the GOPs that start among them."""

    source: str
    number: int
    frames: range
    bytes: range
    gops: tuple[Gop, ...]


@dataclass(frozen=True, eq=False)
class Plan:
    """A file's selected frames, and where each split starts among them.

    Attributes
    ----------
    threads
        How many threads there are for each split, where they outnumber the splits.
    """

    frames: Numbers
    durations: NDArray[np.float64]
    cuts: Numbers
    threads: int

    def __len__(self) -> int:
        return len(self.cuts) - 1

    def span(self, split: int) -> slice:
        """Return the positions in `frames` that a split owns. One past the last owns none."""
        return slice(
            int(self.cuts[min(split, len(self))]), int(self.cuts[min(split + 1, len(self))])
        )

    def bytes_read(self, sidecar: Sidecar, split: int) -> range:
        timeline, owned = sidecar.timeline, self.frames[self.span(split)]
        if not len(owned):
            return range(0)
        entry = timeline.gop_packet.item(timeline.gop_of(owned[0]))
        return _byte_range(sidecar, entry, int(timeline.packet[owned].max()) + 1)

    def describe(self, sidecar: Sidecar, split: int) -> Split:
        timeline, owned = sidecar.timeline, self.frames[self.span(split)]
        frames = range(int(owned[0]), int(owned[-1]) + 1)
        first, last = np.searchsorted(timeline.gop_frame, [frames.start, frames.stop])
        starts = [*timeline.gop_frame[first : last + 1].tolist(), len(timeline)]
        packets = [*timeline.gop_packet[first : last + 1].tolist(), len(sidecar.track.packets)]
        gops = tuple(
            Gop(range(starts[i], starts[i + 1]), _byte_range(sidecar, packets[i], packets[i + 1]))
            for i in range(last - first)
            if starts[i] < starts[i + 1]
        )
        return Split(sidecar.source.name, split, frames, self.bytes_read(sidecar, split), gops)


def _byte_range(sidecar: Sidecar, start: int, stop: int) -> range:
    """Return the bytes from the first of some packets to the last."""
    packets = sidecar.track.packets
    placed = start + np.flatnonzero(packets.pos[start:stop] >= 0)
    ends = packets.pos[placed] + packets.size[placed]
    return range(int(packets.pos[placed].min()), int(ends.max())) if len(ends) else range(0)


@dataclass(frozen=True)
class SplitRule:
    """How to cut one file. It never changes a result.

    Attributes
    ----------
    bytes
        The size of fixed byte ranges, or None to balance by work.
    workers
        How many tasks can work on this file at once.
    cost
        The work on each selected frame, as a multiple of decoding it.
    count
        The most splits that there may be.
    context
        How many selected frames before its own each split decodes too.
    together
        How many threads one task may use, where there are too few splits for the workers.
    """

    bytes: int | None = None
    workers: int = 1
    cost: float = 1.0
    count: int = MAX_SPLITS
    context: int = 0
    together: int = 1

    @classmethod
    def parse(cls, split: int | str, capacity: Capacity, cost: float, context: int = 0) -> Self:
        keyword, workers = str(split).strip().lower(), capacity.total
        if keyword == "auto":
            return cls(None, workers, cost, context=context, together=capacity.together)
        if keyword == "file":
            return cls(None, workers, cost, count=1)
        return cls(parse_size(split, "split, unless 'auto' or 'file',"), workers, cost)

    def count_for(self, size: int, selection: Selection, estimate: Estimate | None = None) -> int:
        """Return how many splits suit a file of `size` bytes that has not been indexed."""
        if self.bytes:
            count = math.ceil(size / self.bytes)
            if count > MAX_SPLITS:
                raise ValueError(f"split={self.bytes} gives over {MAX_SPLITS:,} splits: raise it")
            return count
        frames, pixels = estimate or Estimate.by_size(size)
        decoding = frames * (pixels * _SECONDS_PER_PIXEL + _SECONDS_PER_FRAME)
        decoding += size * _SECONDS_PER_BYTE
        share = selection.share(frames)
        seconds = decoding * (min(1, 15 * share) + self.cost * share)
        if self.workers == 1 and estimate is None:  # Other files fill the gaps, so no taper.
            return min(self.count, math.ceil(seconds / _SPLIT_SECONDS) or 1)
        return self._count_for_work(seconds)

    def plan(self, sidecar: Sidecar, selection: Selection) -> Plan:
        frames, durations = selection.resolve(sidecar)
        inner: Numbers = frames[:0]
        if len(frames) > 1 and self.count > 1:
            if self.bytes:
                inner = self._cut_by_bytes(sidecar, frames)
            else:  # Context before a GOP's start would cost the decoding of the whole GOP before.
                cuts = self._cut_by_work(sidecar, frames)
                inner = cuts[cuts > 0] + self.context
        inner = np.unique(inner[(inner > 0) & (inner < len(frames))])[: self.count - 1]
        cuts = np.concatenate([[0], inner, [len(frames)]])
        return Plan(frames, durations, cuts, self._threads(len(cuts) - 1))

    def _threads(self, splits: int) -> int:
        return max(1, min(self.workers // splits, self.together, _MAX_THREADS))

    def _cut_by_bytes(self, sidecar: Sidecar, frames: Numbers) -> Numbers:
        """Give each GOP to the byte range in which it starts."""
        timeline = sidecar.timeline
        starts = np.maximum.accumulate(sidecar.track.packets.pos.clip(0))[timeline.gop_packet]
        return np.flatnonzero(np.diff(starts[timeline.gop_of(frames)] // self.bytes)) + 1

    def _cut_by_work(self, sidecar: Sidecar, frames: Numbers) -> Numbers:
        gops = sidecar.timeline.gop_of(frames)
        decoding = _decode_seconds(sidecar, frames, gops)
        typical = _seconds(sidecar, sidecar.track.packets.size.mean())
        before = np.append(0, np.cumsum(decoding + self.cost * typical))
        total = before[-1]
        free = np.concatenate([[0], np.flatnonzero(np.diff(gops)) + 1, [len(frames)]])

        most = self._count_for_work(total)
        if np.diff(before[free]).max() <= total / (self.workers * _LEAST_GOPS_PER_WORKER):
            return free[nearest(before[free], total * self._shares(most))]

        # Whole GOPs can't balance the load. A split may start inside one, but must then decode its
        # start again. Try more and fewer splits, cut both ways, and take what should end first.
        decoded = np.append(0, np.cumsum(decoding))
        gop_starts = free[np.searchsorted(free, np.arange(len(before)), "right") - 1]
        repeated = decoded - decoded[gop_starts]
        choices = []
        for count in {most, *range(self.workers, most, self.workers)[: len(_TAPER)]}:
            ideal = total * self._shares(count)[:-1]
            exact, whole = nearest(before, ideal), free[nearest(before[free], ideal)]
            is_near = np.abs(before[whole] - ideal) < repeated[exact]
            choices += [whole, np.where(is_near, whole, exact), exact]
            if self.cost > _MOST_GUESSED_COST:
                # Each split's repeated start takes the place of some of its share.
                choices.append(nearest(before, ideal + _fair_shift(repeated[exact])))
        return min(choices, key=lambda cuts: self._finish_time(cuts, before, decoded, repeated))

    def _finish_time(
        self, cuts: Numbers, before: Seconds, decoded: Seconds, repeated: Seconds
    ) -> float:
        """Estimate when the last split ends, if each goes to the first worker that is free."""
        bounds = np.unique([0, *cuts, len(before) - 1])
        seconds = np.diff(before[bounds]) + repeated[bounds[:-1]]
        if self.cost < 1:  # It is known to be light, so a decoder's threads can take most of it.
            analysis = np.diff((before - decoded)[bounds])
            speed = 1 + _THREAD_GAIN * (self._threads(len(seconds)) - 1)
            seconds = np.maximum(analysis, seconds / speed)
        seconds += _SECONDS_PER_SPLIT
        free_at = [0.0] * self.workers
        for each in seconds.tolist():
            heapq.heapreplace(free_at, free_at[0] + each)
        return max(free_at) + _UNEVENNESS * seconds[-self.workers :].max()

    def _shares(self, count: int) -> NDArray[np.float64]:
        """Return the share of the work that is done by the end of each split."""
        rounds = math.ceil(count / self.workers)
        taper = _TAPER[:rounds] if self.workers > 1 else ()
        sizes = np.repeat([1] * (rounds - len(taper)) + [*taper], self.workers)[:count]
        return np.cumsum(sizes) / sizes.sum()

    def guess_bytes(self, size: int, count: int) -> list[range]:
        """Return about which bytes each split reads of a file that has not been indexed."""
        ends = self.bytes * np.arange(1, count + 1) if self.bytes else size * self._shares(count)
        return [range(*span) for span in pairwise([0, *ends.clip(0, size).astype(int).tolist()])]

    def _count_for_work(self, seconds: float) -> int:
        each = seconds / self.workers
        tapered = sum(each * size / 2 >= _LEAST_SPLIT_SECONDS for size in _TAPER)
        rounds = max(1, tapered) + max(0, math.ceil(each / _SPLIT_SECONDS - sum(_TAPER)))
        return min(self.count, rounds * self.workers)


def _fair_shift(repeated: Seconds) -> Seconds:
    """Return how far to move each cut so that all splits bear the repeated work alike."""
    extra = np.append(0, repeated)
    return np.cumsum(extra.mean() - extra)[:-1]


def _seconds(sidecar: Sidecar, size: NDArray[np.int32] | float) -> NDArray[np.float64]:
    pixels = sidecar.width * sidecar.height
    return np.multiply(size, _SECONDS_PER_BYTE) + pixels * _SECONDS_PER_PIXEL + _SECONDS_PER_FRAME


def _decode_seconds(sidecar: Sidecar, frames: Numbers, gops: Numbers) -> NDArray[np.float64]:
    """Return the time to reach each frame from the one before, or from its keyframe if nearer."""
    timeline = sidecar.timeline
    done = np.append(0, np.cumsum(_seconds(sidecar, sidecar.track.packets.size[timeline.packet])))
    starts = np.maximum(timeline.gop_frame[gops], np.append(0, frames[:-1] + 1))
    return done[frames + 1] - done[starts]


def nearest(ascending: NDArray[np.float64], values: NDArray[np.float64]) -> Numbers:
    return np.searchsorted((ascending[:-1] + ascending[1:]) / 2, values)
