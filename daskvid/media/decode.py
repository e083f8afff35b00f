"""Decode any frames of a video, exactly as a sequential decode gives them.

Each packet is tagged with its number, and each frame comes out with its packet's tag. Frames are
numbered by matching those tags to the timeline. A start is trusted only once a keyframe has come
out clean, and otherwise decoding backs off by 1, 2, 4... GOPs.
"""

from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.frame import PictureType

from daskvid.media.census import decode_all, is_flawed
from daskvid.media.packets import CORRUPT, DISCARD, KEY
from daskvid.media.reader import Numbered, PacketReader
from daskvid.media.sidecar import Sidecar
from daskvid.media.timeline import MAX_REORDER, Numbers

#: These decoders can skip frames that nothing refers to without changing any other frame.
SKIPS_EXACTLY = ("h264", "hevc", "mpeg1video", "mpeg2video")
_MAX_PRIMED_HEADERS = 512
_MAX_H264_DELAY = 16
_RUNS_FETCHED_AHEAD = 4


class Picture(NamedTuple):
    """A decoded frame. One that was lost to damage holds the picture before it."""

    number: int
    av: av.VideoFrame
    keyframe: bool
    damaged: bool


class _Run(NamedTuple):
    """Wanted frames that are decoded without a break, from a GOP's start to the packet `stop`."""

    gop: int
    stop: int
    frames: Numbers


class _UnsafeStart(Exception):
    """A wanted frame came before any clean keyframe."""


class _Disorder(Exception):
    """Frames came out in another order than their timestamps promised."""


def decode(sidecar: Sidecar, frames: Numbers, *, threads: int = 1) -> Iterator[Picture]:
    """Yield the `frames`, whose numbers ascend, reading and decoding only what they need."""
    timeline = sidecar.timeline
    is_ordered, back, done = timeline.is_ordered, 0, 0
    with PacketReader(sidecar.track) as reader:
        while done < len(frames):
            runs = _plan_runs(sidecar, frames[done:], back, is_ordered=is_ordered)
            decoder = _Decoder(sidecar, reader, threads, is_ordered=is_ordered)
            try:
                for i, run in enumerate(runs):
                    for later in runs[i : i + _RUNS_FETCHED_AHEAD]:
                        reader.expect(int(timeline.gop_packet[later.gop]), later.stop)
                    for picture in decoder.pictures(run):
                        yield picture
                        done += 1
            except _UnsafeStart:
                back = max(1, 2 * back)
            except _Disorder:
                is_ordered = False


def keyframes(sidecar: Sidecar) -> Numbers:
    """Return the numbers of the keyframes."""
    timeline, track = sidecar.timeline, sidecar.track
    numbers = np.flatnonzero(track.packets.flags[timeline.packet] & KEY)
    if timeline.is_ordered:
        return numbers
    # A keyframe is shown after its leading frames, which only decoding can count.
    with PacketReader(track) as reader:
        decoder = _Decoder(sidecar, reader, 1, is_ordered=False)
        leading = [decoder.count_leading(key) for key in timeline.packet[numbers].tolist()]
    return np.unique(
        (numbers + np.array(leading, dtype=np.int64) * (numbers > 0)).clip(max=len(timeline) - 1)
    )


def _plan_runs(sidecar: Sidecar, frames: Numbers, back: int, *, is_ordered: bool) -> list[_Run]:
    timeline, count = sidecar.timeline, len(sidecar.track.packets)
    gops = (timeline.gop_of(frames) - back).clip(0)
    # Where the order is known, the decoder is drained right after the last wanted packet, or the
    # one after if that may be its second field. Elsewhere it is fed until the frame comes out.
    margin = int(count > len(timeline)) if is_ordered else MAX_REORDER
    stops = np.maximum.accumulate(timeline.packet[frames] + 1 + margin).clip(max=count)
    breaks = np.flatnonzero(timeline.gop_packet[gops[1:]] > stops[:-1]) + 1
    starts, ends = [0, *breaks.tolist()], [*breaks.tolist(), len(frames)]
    return [
        _Run(int(gops[start]), int(stops[end - 1]), frames[start:end])
        for start, end in zip(starts, ends, strict=True)
    ]


class _Decoder:
    """Decodes runs that lie further and further into the file."""

    def __init__(
        self, sidecar: Sidecar, reader: PacketReader, threads: int, *, is_ordered: bool
    ) -> None:
        self.sidecar, self.reader, self.is_ordered = sidecar, reader, is_ordered
        self.context = sidecar.track.stub.new_decoder(threads=threads)
        self.primed_to = 0

    def pictures(self, run: _Run) -> Iterator[Picture]:
        sidecar, timeline = self.sidecar, self.sidecar.timeline
        start = int(timeline.gop_packet[run.gop])
        outputs = _Outputs(sidecar, run, is_ordered=self.is_ordered)
        self._prime(start, outputs.delay)
        packets = self.reader.read(start, run.stop)
        if outputs.needed is not None:
            packets = self._skipping(packets, outputs.needed)
        return outputs.pictures(decode_all(self.context, packets, outputs.failed))

    def count_leading(self, key: int) -> int:
        """Return how many packets after the keyframe `key` are shown before it."""
        for count in (2, 4, 8, MAX_REORDER):
            self._prime(key, 0)
            stop = min(key + count, len(self.sidecar.track.packets))
            tags = [f.pts for f in decode_all(self.context, self.reader.read(key, stop), set())]
            if key not in tags:
                break
            if trailing := tags[tags.index(key) + 1 :]:
                return min(trailing) - key - 1
            if stop < key + count:
                return stop - key - 1
        return 0

    def _prime(self, start: int, delay: int) -> None:
        """Give the decoder the state that it would have gathered before the packet `start`."""
        track, context = self.sidecar.track, self.context
        if track.stub.codec == "h264":  # It would drop a frame on finding the delay too short.
            context.reorder_depth = max(context.reorder_depth, min(delay, _MAX_H264_DELAY))
        context.skip_frame = "DEFAULT"
        context.flush_buffers()
        renewed = (i for i, kind, _ in track.packets.side_data if kind == "new_extradata")
        since = max([self.primed_to, *(i for i in renewed if i < start)])
        headers = [data for i, data in track.packets.headers if since <= i < start]
        latest = [*dict.fromkeys(reversed(headers))][:_MAX_PRIMED_HEADERS][::-1]
        if start and not self.primed_to:
            latest = [self.sidecar.primer, *headers[:1], *latest]
        for data in filter(None, latest):
            with suppress(av.FFmpegError):  # Headers alone are "no picture".
                context.decode(av.Packet(data))
        context.flush_buffers()
        self.primed_to = start or self.primed_to

    def _skipping(self, packets: Iterator[Numbered], needed: set[int]) -> Iterator[Numbered]:
        for number, packet in packets:
            self.context.skip_frame = "DEFAULT" if number in needed else "NONREF"
            yield number, packet


class _Outputs:
    """Numbers the frames of one run, and finds those that are damaged or lost."""

    def __init__(self, sidecar: Sidecar, run: _Run, *, is_ordered: bool) -> None:
        self.sidecar, self.run, self.is_ordered = sidecar, run, is_ordered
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
        if is_ordered and is_sparse and sidecar.track.stub.codec in SKIPS_EXACTLY:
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
        if not self.is_ordered and self.start and self.start == self.warm:
            self._check_closed(frames)
        for number, packet in zip(map(int, self.numbers), map(int, self.packets), strict=True):
            frame = self._take(frames, number, packet)
            previous = frame or previous
            if number != target:
                continue
            if self.clean_from is None:
                raise _UnsafeStart
            if frame:
                damaged = bool(self.failed) and self._is_damaged(frame.pts)
                frame.pts = self.sidecar.track.packets.pts.item(frame.pts)
                damaged |= number == last and self.sidecar.is_cut_short
                yield Picture(number, frame, frame.key_frame, damaged)
            else:
                yield Picture(number, previous or self._stand_in(), False, True)
            if (target := next(wanted, -1)) < 0:
                return
        raise _UnsafeStart if self.start else AssertionError(f"Frame {target} was never fed")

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
        if self.is_ordered and frame.pts != packet:
            raise _Disorder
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
        elif self.is_ordered:
            raise _Disorder
        else:
            self.failed.add(packet)
        return True

    def _gives_several(self, packet: int) -> bool:
        return self.arrived[packet] < np.count_nonzero(self.packets == packet)

    def _note_keyframe(self, frame: Any) -> None:
        if self.sidecar.marks_keyframes:
            is_key = frame.key_frame
        else:
            is_key = self.sidecar.track.packets.flags[frame.pts] & KEY
        # A flawed intra frame is damage that starting earlier won't mend.
        if is_key and (not is_flawed(frame) or frame.pict_type == PictureType.I):
            self.clean_from = frame.pts
            if self.failed:
                self.failed.difference_update([p for p in self.failed if p < frame.pts])

    def _check_closed(self, frames: Iterator[av.VideoFrame]) -> None:
        """Refuse a start with leading frames: with no order, their places can't be told."""
        head = self.packets[:2].tolist() if self.sidecar.timeline.is_ordered is False else []
        while (
            not all(self.arrived[packet] for packet in head)
            and len(self.queue) < MAX_REORDER
            and self._pull(frames, self.first)
        ):
            pass
        if head and (not all(self.arrived[p] for p in head) or self.queue[0].pts != head[0]):
            raise _UnsafeStart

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
