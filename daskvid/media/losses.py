"""Find what a demuxer loses in silence: the end of a file, or packets in the middle."""

from dataclasses import replace

import numpy as np

from daskvid.media import fetch
from daskvid.media.container import head_of
from daskvid.media.packets import CORRUPT, KEY, MISSING, Packets
from daskvid.media.source import Source

_MKV_HEADER = b"\x1a\x45\xdf\xa3"
_MKV_SEGMENT = b"\x18\x53\x80\x67"
_TS_SYNC = 0x47
_TS_PACKET_SIZES = (188, 192, 204)
#: A stream with more pauses than this has a variable rate, and only the first are looked into.
_MAX_PAUSES = 256


def is_cut_short(source: Source) -> bool:
    """Return whether the file ends before the end that its header declares."""
    head = head_of(source)
    if head.startswith(b"RIFF"):
        return source.size < int.from_bytes(head[4:8], "little") < 2**32 - 1
    if head.startswith(_MKV_HEADER) and (at := head.find(_MKV_SEGMENT) + 4) >= 4:
        width = 9 - head[at].bit_length()
        unknown = 2 ** (7 * width) - 1
        declared = int.from_bytes(head[at : at + width]) & unknown
        return declared != unknown and source.size < at + width + declared
    return False


def review_transport_stream(source: Source, packets: Packets, pid: int) -> Packets:
    """Return `packets` with those after a lost one marked corrupt, and those at a join not."""
    if len(packets) < 3 or (packets.dts == MISSING).any():
        return packets
    flags, steps = packets.flags.copy(), np.diff(packets.dts)
    # Where two files were joined, the packet counter jumps though nothing was lost.
    for join in np.flatnonzero((steps < 0) & packets.flagged(KEY)[1:]).tolist():
        flags[max(0, join - 1) : join + 2] &= ~np.uint8(CORRUPT)
    for pause in np.flatnonzero(steps > 1.5 * np.median(steps))[:_MAX_PAUSES].tolist():
        start, stop = packets.pos[pause : pause + 2].tolist()
        if start >= 0 and _payload_starts(fetch.read(source, start, stop), pid) > 1:
            flags[pause + 1] |= CORRUPT
    return replace(packets, flags=flags)


def _payload_starts(data: bytes, pid: int) -> int:
    """Count the transport packets in which a packet of the stream `pid` begins."""
    for size in _TS_PACKET_SIZES:
        if data and len(data) % size == 0:
            rows = np.frombuffer(data, np.uint8).reshape(-1, size)[:, 4 if size == 192 else 0 :]
            if (rows[:, 0] == _TS_SYNC).all():
                begins = (rows[:, 1] & 0x5F == 0x40 | pid >> 8) & (rows[:, 2] == pid & 0xFF)
                return int(begins.sum())
    return 0
