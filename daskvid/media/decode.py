"""Decode any frames of a video, exactly as a sequential decode gives them.

Each packet is tagged with its number, and each frame comes out with its packet's tag. Frames are
numbered by matching those tags to the timeline. A start is trusted only once a keyframe has come
out clean, and otherwise decoding backs off by 1, 2, 4... GOPs.
"""

from collections.abc import Iterator
from contextlib import suppress

import av
import numpy as np

from daskvid.media.census import decode_all
from daskvid.media.outputs import Disorder, Outputs, Picture, Run, UnsafeStart
from daskvid.media.packets import CORRUPT, KEY
from daskvid.media.reader import Numbered, PacketReader
from daskvid.media.sidecar import Sidecar
from daskvid.media.timeline import MAX_REORDER, Numbers

_MAX_PRIMED_HEADERS = 512
_MAX_H264_DELAY = 16
_RUNS_FETCHED_AHEAD = 4


class _Trouble(Exception):
    """A decoder with several threads met an error, which it reports too late to place."""


def decode(sidecar: Sidecar, frames: Numbers, *, threads: int = 1) -> Iterator[Picture]:
    """Yield the `frames`, whose numbers ascend, reading and decoding only what they need."""
    timeline = sidecar.timeline
    trusts_order, back, done = True, 0, 0
    with PacketReader(sidecar.track) as reader:
        while done < len(frames):
            runs = _plan_runs(sidecar, frames[done:], back, trusts_order=trusts_order)
            decoder = _Decoder(sidecar, reader, threads)
            try:
                for i, run in enumerate(runs):
                    for later in runs[i : i + _RUNS_FETCHED_AHEAD]:
                        reader.expect(int(timeline.gop_packet[later.gop]), later.stop)
                    for picture in decoder.pictures(run):
                        yield picture
                        done += 1
            except UnsafeStart:
                back = max(1, 2 * back)
            except Disorder:
                trusts_order = False
            except _Trouble:
                threads = 1


def keyframes(sidecar: Sidecar, among: Numbers) -> Numbers:
    """Return those of the ascending frame numbers `among` that are keyframes."""
    if not len(among):
        return among
    timeline, track = sidecar.timeline, sidecar.track
    first = max(0, among.item(0) - MAX_REORDER)
    nearby = timeline.packet[first : among.item(-1) + 1]
    numbers = first + np.flatnonzero(track.packets.flags[nearby] & KEY)
    # A keyframe is shown after its leading frames, which without an order only decoding can count.
    unsure = np.flatnonzero(~timeline.gop_is_ordered[timeline.gop_of(numbers)] & (numbers > 0))
    with PacketReader(track) as reader:
        decoder = _Decoder(sidecar, reader, 1)
        for i in unsure:
            numbers[i] += decoder.count_leading(timeline.packet.item(numbers[i]))
    return np.intersect1d(among, numbers.clip(max=len(timeline) - 1))


def outline(sidecar: Sidecar, frames: Numbers) -> Iterator[Picture]:
    """Yield what the index knows of the `frames`, with no picture."""
    timeline, flags = sidecar.timeline, sidecar.track.packets.flags
    is_key = np.isin(frames, keyframes(sidecar, frames))
    is_damaged = flags[timeline.packet[frames]] & CORRUPT != 0
    is_damaged |= (frames == len(timeline) - 1) & sidecar.is_cut_short
    facts = zip(frames.tolist(), is_key.tolist(), is_damaged.tolist(), strict=True)
    return (Picture(number, None, key, damaged) for number, key, damaged in facts)


def _plan_runs(sidecar: Sidecar, frames: Numbers, back: int, *, trusts_order: bool) -> list[Run]:
    timeline, count = sidecar.timeline, len(sidecar.track.packets)
    gops = timeline.gop_of(frames)
    is_ordered = timeline.gop_is_ordered[gops] & trusts_order
    gops = (gops - back).clip(0)
    # Where the order is known, the decoder is drained right after the last wanted packet, or the
    # one after if that may be its second field. Elsewhere it is fed until the frame comes out.
    margins = np.where(is_ordered, int(count > len(timeline)), MAX_REORDER)
    stops = np.maximum.accumulate(timeline.packet[frames] + 1 + margins).clip(max=count)
    # A GOP of unknown order is a run of its own, so that its neighbours can still skip frames.
    changes = (is_ordered[1:] != is_ordered[:-1]) & (np.diff(frames) > 1)
    breaks = np.flatnonzero((timeline.gop_packet[gops[1:]] > stops[:-1]) | changes) + 1
    starts, ends = [0, *breaks.tolist()], [*breaks.tolist(), len(frames)]
    return [
        Run(int(gops[a]), int(stops[b - 1]), frames[a:b], bool(is_ordered[a:b].all()))
        for a, b in zip(starts, ends, strict=True)
    ]


class _Decoder:
    """Decodes runs that lie further and further into the file."""

    def __init__(self, sidecar: Sidecar, reader: PacketReader, threads: int) -> None:
        self.sidecar, self.reader = sidecar, reader
        self.context = sidecar.track.stub.new_decoder(threads=threads)
        self.primed_to, self.is_threaded = 0, threads > 1

    def pictures(self, run: Run) -> Iterator[Picture]:
        sidecar, timeline = self.sidecar, self.sidecar.timeline
        start = int(timeline.gop_packet[run.gop])
        outputs = Outputs(sidecar, run)
        self._prime(start, outputs.delay)
        packets = self.reader.read(start, run.stop)
        if outputs.needed is not None:
            packets = self._skipping(packets, outputs.needed)
        for picture in outputs.pictures(decode_all(self.context, packets, outputs.failed)):
            if self.is_threaded and outputs.failed:
                raise _Trouble
            yield picture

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
        self.primed_to = start

    def _skipping(self, packets: Iterator[Numbered], needed: set[int]) -> Iterator[Numbered]:
        for number, packet in packets:
            self.context.skip_frame = "DEFAULT" if number in needed else "NONREF"
            yield number, packet
