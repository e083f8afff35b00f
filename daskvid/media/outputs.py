"""Match the frames that come out of a decoder to the timeline."""

from collections import Counter, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.frame import PictureType

from daskvid.media.census import is_flawed
from daskvid.media.packets import CORRUPT, DISCARD, KEY
from daskvid.media.sidecar import Sidecar
from daskvid.media.timeline import MAX_REORDER, Numbers

#: These decoders can skip frames that nothing refers to without changing any other frame.
SKIPS_EXACTLY = ("h264", "hevc", "mpeg1video", "mpeg2video")


class Picture(NamedTuple):
    """A decoded frame. One that was lost to damage holds the picture before it."""

    number: int
    av: Any
    keyframe: bool
    damaged: bool


class Run(NamedTuple):
    """Wanted frames that are decoded without a break, from a GOP's start to the packet `stop`."""

    gop: int
    stop: int
    frames: Numbers
    is_ordered: bool


class UnsafeStart(Exception):
    """A wanted frame came before any clean keyframe."""


class Disorder(Exception):
    """Frames came out in another order than their timestamps promised."""


class Outputs:
    """Numbers the frames of one run, and finds those that are damaged or lost."""

    def __init__(self, sidecar: Sidecar, run: Run) -> None:
        self.sidecar, self.run = sidecar, run
        timeline, index = sidecar.timeline, sidecar.track.packets
        self.start = start = int(timeline.gop_packet[run.gop])
        self.first = first = int(timeline.gop_frame[run.gop])
        #: Trouble before this packet is only the decoder warming up.
        self.warm = int(timeline.gop_packet[timeline.gop_of(run.frames[0])])

        # The frames from the first on whose packets are fed, and those packets.
        nearby = timeline.packet[first : int(run.frames[-1]) + 1 + 4 * MAX_REORDER]
        fed = np.flatnonzero((nearby >= start) & (nearby < run.stop))
        self.numbers, self.packets = first + fed, nearby[fed]
        rank = np.argsort(np.argsort(self.packets, kind="stable"))
        self.delay = int((rank - np.arange(len(rank))).max())
        #: The last frame that each packet gives, or -1.
        self.number_of = np.full(run.stop - start, -1)
        self.number_of[self.packets - start] = self.numbers
        #: The last frame to be shown of those decoded up to each packet: its references' verdicts
        #: are in once that has come out.
        self.horizon = np.maximum.accumulate(self.number_of)

        flags = index.flags[start : run.stop]
        self.failed: set[int] = set((np.flatnonzero(flags & CORRUPT) + start).tolist())
        self.needed: set[int] | None = None
        is_sparse = len(run.frames) < len(fed) - MAX_REORDER or len(run.frames) < 0.8 * len(fed)
        if run.is_ordered and is_sparse and sidecar.track.stub.codec in SKIPS_EXACTLY:
            must = (flags & KEY != 0) | (self.number_of < 0)
            self.needed = {*timeline.packet[run.frames].tolist(), *(np.flatnonzero(must) + start)}

        self.queue: deque[av.VideoFrame] = deque()
        self.arrived: Counter[int] = Counter()
        self.newest = -1
        #: The packet of the last clean keyframe, once decoding is known to be exact.
        self.clean_from = 0 if start == 0 else None

    def pictures(self, frames: Iterator[av.VideoFrame]) -> Iterator[Picture]:
        wanted = map(int, self.run.frames)
        target, previous = next(wanted), None
        last = len(self.sidecar.timeline) - 1
        if not self.run.is_ordered and self.start and self.start == self.warm:
            self._check_closed(frames)
        for number, packet in zip(map(int, self.numbers), map(int, self.packets), strict=True):
            frame = self._take(frames, number, packet)
            previous = frame or previous
            if number != target:
                continue
            if self.clean_from is None:
                raise UnsafeStart
            if frame:
                damaged = bool(self.failed) and self._is_damaged(frame.pts)
                is_key = self._is_key(frame)
                frame.pts = self.sidecar.track.packets.pts.item(frame.pts)
                damaged |= number == last and self.sidecar.is_cut_short
                yield Picture(number, frame, is_key, damaged)
            else:
                yield Picture(number, previous or self._stand_in(), False, True)
            if (target := next(wanted, -1)) < 0:
                return
        raise UnsafeStart if self.start else AssertionError(f"Frame {target} was never fed")

    def _take(self, frames: Iterator[av.VideoFrame], number: int, packet: int) -> Any:
        """Return the frame `number`, or None if its packet was skipped or gave nothing."""
        is_optional = self.needed is not None and packet not in self.needed
        horizon = self.horizon.item(packet - self.start)
        while (
            (self.newest < horizon or not (is_optional or self.arrived[packet]))
            and len(self.queue) < MAX_REORDER
            and self._pull(frames, number)
        ):
            pass
        if not self.arrived[packet]:
            if not is_optional:
                self.failed.add(packet)
            return None
        self.arrived[packet] -= 1
        if not self.arrived[packet]:
            del self.arrived[packet]
        frame = self.queue.popleft()
        if self.run.is_ordered and frame.pts != packet:
            raise Disorder
        self._note_keyframe(frame)
        return frame

    def _pull(self, frames: Iterator[av.VideoFrame], number: int) -> bool:
        """Queue the decoder's next frame if it has a place from `number` on."""
        if (frame := next(frames, None)) is None:
            return False
        packet: Any = frame.pts
        if is_flawed(frame):
            self.failed.add(packet)
        place = self.number_of.item(packet - self.start)
        if place >= number and (not self.arrived[packet] or self._gives_several(packet)):
            self.queue.append(frame)
            self.arrived[packet] += 1
            self.newest = max(self.newest, place)
        elif place < 0:
            if not self.queue:
                self._note_keyframe(frame)
        elif self.run.is_ordered:
            raise Disorder
        else:
            self.failed.add(packet)
        return True

    def _gives_several(self, packet: int) -> bool:
        return self.arrived[packet] < int(np.count_nonzero(self.packets == packet))

    def _is_key(self, frame: Any) -> bool:
        if self.sidecar.marks_keyframes:
            return frame.key_frame
        return bool(self.sidecar.track.packets.flags[frame.pts] & KEY)

    def _note_keyframe(self, frame: Any) -> None:
        # A flawed intra frame is damage that starting earlier won't mend.
        if self._is_key(frame) and (not is_flawed(frame) or frame.pict_type == PictureType.I):
            self.clean_from = frame.pts
            if self.failed:
                self.failed.difference_update([p for p in self.failed if p < frame.pts])

    def _check_closed(self, frames: Iterator[av.VideoFrame]) -> None:
        """Refuse a start with leading frames: with no order, their places can't be told."""
        head = self.packets[:2].tolist()
        while (
            not all(self.arrived[packet] for packet in head)
            and len(self.queue) < MAX_REORDER
            and self._pull(frames, self.first)
        ):
            pass
        if not all(self.arrived[p] for p in head) or self.queue[0].pts != head[0]:
            raise UnsafeStart

    def _is_damaged(self, packet: int) -> bool:
        """Return whether anything failed between the last clean keyframe and `packet`."""
        flags = self.sidecar.track.packets.flags
        return any(
            self.warm <= failed <= packet
            # Leading frames of the first keyframe fail for want of references, not from damage.
            and (self.number_of[failed - self.start] >= 0 or flags[failed] & (DISCARD | CORRUPT))
            for failed in self.failed
        )

    def _stand_in(self) -> av.VideoFrame:
        if self.queue:
            return self.queue[0]
        size = self.sidecar.orientation.turn_size(self.sidecar.width, self.sidecar.height)
        return av.VideoFrame.solid(*size)
