"""Index a stream by reading all of its packets, in parallel byte ranges where the format allows."""

from collections.abc import Buffer
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from daskvid.errors import VideoError
from daskvid.media import fetch
from daskvid.media.container import MAX_PACKETS, check_packet_count, open_container
from daskvid.media.losses import review_transport_stream
from daskvid.media.packets import CORRUPT, PacketLog, Packets
from daskvid.media.reader import demux
from daskvid.media.source import Source
from daskvid.media.stub import Stub

#: A remote file is scanned in ranges of at least this size.
RANGE_BYTES = 64 * 1024**2
_REMOTE_RANGES = 8
#: Each range reads this many packets past its end. A demuxer that starts in mid-file needs up to
#: half of them before its timestamps are those of a sequential demux.
_OVERLAP_PACKETS = 48
_MKV_CLUSTER = b"\x1f\x43\xb6\x75"
_MKV_CLUSTER_CHILDREN = (0xE7, 0xBF)  # A timestamp or a checksum comes first.
_MKV_MAX_OVERHEAD_BYTES = 256


def scan(source: Source, stream: Any, stub: Stub) -> Packets:
    """Return the packets of `stream`, whose container has just been opened."""
    # Only waiting for a network gains from threads: demuxing holds the GIL for most of its time.
    ranges = 1 if source.is_local else min(source.size // RANGE_BYTES, _REMOTE_RANGES)
    log = None
    if ranges > 1 and stub.format in ("mpegts", "matroska"):
        log = _scan_in_ranges(source, stub, ranges)
    packets = (log or _log_packets(source, stream, stub, source.size)).finish()
    if stub.format == "mpegts" and stream.type == "video":
        return review_transport_stream(source, packets, stub.stream_id)
    return packets


def _log_packets(source: Source, stream: Any, stub: Stub, stop: int, shift: int = 0) -> PacketLog:
    """Log packets to a little past the byte `stop`."""
    log = PacketLog(stub.bitstream())
    # Matroska's demuxer skips a broken cluster in silence. That shows as both bytes that no
    # packet of any stream accounts for, and a jump in time.
    watch_gaps = stub.format == "matroska"
    end = latest = None
    skipped, count, overlap = False, 0, 0
    for packet in demux(*stream.container.streams) if watch_gaps else demux(stream):
        flags, pos = 0, packet.pos or 0
        if watch_gaps:
            skipped |= end is not None and pos - end > _MKV_MAX_OVERHEAD_BYTES
            end = max(pos, end or 0) + packet.size
            if packet.stream_index != stream.index:
                continue
            pts = packet.pts or 0
            if skipped and latest is not None and pts - latest > 1.5 * (packet.duration or np.inf):
                flags = CORRUPT
            skipped, latest = False, max(pts, latest or 0)
        log.add(packet, shift=shift, flags=flags)
        if (count := count + 1) > MAX_PACKETS:
            check_packet_count(source.name, count)
        if (overlap := overlap + (pos + shift >= stop)) == _OVERLAP_PACKETS:
            break
    return log


def _scan_in_ranges(source: Source, stub: Stub, ranges: int) -> PacketLog | None:
    """Scan ranges side by side. Return None unless each agrees with the next where they overlap."""
    bounds = [source.size * i // ranges for i in range(ranges + 1)]
    if stub.format == "matroska":
        bounds[1:-1] = [_next_cluster(source, bound) for bound in bounds[1:-1]]
    with ThreadPoolExecutor(ranges) as pool:
        try:
            whole, *logs = pool.map(partial(_scan_range, source, stub), pairwise(bounds))
        except VideoError:
            return None
    settled = _OVERLAP_PACKETS // 2
    for log in logs:
        if len(log) < _OVERLAP_PACKETS:
            return None
        recent = whole.table()[-_OVERLAP_PACKETS:].tolist()
        overlap = log.table()[settled : settled + 4].tolist()
        if overlap[0] not in recent or recent[(at := recent.index(overlap[0])) : at + 4] != overlap:
            return None
        whole.splice(len(whole) - len(recent) + at, log, settled)
    check_packet_count(source.name, len(whole))
    return whole


def _scan_range(source: Source, stub: Stub, bounds: tuple[int, int]) -> PacketLog:
    start, stop = bounds
    spliced = stub.format == "matroska" and start > 0
    file = _HeaderThen(source, start) if spliced else fetch.SourceFile(source)
    with open_container(file, format=stub.format, buffer_size=256 * 1024) as container:
        if start and not spliced:
            container.seek(start, unsupported_byte_offset=True)
        shift = start - file.header_bytes if isinstance(file, _HeaderThen) else 0
        return _log_packets(source, container.streams[stub.stream], stub, stop, shift)


def _next_cluster(source: Source, start: int) -> int:
    for begin in range(start, source.size, fetch.CHUNK_BYTES):
        data, at = fetch.read(source, begin, begin + fetch.CHUNK_BYTES + 16), -1
        while 0 <= (at := data.find(_MKV_CLUSTER, at + 1)) < len(data) - 16:
            if data[at + 4 + 9 - data[at + 4].bit_length()] in _MKV_CLUSTER_CHILDREN:
                return begin + at
    return source.size


class _HeaderThen(fetch.SourceFile):
    """A Matroska file's header followed by its clusters from `start` on, as a live stream."""

    def __init__(self, source: Source, start: int) -> None:
        super().__init__(source)
        self.start = start
        self.header_bytes = _next_cluster(source, 0)

    def seekable(self) -> bool:
        return False

    def readinto(self, buffer: Buffer) -> int:
        if self.position == self.header_bytes:
            self.position = self.start
        view = memoryview(buffer)
        in_header = self.position < self.header_bytes
        return super().readinto(view[: self.header_bytes - self.position] if in_header else view)
