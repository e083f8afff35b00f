"""Prepare an output's audio tracks: copied where that is exact and allowed, or else encoded."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.codec.context import Flags

from daskvid.errors import VideoError
from daskvid.media.audio import AudioIndex, Soundtrack
from daskvid.media.census import decode_all
from daskvid.media.formats import Encoding
from daskvid.media.packets import CORRUPT, MISSING
from daskvid.media.reader import Numbered, PacketReader
from daskvid.media.sidecar import Sidecar
from daskvid.media.spool import Scratch, Spool

_BITS_PER_CHANNEL = {"aac": 80_000, "libopus": 64_000}
_PLAIN_LAYOUTS = ("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1")
#: A timestamp this many seconds from where the samples put it was only rounded.
_ROUNDING = 0.002
#: A decoder needs at most this many seconds of the silent packets that precede the sound.
_PRE_ROLL = 0.1


@dataclass
class Dub:
    """One audio track of an output. Times are in samples from the first picture.

    Attributes
    ----------
    stream
        The track's position among the source's streams.
    encoder, settings
        How it was encoded. A copy has no encoder.
    padding
        The samples to skip at the start of a copy.
    trim
        FFmpeg's note on how many samples to drop from the last packet, if any.
    """

    stream: int
    rate: int
    packets: Spool
    encoder: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    pts: list[int] = field(default_factory=list)
    durations: list[int] = field(default_factory=list)
    padding: int = 0
    trim: bytes = b""

    def __sizeof__(self) -> int:
        return self.packets.__sizeof__()


def make_dubs(
    sidecar: Sidecar, frames: range, encoding: Encoding, scratch: Scratch, check: Callable[[], None]
) -> tuple[list[Dub], list[str]]:
    """Return the tracks that go with `frames`, and why any other is left out.

    `check` is called often, and raises to stop the work.
    """
    timeline, dubs, left_out = sidecar.timeline, [], []
    start, stop = timeline.origin + timeline.edges[[frames.start, frames.stop]]
    is_whole = len(frames) == len(timeline)
    with Soundtrack(sidecar.source) as sound:
        for track in range(0 if encoding.audio == "none" else sidecar.audio_tracks):
            try:
                index = sound.index(track)
            except VideoError as error:
                sidecar.source.check_unchanged()
                left_out.append(f"Audio track {track} is left out: {error}.")
                continue
            codec, dub = index.track.stub.codec, None
            is_wanted = encoding.audio in ("auto", "copy", codec)
            if is_whole and is_wanted and codec in encoding.container.audio:
                dub = _copy(index, start, scratch, check)
            if dub is None and encoding.audio == "copy":
                raise VideoError(
                    f"The {codec} audio of {sidecar.source.name} can't be copied: it is cut, "
                    "damaged or foreign to this container, so leave audio at its default"
                )
            if dub is None:
                remaining = (len(index) - index.anchor_samples[-1]) / index.rate
                end = index.anchor_times[-1] + remaining if is_whole else stop
                chunks = _chunks(sound, track, start, end, check)
                dub = _encode(index, chunks, _choose_encoder(codec, encoding), scratch)
            dubs += [dub] if dub.pts else []
    return dubs, left_out


def _copy(
    index: AudioIndex, start: float, scratch: Scratch, check: Callable[[], None]
) -> Dub | None:
    """Return the track's own packets, unless they are damaged or their times are in disorder."""
    track, rate, samples = index.track, index.rate, np.diff(index.edges)
    sounding = np.flatnonzero(samples)
    if (track.packets.pts == MISSING).any() or not len(sounding):
        return None
    times = track.packets.pts * float(track.stub.time_base) - start
    first = min(np.searchsorted(times, index.anchor_times[0] - start - _PRE_ROLL), sounding[0])
    kept = slice(int(first), int(sounding[-1]) + 1)
    has_holes = len(sounding) < kept.stop - sounding[0]
    if has_holes or (np.diff(times[kept]) <= 0).any() or track.packets.flagged(CORRUPT).any():
        return None

    dub = Dub(track.stub.stream, rate, Spool(scratch), durations=samples[kept].tolist())

    def copied(packets: Iterator[Numbered]) -> Iterator[Numbered]:
        for number, packet in packets:
            check()
            dub.packets.append(packet)
            dub.trim = _end_trim(packet)
            yield number, packet

    failed: set[int] = set()
    with PacketReader(track) as reader:
        packets = copied(reader.read(kept.start, kept.stop))
        decoded = decode_all(track.stub.new_decoder(), packets, failed)
        kinds = {(frame.sample_rate, frame.layout.nb_channels) for frame in decoded}
    if failed or len(kinds) != 1:
        return None

    # Follow the sample count, where the timestamps differ from it only by rounding.
    stamps = np.rint(times[kept] * rate).astype(np.int64).tolist()
    dub.pts.append(stamps[0])
    for i, stamp in enumerate(stamps[1:]):
        expected = dub.pts[i] + dub.durations[i]
        is_near = abs(stamp - expected) <= _ROUNDING * rate and dub.durations[i]
        dub.pts.append(expected if is_near else max(stamp, dub.pts[i] + 1))
        dub.durations[i] = dub.pts[-1] - dub.pts[i]
    skipped = round((index.anchor_times[0] - start) * rate) - dub.pts[0]
    dub.padding = skipped if skipped > _ROUNDING * rate else 0
    return dub


def _end_trim(packet: av.Packet[Any]) -> bytes:
    note = (
        bytes(packet.get_sidedata("skip_samples")) if packet.has_sidedata("skip_samples") else b""
    )
    return note and bytes(4) + note[4:]


def _choose_encoder(codec: str, encoding: Encoding) -> str:
    allowed = encoding.container.audio
    if encoding.audio != "auto":
        codec = encoding.audio
    elif not (codec in allowed and codec.startswith(("pcm_", "flac", "alac"))):  # Stay lossless.
        lossless = [name for name in ("flac", "pcm_s24le") if name in allowed]
        codec = lossless[0] if encoding.codec in ("ffv1", "prores") else allowed[0]
    return "libopus" if codec == "opus" else codec


def _chunks(
    sound: Soundtrack, track: int, start: float, stop: float, check: Callable[[], None]
) -> Iterator[Any]:
    for second in range(math.ceil(stop - start)):
        check()
        if len(samples := sound.between(track, start + second, min(start + second + 1, stop))):
            yield samples


def configure(context: Any, settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        setattr(context, name, value)
    context.time_base = Fraction(1, context.sample_rate)
    context.flags |= Flags.global_header


def _encode(index: AudioIndex, chunks: Iterator[Any], name: str, scratch: Scratch) -> Dub:
    encoder: Any = av.CodecContext.create(name, "w")
    rates = sorted(encoder.codec.audio_rates or [index.rate])
    rate = next((rate for rate in rates if rate >= index.rate), rates[-1])
    formats = [format.name for format in encoder.codec.audio_formats]
    is_deep = not index.track.stub.settings["format"].startswith(("s16", "u8"))
    layout = index.layout.removesuffix("(side)")
    if (name == "libopus" or "channels" in layout) and index.channels <= len(_PLAIN_LAYOUTS):
        layout = _PLAIN_LAYOUTS[index.channels - 1]
    settings = {
        "sample_rate": 48_000 if name == "libopus" else rate,
        "format": max(formats, key=lambda format: format.startswith(("s32", "flt")) == is_deep),
        "layout": layout,
        "bit_rate": _BITS_PER_CHANNEL.get(name, 0) * index.channels,
    }
    configure(encoder, settings)
    try:
        encoder.open()
    except av.FFmpegError:
        raise VideoError(
            f"{index.track.source.name} has {index.channels} audio channels, which {name} can't "
            "encode: write .mkv or .mov, or leave the audio out"
        ) from None
    dub = Dub(index.track.stub.stream, encoder.sample_rate, Spool(scratch), name, settings)

    def keep(packets: list[av.Packet[Any]]) -> None:
        for packet in filter(lambda packet: packet.size, packets):
            dub.packets.append(packet)
            dub.pts.append(packet.pts or 0)
            dub.durations.append(packet.duration or 0)
            dub.trim = _end_trim(packet)

    position = 0
    for samples in chunks:
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", layout)
        frame.sample_rate, frame.time_base = index.rate, Fraction(1, index.rate)
        frame.pts, position = position, position + len(samples)
        keep(encoder.encode(frame))
    keep(encoder.encode(None))
    return dub
