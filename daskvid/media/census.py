"""Learn which packets give which frames, decoding as few of them as that takes."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import av
import numpy as np

from daskvid.errors import VideoError
from daskvid.media.packets import DISCARD, DOUBTFUL, HIDDEN, KEY, MISSING
from daskvid.media.reader import Numbered, PacketReader, Track
from daskvid.media.stub import INTERLACED_FIELD_ORDERS
from daskvid.media.timeline import (
    MAX_REORDER,
    Numbers,
    Timeline,
    Trust,
    joins_at_open_gop,
    make_timeline,
    order_by_pts,
)

#: Codecs with a frame for each packet, whose keyframes reset all state. So are intra-only codecs.
#: Any other is counted by decoding it, and is always decoded from its start.
REGULAR_CODECS = frozenset(
    [
        "av1",
        "ffv1",
        "flv1",
        "h261",
        "h263",
        "h263p",
        "h264",
        "hevc",
        "mpeg1video",
        "mpeg2video",
        "mpeg4",
        "msmpeg4v1",
        "msmpeg4v2",
        "msmpeg4v3",
        "png",
        "qtrle",
        "rv10",
        "rv20",
        "rv30",
        "rv40",
        "svq1",
        "theora",
        "vc1",
        "vp6",
        "vp6f",
        "vp8",
        "vp9",
        "vvc",
        "wmv1",
        "wmv2",
        "wmv3",
    ]
)
#: Enough to show fields in packets of their own, and B-frames that the timestamps hide.
_PROBED_PACKETS = 4
#: From this size on, threads within a picture repay their start.
_LARGE_PIXELS = 10**6
#: How many packets may fail to decode before the first frame.
_MAX_LEAD_IN = 4096


class _Probe(NamedTuple):
    """What the first packets gave.

    Attributes
    ----------
    outputs
        The packets that gave frames, in the order that they did.
    is_damaged
        Whether any from the first keyframe on was damaged.
    """

    first: av.VideoFrame
    outputs: list[int]
    fed: int
    is_damaged: bool


def decode_all(decoder: Any, packets: Iterable[Numbered], failed: set[int]) -> Iterator[Any]:
    """Yield the frames of `packets` and then drain the decoder. Add bad packets to `failed`.

    Each frame's ``pts`` is the number of its packet. ``opaque`` can't carry that tag: a frame that
    VP9 shows again keeps an old one, and PyAV crashes if it frees one while an exception is raised.
    """
    number = 0
    for number, packet in packets:
        packet.pts = number
        try:
            yield from _tagged(decoder.decode(packet), number)
        except av.FFmpegError as error:
            failed.add(number)
            if isinstance(
                error, BlockingIOError
            ):  # An earlier error left input that it still holds.
                decoder.flush_buffers()
    with suppress(av.FFmpegError):
        yield from _tagged(decoder.decode(None), number)


def _tagged(frames: list[Any], latest: int) -> list[Any]:
    for frame in frames:
        # Audio comes out at once, with its pts moved on by any samples that were trimmed.
        if frame.pts is None or isinstance(frame, av.AudioFrame):
            frame.pts = latest
    return frames


def is_flawed(frame: av.VideoFrame) -> bool:
    return frame.is_corrupt or bool(frame.decode_error_flags)


def take_census(track: Track) -> tuple[Track, Timeline, Any]:
    """Return the track as it is to be decoded, its frames, and the first picture."""
    packets, stub = track.packets, track.stub
    codec = av.Codec(stub.decoder)
    is_regular = codec.intra_only or stub.codec in REGULAR_CODECS
    checked, (first, outputs, probed, is_damaged) = _probe_strictly(
        track, 1 if codec.intra_only else _PROBED_PACKETS
    )

    # Packets before the first frame, and its leading frames, lack their references.
    shows = ~packets.flagged(DISCARD | HIDDEN)
    absent = np.setdiff1d(np.flatnonzero(shows[:probed]), outputs)
    start = min(outputs)
    trailing = min((packet for packet in outputs if packet > start), default=probed)
    shows[absent[absent < (_first_key(track) if is_damaged else trailing)]] = False
    shown = np.flatnonzero(shows)

    if (
        not is_regular
        or not len(shown)
        or packets.flagged(DOUBTFUL).any()
        or len(set(outputs)) < len(outputs)
        or (not is_damaged and (absent > trailing).any())
        or _may_have_lone_fields(track)
        or joins_at_open_gop(packets, shown)
    ):
        order, trust = _decode_order(track), Trust.FULL
    else:
        order, trust = _infer_order(track, shown, outputs, reorders=codec.reorder)

    keys = np.flatnonzero(packets.flagged(KEY) if is_regular else [])
    tick, rate = float(stub.time_base), float(stub.ratio("framerate", 25))
    return checked, make_timeline(packets, order, keys, trust=trust, tick=tick, rate=rate), first


def _probe_strictly(track: Track, count: int) -> tuple[Track, _Probe]:
    """Have an HEVC decoder report errors, which it otherwise hides.

    Strictness drops a picture for a flaw in its metadata too, so a stream that starts with such
    flaws is left as it is.
    """
    if track.stub.codec != "hevc":
        return track, _probe(track, count)
    options = {**track.stub.options, "err_detect": "crccheck+explode"}
    strict, key = replace(track, stub=replace(track.stub, options=options)), _first_key(track)
    with suppress(VideoError):
        probe = _probe(strict, count, lead_in=0)
        if not probe.is_damaged and key == 0 and len(probe.outputs) == probe.fed:
            return strict, probe
        if key in probe.outputs:
            return strict, _probe(track, count)
    return track, _probe(track, count)


def _first_key(track: Track) -> int:
    return int(track.packets.flagged(KEY).argmax())


def _probe(track: Track, count: int, lead_in: int = _MAX_LEAD_IN) -> _Probe:
    """Decode the first packets, and up to about `lead_in` more until one gives a frame."""
    packets, key = track.packets, _first_key(track)
    later_pts = packets.pts[key + 1 : key + 1 + MAX_REORDER]
    leading = int(((later_pts < packets.pts[key]) & (later_pts != MISSING)).sum())
    if packets.pts[key] == MISSING and count > 1:
        leading = 2 * _PROBED_PACKETS
    stop = key + leading + count
    while True:
        stop, first, outputs = min(stop, len(packets)), None, []
        failed: set[int] = set()
        decoder = track.stub.new_decoder()
        if track.stub.codec == "hevc" and decoder.width * decoder.height > _LARGE_PIXELS:
            decoder.thread_type, decoder.thread_count = "SLICE", os.process_cpu_count() or 1
        with PacketReader(track) as reader:
            for frame in decode_all(decoder, reader.read(0, stop), failed):
                first = first or frame
                outputs.append(frame.pts)
                if is_flawed(frame):
                    failed.add(frame.pts)
        if first:
            return _Probe(first, outputs, stop, any(p == key or p > key + leading for p in failed))
        if stop == len(packets) or stop > key + lead_in:
            raise VideoError(
                f"{track.source.name} has no frame that can be decoded: its {track.stub.codec} "
                "stream is damaged, encrypted or too large"
            )
        stop *= 4


def _infer_order(
    track: Track, shown: Numbers, probed: list[int], *, reorders: bool
) -> tuple[Numbers, Trust]:
    if not reorders:
        return shown, Trust.FULL
    order = order_by_pts(track.packets, shown)
    if order is None:
        return shown, Trust.NONE
    place = {packet: n for n, packet in enumerate(order[: max(probed) + MAX_REORDER].tolist())}
    if any(a >= b for a, b in pairwise(place[packet] for packet in probed if packet in place)):
        return shown, Trust.NONE
    # MPEG-1 and -2 declare a delay whether or not they have B-frames.
    if not track.stub.settings["reorder_depth"] or track.stub.codec in ("mpeg1video", "mpeg2video"):
        return order, Trust.FULL
    return order, Trust.NONE if (order == shown).all() else Trust.WHERE_REORDERED


def _may_have_lone_fields(track: Track) -> bool:
    """Return whether interlaced H.264 mixes whole frames with fields, which last half as long."""
    stub, durations = track.stub, track.packets.duration
    if stub.codec != "h264" or stub.settings["field_order"] not in INTERLACED_FIELD_ORDERS:
        return False
    known = durations[durations > 0]
    return bool(len(known) and known.max() >= 1.9 * known.min())


def _decode_order(track: Track) -> Numbers:
    """Decode the whole stream, with no care for its pixels, to see what comes out."""
    threads = os.process_cpu_count() or 1
    decoder = track.stub.new_decoder(threads, {"skip_loop_filter": "all", "skip_idct": "all"})
    with PacketReader(track) as reader:
        frames = decode_all(decoder, reader.read(0, len(track.packets)), set())
        order = np.fromiter((frame.pts for frame in frames), dtype=np.int64)
    order = order[~track.packets.flagged(DISCARD)[order]]
    if not len(order):
        raise VideoError(f"{track.source.name} has no frames: its edit list cuts them all")
    return order
