"""Number and time the frames of a sequential decode, from the packet index alone."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from daskvid.media.packets import MISSING, Immutable, Packets

type Numbers = NDArray[np.int64]

#: No codec shows a frame further than this from its place in decode order.
MAX_REORDER = 34
#: Times closer than this many seconds are the same, whatever floating point makes of them.
TIME_SLACK = 1e-6
#: With nothing to go by, FFmpeg guesses a frame for each tick of the clock.
_MAX_GUESSED_RATE = 1000
_DEFAULT_RATE = 25


class Trust(Enum):
    """How far an order of packets can be taken for the decoder's."""

    NONE = auto()
    #: Some muxers give B-frames the timestamps of decode order, and files get joined.
    WHERE_REORDERED = auto()
    FULL = auto()


@dataclass(frozen=True, repr=False, eq=False)
class Timeline(Immutable):
    """The frames of a video stream.

    Attributes
    ----------
    packet
        The packet that gives each frame.
    edges
        Each frame's start and then the last one's end, in seconds since the first frame.
    origin
        The first frame's timestamp in the container, in seconds.
    gop_packet, gop_frame
        For each place where decoding can start: its packet, and the first frame that it gives.
        The first is always the start of the stream.
    gop_is_ordered
        Whether `packet` is exact in each GOP. If not, it lists the GOP's packets in decode order,
        and only the decoder knows the order in which they are shown.
    """

    packet: Numbers
    edges: NDArray[np.float64]
    origin: float
    gop_packet: Numbers
    gop_frame: Numbers
    gop_is_ordered: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.packet)

    @property
    def times(self) -> NDArray[np.float64]:
        return self.edges[:-1]

    @property
    def duration(self) -> float:
        return float(self.edges[-1])

    def gop_of(self, frames: Numbers) -> Numbers:
        """Return the last GOP whose decoding gives each of `frames`."""
        return np.searchsorted(self.gop_frame, frames, side="right") - 1

    def frame_at(self, seconds: float | NDArray[np.float64]) -> Numbers:
        """Return the frame that is on screen at each time."""
        return np.searchsorted(self.times, np.add(seconds, TIME_SLACK), side="right") - 1

    def first_frame_from(self, seconds: float) -> int:
        return int(np.searchsorted(self.times, seconds - TIME_SLACK))


def _segments(packets: Packets, shown: Numbers) -> Numbers:
    """Number the stretches between jumps back in time, such as where two files were joined."""
    dts = packets.dts[shown]
    timed = np.flatnonzero(dts != MISSING)
    jumps = np.zeros(len(shown), dtype=np.int64)
    jumps[timed[1:]] = np.diff(dts[timed]) < 0
    return np.cumsum(jumps)


def order_by_pts(packets: Packets, shown: Numbers) -> Numbers | None:
    """Return the `shown` packets in display order, or None if their timestamps can't give it."""
    pts, segments = packets.pts[shown], _segments(packets, shown)
    if (pts == MISSING).any():
        return None
    order = np.lexsort((pts, segments))
    repeated = (np.diff(pts[order]) == 0) & (np.diff(segments[order]) == 0)
    if repeated.any() or np.abs(order - np.arange(len(order))).max() > 2 * MAX_REORDER:
        return None
    return shown[order]


def joins_at_open_gop(packets: Packets, shown: Numbers) -> bool:
    """Return whether a joined-on part starts with frames whose references were left behind."""
    segments, pts = _segments(packets, shown), packets.pts[shown]
    starts = np.flatnonzero(np.diff(segments)) + 1
    starts = starts[starts < len(shown) - 1]
    return bool((pts[starts + 1] < pts[starts]).any())


def make_timeline(
    packets: Packets, order: Numbers, keys: Numbers, *, trust: Trust, tick: float, rate: float
) -> Timeline:
    """Time the frames that the packets `order` give, and place the GOPs that start at `keys`."""
    keys = keys[keys > (keys[0] if len(keys) and keys[0] <= order.min() else 0)]
    # A keyframe starts after every frame of earlier packets, and after its own leading frames.
    latest = np.maximum.accumulate(order)
    frame_of = np.full(len(packets), -1)
    frame_of[order[::-1]] = np.arange(len(order))[::-1]
    first_frames = np.where(frame_of[keys] >= 0, frame_of[keys], np.searchsorted(latest, keys))
    earliest_from = np.minimum.accumulate(np.append(order, len(packets))[::-1])[::-1]
    usable = (earliest_from[first_frames] >= keys) & (first_frames < len(order))
    # A keyframe that an edit list cuts out is no start for leading frames that it leaves in.
    following = order[first_frames.clip(max=len(order) - 1)]
    usable &= (frame_of[keys] >= 0) | (packets.pts[following] >= packets.pts[keys])

    nominal = 1 / (rate if rate < _MAX_GUESSED_RATE else _DEFAULT_RATE)
    edges, origin = _time_frames(packets, np.sort(order), tick, nominal)
    gop_packet, gop_frame = np.append(0, keys[usable]), np.append(0, first_frames[usable])
    is_ordered = np.full(len(gop_frame), trust is not Trust.NONE)
    if trust is Trust.WHERE_REORDERED:
        reorders = np.append(0, np.cumsum(order[1:] < order[:-1]))
        ends = np.append(gop_frame[1:], len(order))
        is_ordered = (reorders[ends - 1] > reorders[(gop_frame - 1).clip(0)]) | (
            ends - gop_frame < 3
        )
    return Timeline(order, edges, origin, gop_packet, gop_frame, is_ordered)


def _time_frames(
    packets: Packets, shown: Numbers, tick: float, nominal: float
) -> tuple[NDArray[np.float64], float]:
    """Give the nth frame the nth timestamp, and mend those that are missing or repeated."""
    durations = packets.duration[shown] * tick
    durations[durations < nominal / 100] = nominal
    stamps = min(packets.pts[shown], packets.dts[shown], key=lambda s: (s == MISSING).sum())
    known = np.flatnonzero(stamps != MISSING)
    segments = _segments(packets, shown)[known]
    in_order = np.lexsort((stamps[known], segments))
    stamps = stamps[known][in_order]
    is_new = np.ones(len(known), dtype=bool)
    is_new[1:] = (np.diff(stamps) != 0) | (np.diff(segments) != 0)
    known, stamps, segments = known[is_new], stamps[is_new], segments[is_new]

    by_duration = np.append(0, np.cumsum(durations))
    if len(known) < 2:
        return by_duration, float(stamps[0] * tick) if len(known) else 0.0
    times = (stamps - stamps[0]) * tick + by_duration[known[0]]
    joins = np.flatnonzero(np.diff(segments))
    gaps = np.zeros(len(known))
    gaps[joins + 1] = np.diff(by_duration[known])[joins] - np.diff(times)[joins]
    times += np.cumsum(gaps)

    last_duration = durations[in_order[-1] if len(known) == len(shown) else -1]
    end = times[-1] + (len(shown) - known[-1]) * last_duration
    edges = np.interp(
        np.arange(len(shown) + 1), np.append(known, len(shown)), np.append(times, end)
    )
    edges[: known[0]] = by_duration[: known[0]]
    if not (np.diff(edges) > 0).all():  # Timestamps so wild that floats can't tell them apart.
        edges = np.arange(len(shown) + 1) * nominal
    return edges, float(stamps[0] * tick - by_duration[known[0]])
