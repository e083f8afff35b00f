"""Open a container safely, choose a stream, and say why when neither can be done."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from daskvid.errors import AudioOnlyError, VideoError
from daskvid.media import fetch
from daskvid.media.source import Source

MAX_SIDE = 16384
MAX_PIXELS = 16384 * 10240
MAX_PACKETS = 100_000_000

_PLAYLIST = re.compile(rb"\s*(\xef\xbb\xbf)?(#EXTM3U|ffconcat|file\s+\S|\[playlist]|.*<MPD)", re.S)
_MP4_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip", b"styp", b"pnot")


def head_of(source: Source) -> bytes:
    return fetch.read(source, 0, 1024)


def is_mp4(head: bytes) -> bool:
    return head[4:8] in _MP4_BOXES


@contextmanager
def open_container(
    file: fetch.SourceFile, *, format: str | None = None, buffer_size: int = 32768, **options: str
) -> Iterator[InputContainer]:
    """Open `file` for demuxing. FFmpeg can follow no reference in it to another file or host."""
    with file:
        try:
            container = av.open(
                file,
                "r",
                format=format,
                buffer_size=buffer_size,
                container_options={"protocol_whitelist": "none", **options},
                options={"max_pixels": str(MAX_PIXELS)},
            )
        except av.FFmpegError as error:
            raise VideoError(f"{file.source.name} {_why_unreadable(file.source)}") from error
        with container:
            yield container


def _why_unreadable(source: Source) -> str:
    head = head_of(source)
    if is_mp4(head):
        return "has no readable MP4 index (moov box): it is cut off, damaged or still being written"
    if _PLAYLIST.match(head):
        return "is a playlist or concat list, not a video: pass the files that it names"
    if not re.search(rb"[\x00-\x08\x0e-\x1a]", head):
        return "is a text file, not a video"
    return "is not a video in any known format, or its header is damaged"


def video_stream(container: InputContainer, name: str, stream: int | None) -> VideoStream:
    """Return the `stream`-th video stream, or FFmpeg's best. Cover art doesn't count."""
    videos = [s for s in container.streams.video if Disposition.attached_pic not in s.disposition]
    if not videos:
        if container.streams.audio:
            raise AudioOnlyError(f"{name} has only audio, and no video")
        raise VideoError(f"{name} has no video stream")
    if stream is None:
        best = container.streams.best("video")
        chosen = next((s for s in videos if best and s.index == best.index), videos[0])
    elif isinstance(stream, Integral) and 0 <= stream < len(videos):
        chosen = videos[stream]
    else:
        raise VideoError(f"{name} has no video stream {stream!r}: choose 0 to {len(videos) - 1}")

    if chosen.cctx is None:
        raise VideoError(f"{name} uses a video codec that FFmpeg can't decode")
    check_frame_size(name, chosen.cctx.width, chosen.cctx.height)
    check_packet_count(name, chosen.frames)
    return chosen


def check_frame_size(name: str, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise VideoError(
            f"{name} has frames of {width}x{height}, past the limit of {MAX_SIDE:,} pixels a side "
            f"and {MAX_PIXELS:,} in all"
        )


def check_packet_count(name: str, count: int) -> None:
    if count > MAX_PACKETS:
        raise VideoError(f"{name} has {count:,} packets, past the limit of {MAX_PACKETS:,}")
