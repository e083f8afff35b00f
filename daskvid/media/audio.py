"""Decode any stretch of an audio track, with the sample positions of a sequential decode."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from daskvid.errors import VideoError
from daskvid.media import cache
from daskvid.media.census import decode_all
from daskvid.media.packets import DISCARD, MISSING, Immutable
from daskvid.media.reader import PacketReader, Track
from daskvid.media.sidecar import index_track
from daskvid.media.source import Source

type Samples = NDArray[np.float32]

#: Packets to decode and drop before the output is that of a sequential decode.
_PRE_ROLL = {"flac": 0, "alac": 0, "vorbis": 2, "aac": 3, "ac3": 2, "eac3": 2, "mp2": 3, "mp3": 12}
_DEFAULT_PRE_ROLL = 64
_MIN_BLOCK_PACKETS = 128
#: These codecs put the same number of samples in each packet.
_FIXED_FRAME_SIZE = ("aac", "ac3", "eac3", "mp2", "mp3")
#: Start and end padding is trimmed within this many packets of either end.
_EDGE_PACKETS = 16
#: Timestamps that stray this many seconds from the sample count mark a gap in the sound.
_MIN_GAP = 0.02


@dataclass(frozen=True, repr=False, eq=False)
class AudioIndex(Immutable):
    """An audio track's packets, and the samples that each gives.

    Attributes
    ----------
    edges
        The first sample of each packet, and then the number of samples.
    anchor_times, anchor_samples
        Where the sound starts, and resumes after each gap: the container's time, and the sample.
    """

    track: Track
    rate: int
    layout: str
    channels: int
    edges: NDArray[np.int64]
    anchor_times: NDArray[np.float64]
    anchor_samples: NDArray[np.int64]

    def __len__(self) -> int:
        return int(self.edges[-1])


def load_audio_index(source: Source, track: int) -> AudioIndex:
    return cache.cached(source, f"audio-{track!r}", AudioIndex, lambda: _index(source, track))


def _index(source: Source, number: int) -> AudioIndex:
    def choose(container: InputContainer) -> Any:
        tracks = container.streams.audio
        if not tracks:
            raise VideoError(f"{source.name} has no audio")
        if not (isinstance(number, Integral) and 0 <= number < len(tracks)):
            last = len(tracks) - 1
            raise VideoError(f"{source.name} has no audio track {number!r}: choose 0 to {last}")
        if not (tracks[number].cctx and tracks[number].cctx.format):
            raise VideoError(f"{source.name} has audio that FFmpeg can't decode")
        return tracks[number]

    with index_track(source, choose) as (track, _):
        count = len(track.packets)
    head, first = _count_samples(track, 0, min(count, _EDGE_PACKETS))
    if track.stub.codec.startswith("pcm_") and first and _is_plain(track, head):
        samples = (
            track.packets.size.astype(np.int64) * head[-1] // track.packets.size[len(head) - 1]
        )
        samples[: len(head)] = head
    elif first and count > 3 * _EDGE_PACKETS and _is_fixed(track, head):
        tail, _ = _count_samples(track, count - 2 * _EDGE_PACKETS, count)
        samples = np.full(count, head[-1])
        samples[:_EDGE_PACKETS], samples[-_EDGE_PACKETS:] = head, tail[-_EDGE_PACKETS:]
    else:
        samples, first = _count_samples(track, 0, count)
    if first is None:
        raise VideoError(f"{source.name} has audio that FFmpeg can't decode")
    samples[track.packets.flagged(DISCARD)] = 0

    edges = np.append(0, np.cumsum(samples))
    anchors = _find_anchors(track, edges, first.sample_rate)
    layout = first.layout
    return AudioIndex(track, first.sample_rate, layout.name, layout.nb_channels, edges, *anchors)


def _is_plain(track: Track, head: NDArray[np.int64]) -> bool:
    """Return whether packets are bare samples, with none trimmed after the first few."""
    is_trimmed = any(packet >= len(head) for packet, _, _ in track.packets.side_data)
    return track.stub.codec not in ("pcm_dvd", "pcm_bluray") and head[-1] > 0 and not is_trimmed


def _is_fixed(track: Track, head: NDArray[np.int64]) -> bool:
    inner = range(_EDGE_PACKETS, len(track.packets) - _EDGE_PACKETS)
    is_trimmed = any(packet in inner for packet, _, _ in track.packets.side_data)
    return track.stub.codec in _FIXED_FRAME_SIZE and head[-1] == head[-2] > 0 and not is_trimmed


def _decode(reader: PacketReader, start: int, stop: int) -> Iterator[tuple[int, av.AudioFrame]]:
    """Yield the frames of packets `start` to `stop`, each with its packet."""
    stub = reader.track.stub
    # Make AC-3's noise depend on the packet alone, and not on all before it.
    decoder = stub.new_decoder(options={"cons_noisegen": "1"} if "ac3" in stub.codec else None)
    return ((frame.pts, frame) for frame in decode_all(decoder, reader.read(start, stop), set()))


def _count_samples(track: Track, start: int, stop: int) -> tuple[NDArray[np.int64], Any]:
    """Decode packets, and return how many samples each gives, and the first frame."""
    samples, first = np.zeros(stop - start, dtype=np.int64), None
    with PacketReader(track) as reader:
        for packet, frame in _decode(reader, start, stop):
            samples[packet - start] += frame.samples
            first = first or frame
    return samples, first


def _find_anchors(
    track: Track, edges: NDArray[np.int64], rate: int
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    pts, samples = track.packets.pts, np.diff(edges)
    # The first packet with sound may be trimmed, so its timestamp isn't that of its first sample.
    timed = np.flatnonzero((pts != MISSING) & (samples > 0))
    timed = timed[1:] if len(timed) > 1 else timed
    if not len(timed):
        return np.zeros(1), np.zeros(1, dtype=np.int64)
    offsets = pts[timed] * float(track.stub.time_base) - edges[timed] / rate
    # Time that jumps back is a joined-on part, whose frames also follow on without a gap.
    steps = np.diff(offsets)
    offsets[1:] -= np.cumsum(np.where(steps < -0.5, steps, 0))
    starts = [0]
    for i in np.flatnonzero(np.diff(offsets) > _MIN_GAP).tolist():
        if offsets[i + 1 : i + 1 + _EDGE_PACKETS].min() - offsets[starts[-1]] > _MIN_GAP:
            starts.append(i + 1)
    anchor_samples = np.append(0, edges[timed[starts[1:]]])
    return offsets[starts] + anchor_samples / rate, anchor_samples


class AudioReader:
    """Reads samples by position. Reading on from the last stop needs no new start."""

    def __init__(self, index: AudioIndex) -> None:
        self.index = index
        self._packets = PacketReader(index.track)
        self._chunks: Iterator[tuple[int, Samples]] = iter(())
        self._chunk = (len(index), np.zeros((0, index.channels), dtype=np.float32))
        self._position = len(index)

    def close(self) -> None:
        self._chunks = iter(())
        self._packets.__exit__()

    def read(self, start: int, stop: int) -> Samples:
        """Return samples `start` to `stop` as ``(sample, channel)``, with silence for lost ones."""
        out = np.zeros((stop - start, self.index.channels), dtype=np.float32)
        if not self._position <= start <= self._position + self.index.rate:
            self._chunks = self._decode_from(start)
            self._chunk = (start, out[:0])
        self._position = stop
        while True:
            at, samples = self._chunk
            begin, end = max(at, start), min(at + len(samples), stop)
            if begin < end:
                out[begin - start : end - start] = samples[begin - at : end - at]
            if at + len(samples) >= stop or (chunk := next(self._chunks, None)) is None:
                return out
            self._chunk = chunk

    def _decode_from(self, sample: int) -> Iterator[tuple[int, Samples]]:
        """Decode in fixed blocks, each with a new decoder.

        Some decoders carry noise from all earlier packets, so a sample must always be reached from
        the same start to be the same under every split.
        """
        first = int(np.searchsorted(self.index.edges, sample, side="right")) - 1
        pre_roll = _PRE_ROLL.get(self.index.track.stub.codec, _DEFAULT_PRE_ROLL)
        block, count = max(_MIN_BLOCK_PACKETS, 8 * pre_roll), len(self.index.track.packets)
        for start in range(first // block * block, count, block):
            stop = min(start + block, count)
            yield from self._decode_block(max(0, start - pre_roll), max(start, first), stop)

    def _decode_block(self, start: int, first: int, stop: int) -> Iterator[tuple[int, Samples]]:
        """Decode packets `start` to `stop`, and yield their samples from the packet `first` on."""
        index = self.index
        resampler, setup, at, current = None, None, 0, -1
        for packet, frame in _decode(self._packets, start, stop):
            if packet < first:
                continue
            if packet != current:
                at, current = index.edges.item(packet), packet
            if setup != (setup := (frame.format.name, frame.layout.name, frame.sample_rate)):
                resampler = av.AudioResampler("flt", index.layout, frame.sample_rate)
            assert resampler
            frame.pts = None
            for packed in resampler.resample(frame):
                samples = packed.to_ndarray().reshape(-1, index.channels)
                samples = samples[: index.edges.item(packet + 1) - at]
                yield at, samples  # type: ignore[misc]
                at += len(samples)


class Soundtrack:
    """A file's audio tracks by time. Each is indexed and opened on first use."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._readers: dict[int, AudioReader] = {}
        self._failures: dict[int, VideoError] = {}
        self._last: dict[int, tuple[float, float, Samples]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        while self._readers:
            self._readers.popitem()[1].close()

    def index(self, track: int) -> AudioIndex:
        if track in self._failures:
            raise VideoError(*self._failures[track].args)
        if track not in self._readers:
            try:
                self._readers[track] = AudioReader(load_audio_index(self.source, track))
            except VideoError as error:
                self._failures[track] = error
                raise
        return self._readers[track].index

    def between(self, track: int, start: float, stop: float) -> Samples:
        """Return what plays between two of the container's times, with silence in any gap."""
        if track in self._last and self._last[track][:2] == (start, stop):
            return self._last[track][2]
        index = self.index(track)
        origin = index.anchor_times[0]
        # Rounding twice keeps the end of one frame on the very sample where the next starts.
        begin, end = (round(round((time - origin) * index.rate, 3)) for time in (start, stop))
        out = np.zeros((end - begin, index.channels), dtype=np.float32)
        plays_at = np.rint((index.anchor_times - origin) * index.rate).astype(np.int64)
        bounds = np.append(index.anchor_samples, len(index))
        first, last = np.searchsorted(plays_at, [begin, end], side="right")
        for i in range(max(0, first - 1), last):
            shift = int(bounds[i] - plays_at[i])
            a, b = max(begin + shift, int(bounds[i])), min(end + shift, int(bounds[i + 1]))
            if a < b:
                out[a - shift - begin : b - shift - begin] = self._readers[track].read(a, b)
        out.flags.writeable = False
        self._last[track] = (start, stop, out)
        return out
