"""Join encoded parts and audio tracks into one file, by packet copy."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import chain
from operator import itemgetter
from typing import Any

import av
import numpy as np
from av.container import InputContainer, OutputContainer

from daskvid.media import dub as dubbing
from daskvid.media import fetch
from daskvid.media.container import open_container
from daskvid.media.dub import Dub
from daskvid.media.encode import EncodedPart, configure, to_ticks
from daskvid.media.formats import CODECS, Encoding
from daskvid.media.layout import Layout
from daskvid.media.pixels import Orientation
from daskvid.media.reader import set_side_data
from daskvid.media.sidecar import Sidecar

#: Tags that describe the source's own encoding, and those that hold for its first frame only.
_STALE_TAGS = ("encoder", "major_brand", "minor_version", "compatible_brands")
_START_TAGS = ("timecode", "creation_time")

type Timed = tuple[float, av.Packet[Any]]


def join(
    path: str,
    sidecar: Sidecar,
    encoding: Encoding,
    layout: Layout,
    parts: Sequence[EncodedPart],
    dubs: Sequence[Dub],
    *,
    keeps_metadata: bool,
    check: Callable[[], None],
) -> None:
    """Write the local file `path`. `check` is called often, and raises to stop the work."""
    muxer, source_file = encoding.container.muxer, fetch.SourceFile(sidecar.source)
    options = {"movflags": "+faststart"} if muxer in ("mp4", "mov") else {}
    numbers = np.concatenate([part.numbers for part in parts])
    frames = range(int(numbers.min()), int(numbers.max()) + 1)
    with (
        open_container(source_file, format=sidecar.track.stub.format) as source,
        av.open(path, "w", format=muxer, container_options=options) as output,
    ):
        video = _add_video(output, encoding, layout)
        sounds = [_add_audio(output, source, dub, keeps_metadata) for dub in dubs]
        if keeps_metadata:
            _copy_metadata(output, source, sidecar, frames)
        output.start_encoding()
        headers = {video.cctx.extradata or b"", *(part.header for part in parts)}
        if len(headers) > 1 or not np.array_equal(np.sort(numbers), frames):
            raise RuntimeError(
                f"The encoded parts of {sidecar.source.name} don't fit together: "
                "install the same PyAV on the client and on every worker"
            )
        edges = sidecar.timeline.edges[frames.start : frames.stop + 1]
        tracks = map(_audio_packets, sounds, dubs, strict=True)
        pictures = _video_packets(video, parts, numbers - frames.start, edges - edges[0])
        for _, packet in heapq.merge(pictures, *tracks, key=itemgetter(0)):
            check()
            output.mux_one(packet)


def _add_video(output: OutputContainer, encoding: Encoding, layout: Layout) -> Any:
    # The stream gets an encoder like the parts' own, only so that it has their parameters.
    stream: Any = output.add_stream(CODECS[encoding.codec].encoder, layout.rate)
    configure(stream.cctx, encoding, layout)
    stream.time_base = stream.cctx.time_base
    if encoding.codec == "hevc" and encoding.container.muxer != "matroska":
        stream.cctx.codec_tag = "hvc1"  # Apple's players take no other.
    if layout.orientation != Orientation():
        stream.set_display_matrix(layout.orientation.matrix())
    return stream


def _add_audio(output: OutputContainer, source: InputContainer, dub: Dub, named: bool) -> Any:
    original: Any = source.streams[dub.stream]
    if dub.encoder:
        stream: Any = output.add_stream(dub.encoder)
        dubbing.configure(stream.cctx, dub.settings)
    else:
        stream = output.add_stream_from_template(original)
        stream.cctx.initial_padding = dub.padding or stream.cctx.initial_padding
    stream.time_base, stream.disposition = Fraction(1, dub.rate), original.disposition
    kept = ("language", "title", "name") if named else ("language",)
    stream.metadata.update({k: v for k, v in original.metadata.items() if k.lower() in kept})
    return stream


def _copy_metadata(
    output: OutputContainer, source: InputContainer, sidecar: Sidecar, frames: range
) -> None:
    dropped = _STALE_TAGS + (_START_TAGS if frames.start else ())
    tags = source.metadata | sidecar.metadata
    output.metadata.update({k: v for k, v in tags.items() if k.lower() not in dropped})
    if len(frames) == len(sidecar.timeline):
        output.set_chapters(source.chapters())


def _video_packets(
    stream: Any, parts: Sequence[EncodedPart], places: Any, edges: Any
) -> Iterator[Timed]:
    """Time the packets, each of which shows the frame at its one of `places`.

    An encoder's own decode times don't run on across a seam. These are the display times in
    order, delayed by the furthest that any frame is reordered.
    """
    time_base = Fraction(stream.time_base.numerator, stream.time_base.denominator)
    ticks = to_ticks(edges, 1 / time_base)
    delay = int((np.arange(len(places)) - places).max())
    decode_times = np.append(np.arange(-delay, 0) * ticks[1], ticks)
    keyframes = {number for part in parts for number in part.keyframes}
    numbers = chain.from_iterable(part.numbers for part in parts)
    payloads = chain.from_iterable(part.packets for part in parts)
    for i, (number, payload) in enumerate(zip(numbers, payloads, strict=True)):
        pts, end = ticks[places[i] : places[i] + 2].tolist()
        packet = _packet(stream, payload, time_base, pts, decode_times.item(i), end - pts)
        packet.is_keyframe = number in keyframes
        yield decode_times.item(i) * time_base.numerator / time_base.denominator, packet


def _audio_packets(stream: Any, dub: Dub) -> Iterator[Timed]:
    time_base = Fraction(1, dub.rate)
    for payload, pts, duration in zip(dub.packets, dub.pts, dub.durations, strict=True):
        packet = _packet(stream, payload, time_base, pts, pts, duration)
        packet.is_keyframe = True
        if dub.trim and pts == dub.pts[-1]:
            set_side_data(packet, "skip_samples", dub.trim)
        yield pts / dub.rate, packet


def _packet(
    stream: Any, payload: bytes, time_base: Fraction, pts: int, dts: int, duration: int
) -> av.Packet[Any]:
    packet = av.Packet(payload)
    packet.stream, packet.time_base = stream, time_base
    packet.pts, packet.dts, packet.duration = pts, dts, duration
    return packet
