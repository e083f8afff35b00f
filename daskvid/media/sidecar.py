"""The sidecar: a video stream's packet index, frame numbering and context stub."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from av.container import InputContainer
from av.video.frame import PictureType

from daskvid.errors import VideoError
from daskvid.media import cache, fetch, mp4
from daskvid.media.census import take_census
from daskvid.media.container import check_frame_size, head_of, is_mp4, open_container, video_stream
from daskvid.media.losses import is_cut_short
from daskvid.media.packets import Packets
from daskvid.media.pixels import Orientation
from daskvid.media.reader import PacketReader, Track
from daskvid.media.scan import scan
from daskvid.media.source import Source
from daskvid.media.stub import Stub
from daskvid.media.timeline import Timeline

#: A local file up to this size is read whole, which takes about as long as opening it.
SMALL_BYTES = 32 * 1024**2
_TYPICAL_BYTES_PER_PIXEL = 0.01

_KEPT_METADATA: tuple[str, ...] = ("timecode", "creation_time")
#: These codecs' decoders learn nothing from the first packet that a keyframe or `Packets.headers`
#: doesn't tell them.
_NEED_NO_PRIMER = (
    *("av1", "dnxhd", "dvvideo", "ffv1", "h264", "hevc", "huffyuv", "jpeg2000", "prores"),
    *("rawvideo", "v210", "vp8", "vp9", "vvc"),
)


@dataclass(frozen=True, repr=False, eq=False)
class Sidecar:
    """All that a worker needs to decode any part of a video stream.

    Attributes
    ----------
    primer
        The first packet, for a decoder that keeps what it learns there.
    width, height
        The size of the first frame, upright.
    marks_keyframes
        Whether the decoder tells keyframes from other frames.
    is_cut_short
        Whether the file ends before its header says that it does.
    metadata
        The container's ``timecode`` and ``creation_time``, where it has them.
    """

    track: Track
    timeline: Timeline
    primer: bytes
    orientation: Orientation
    width: int
    height: int
    marks_keyframes: bool
    is_cut_short: bool
    audio_tracks: int
    metadata: dict[str, str]

    @property
    def source(self) -> Source:
        return self.track.source

    def __repr__(self) -> str:
        return f"Sidecar({self.source.name!r}, {len(self.timeline)} frames)"


def load_sidecar(source: Source, stream: int | None = None) -> Sidecar:
    """Return a video stream's sidecar from the cache, or index the file for it."""
    return cache.cached(source, _entry_name(stream), Sidecar, lambda: _index(source, stream))


class Estimate(NamedTuple):
    """About how much video a file holds, by its header."""

    frames: float
    pixels: int

    @classmethod
    def by_size(cls, size: int, pixels: int = 10**6) -> Estimate:
        return cls(size / (_TYPICAL_BYTES_PER_PIXEL * pixels), pixels)


def look_at(source: Source, stream: int | None = None) -> Sidecar | Estimate:
    """Check that `source` is a video. Return its sidecar, unless that takes a long scan."""
    if _is_small(source) or cache.holds(source, _entry_name(stream)) or not _needs_scan(source):
        return load_sidecar(source, stream)
    with open_container(fetch.SourceFile(source, read_ahead=False)) as container:
        video = video_stream(container, source.name, stream)
        pixels = max(1, video.cctx.width * video.cctx.height)
        if not container.duration:
            return Estimate.by_size(source.size, pixels)
        return Estimate(
            container.duration / 1e6 * min(float(video.guessed_rate or 25), 240), pixels
        )


def _is_small(source: Source) -> bool:
    return source.is_local and source.size <= SMALL_BYTES


def _needs_scan(source: Source) -> bool:
    fetch.check_ranges(source)
    return not is_mp4(head_of(source))


def _entry_name(stream: int | None) -> str:
    return f"video-{stream!r}"


@contextmanager
def index_track(
    source: Source, choose: Callable[[InputContainer], Any]
) -> Iterator[tuple[Track, InputContainer]]:
    """Index the stream that `choose` picks. The container stays open for questions."""

    def track(stub: Stub, packets: Packets) -> Track:
        if not len(packets):
            raise VideoError(f"{source.name} has a header but no packets: it is cut off or empty")
        return Track.of(source, stub, packets)

    if not _is_small(source) and not _needs_scan(source):
        file = mp4.HollowFile(source)
        with open_container(file, **mp4.OPTIONS) as container:  # type: ignore[arg-type]
            stub = Stub.of(stream := choose(container))
            if (packets := mp4.index_from_tables(file, stream, stub)) is not None:
                yield track(stub, packets), container
                return
    with open_container(fetch.SourceFile(source), buffer_size=256 * 1024) as container:
        stub = Stub.of(stream := choose(container))
        yield track(stub, scan(source, stream, stub)), container


def _index(source: Source, stream: int | None) -> Sidecar:
    with index_track(source, lambda c: video_stream(c, source.name, stream)) as (track, container):
        video = container.streams[track.stub.stream]
        entries = video.index_entries
        cut_short = is_cut_short(source) or (
            track.stub.format == "mov" and len(entries) > 0 and entries[-1].pos >= source.size
        )
        audio_tracks = len(container.streams.audio)
        tags = [container.metadata, *(s.metadata for s in container.streams), video.metadata]
        metadata = {k: t[k] for t in tags for k in _KEPT_METADATA if k in t}

    track, timeline, first = take_census(track)
    check_frame_size(source.name, first.width, first.height)
    primer = b""
    if track.stub.codec not in _NEED_NO_PRIMER and len(timeline.gop_packet) > 1:
        with PacketReader(track) as reader:
            primer = bytes(next(reader.read(first.pts, first.pts + 1))[1])
    orientation = Orientation.of(first)
    width, height = orientation.turn_size(first.width, first.height)
    source.check_unchanged()
    return Sidecar(
        *(track, timeline, primer, orientation, width, height),
        marks_keyframes=first.key_frame or first.pict_type > PictureType.I,
        is_cut_short=cut_short,
        audio_tracks=audio_tracks,
        metadata=metadata,
    )
