"""Index an MP4 or MOV from its tables, without reading its media data."""

from bisect import bisect_right
from collections.abc import Buffer
from dataclasses import replace
from typing import Any

import numpy as np

from daskvid.media import fetch
from daskvid.media.packets import DOUBTFUL, KEY, PacketLog, Packets
from daskvid.media.reader import demux
from daskvid.media.source import Source
from daskvid.media.stub import Stub

#: With no parser, the demuxer takes all that it says of a packet from the tables.
#: A large buffer makes for few calls to skip the media data.
OPTIONS = {"fflags": "+noparse", "buffer_size": 256 * 1024}
#: The most that one read takes of the media data, while FFmpeg looks at the first packets.
_MEDIA_READ_BYTES = 32 * 1024

_PEEK_BYTES = 4096
_PEEKED_FIRST_PACKETS = 16
_PEEKED_KEYFRAMES = 8
#: Parameter sets come first in a packet, so this much of it shows them.
_GLANCE_BYTES = 512
#: The demuxer rewrites these codecs' packets, or looks in them for the timestamps.
_NEEDS_BYTES = ("rawvideo", "dvaudio", "vp8")


class HollowFile(fetch.SourceFile):
    """An MP4 file that, once `hollow` is set, skips every read of its media data."""

    def __init__(self, source: Source) -> None:
        super().__init__(source, read_ahead=False)
        self.hollow = False
        #: Where each run of bytes starts. Runs of boxes alternate with runs of media data.
        self._bounds = [0]
        self._walked = 0

    def readinto(self, buffer: Buffer) -> int:
        position = self.position
        while self._walked <= position < self.source.size:
            self._walk_to_media()
        run = bisect_right(self._bounds, position)
        stop = self._bounds[run] if run < len(self._bounds) else self.source.size
        view = memoryview(buffer)[: max(0, stop - position)]
        in_media = run % 2 == 0
        if in_media and self.hollow:
            self.position += len(view)
            return len(view)
        if not in_media and not self.source.is_local:  # Tables are read through, so ask at once.
            fetch.request(self.source, position, min(stop, position + 4 * fetch.CHUNK_BYTES))
        return super().readinto(view[:_MEDIA_READ_BYTES] if in_media else view)

    def _walk_to_media(self) -> None:
        """Walk the top-level boxes to the end of the next media data."""
        while (start := self._walked) < self.source.size:
            header = fetch.read(self.source, start, start + 16)
            size, body = int.from_bytes(header[:4]), start + 8
            if size == 1:
                size, body = int.from_bytes(header[8:]), start + 16
            stop = start + size if start + size >= body else self.source.size
            self._walked = min(stop, self.source.size)
            if header[4:8] == b"mdat" and body < self._walked:
                self._bounds += [body, self._walked]
                return


def index_from_tables(file: HollowFile, stream: Any, stub: Stub) -> Packets | None:
    """Return the stream's packets, or None if a look at a few shows that all must be read."""
    if stub.format != "mov" or stub.codec in _NEEDS_BYTES:
        return None
    for other in stream.container.streams:
        if other.index != stream.index:
            other.discard = type(other.discard).all
    file.hollow = True
    log = PacketLog(None)
    for packet in demux(stream):
        log.add(packet)
    packets = log.finish()
    if stream.type == "audio" or not len(packets):
        return packets

    bitstream = stub.bitstream()
    if bitstream.may_be_marker(int(packets.size.min())):
        doubtful = [bitstream.may_be_marker(size) * DOUBTFUL for size in packets.size.tolist()]
        packets = replace(packets, flags=packets.flags | np.array(doubtful, dtype=np.uint8))
    if not bitstream.syntax:
        return packets

    all_keys = np.flatnonzero(packets.flagged(KEY))
    spread = np.linspace(0, len(all_keys) - 1, min(len(all_keys), _PEEKED_KEYFRAMES))
    keys = all_keys[spread.astype(int)].tolist()
    peeked = sorted({*range(min(len(packets), _PEEKED_FIRST_PACKETS)), *keys})
    starts, sizes = packets.pos[peeked].tolist(), packets.size[peeked].clip(0, _PEEK_BYTES).tolist()
    pending = [fetch.request(file.source, a, a + n) for a, n in zip(starts, sizes, strict=True)]
    heads = {number: head() for number, head in zip(peeked, pending, strict=True)}
    headers = {number: bitstream.headers(head) for number, head in heads.items()}

    later_keys = [key for key in keys if key]
    if not all(bitstream.may_be_entry(heads[key]) for key in later_keys):
        return None
    if file.source.is_local:  # Elsewhere each keyframe would cost a request.
        later_keys = all_keys[all_keys > 0].tolist()
        with fetch.SourceFile(file.source) as local:
            for key in sorted({*later_keys} - {*peeked}):
                local.seek(packets.pos.item(key))
                head = local.read(min(packets.size.item(key), _GLANCE_BYTES))
                headers[key] = bitstream.headers(head or b"")

    # Parameter sets that the first packet lacks are safe only if every keyframe brings its own.
    are_repeated = all(headers[key] for key in later_keys)
    novel = {number for number, found in headers.items() if found not in headers[0]}
    if novel and not (are_repeated and novel <= {*later_keys}):
        return None
    return replace(
        packets,
        headers=((0, headers[0]),) if headers[0] else (),
        may_hide_headers=bitstream.length_bytes > 0 and not (are_repeated or file.source.is_local),
    )
