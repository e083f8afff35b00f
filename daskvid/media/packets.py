"""The packet index of one stream."""

import zlib
from array import array
from dataclasses import dataclass, field, fields
from typing import Any, Self

import av
import numpy as np
from numpy.typing import NDArray

from daskvid.media.bitstream import Bitstream

#: Stands for a position or timestamp that the container doesn't give.
MISSING = -(2**63)

KEY = 1
DISCARD = 2  # Decoded, but cut out by an edit list.
CORRUPT = 4
HIDDEN = 8  # Known to show no frame.
DOUBTFUL = 16  # Only decoding can tell whether it shows a frame.

#: Side data that changes how packets decode. All but the last stay in force for later packets.
LASTING_SIDE_DATA = ("palette", "new_extradata", "param_change")
_SIDE_DATA = (*LASTING_SIDE_DATA, "skip_samples")


class Immutable:
    """Base for a frozen dataclass whose arrays can't be written to."""

    def __post_init__(self: Any) -> None:
        for attribute in fields(self):
            if isinstance(value := getattr(self, attribute.name), np.ndarray):
                value.flags.writeable = False


@dataclass(frozen=True, repr=False, eq=False)
class Packets(Immutable):
    """Each packet of a stream, in decode order.

    Attributes
    ----------
    crc
        A checksum of each packet's bytes, or empty if the index was made without reading them.
    side_data
        ``(packet, type, bytes)`` for the few packets that have any.
    headers
        ``(packet, bytes)`` wherever the in-band parameter sets change.
    may_hide_headers
        Whether a keyframe that nobody has looked at could bring a change that `headers` lacks.
    """

    pos: NDArray[np.int64]
    size: NDArray[np.int32]
    pts: NDArray[np.int64]
    dts: NDArray[np.int64]
    duration: NDArray[np.int64]
    flags: NDArray[np.uint8]
    crc: NDArray[np.uint32]
    side_data: tuple[tuple[int, str, bytes], ...]
    headers: tuple[tuple[int, bytes], ...]
    may_hide_headers: bool = False

    def __len__(self) -> int:
        return len(self.pos)

    def flagged(self, flags: int) -> NDArray[np.bool_]:
        return self.flags & flags != 0


@dataclass
class PacketLog:
    """Builds `Packets` from demuxed packets.

    Parameters
    ----------
    bitstream
        Reads the packets' bytes. It is None when they are not there to read.
    """

    bitstream: Bitstream | None
    values: array[int] = field(default_factory=lambda: array("q"))
    side_data: list[tuple[int, str, bytes]] = field(default_factory=list)
    headers: list[tuple[int, bytes]] = field(default_factory=list)
    _previous: bytes = b""

    COLUMNS = ("pos", "size", "pts", "dts", "duration", "flags", "crc")

    def __len__(self) -> int:
        return len(self.values) // len(self.COLUMNS)

    def add(self, packet: av.Packet[Any], *, shift: int = 0, flags: int = 0) -> None:
        """Log a packet whose true position is `shift` bytes past the one that it gives."""
        pos, size, pts, dts, crc = packet.pos, packet.size, packet.pts, packet.dts, 0
        flags |= packet.is_keyframe | packet.is_discard * DISCARD | packet.is_corrupt * CORRUPT
        for side in packet.iter_sidedata():
            if side.data_type in _SIDE_DATA:
                self.side_data.append((len(self), side.data_type, bytes(side)))
        if bitstream := self.bitstream:
            data = bytes(packet)
            crc = zlib.crc32(data)
            flags |= bitstream.is_hidden(data) * HIDDEN
            flags |= bitstream.may_be_marker(size, self._previous) * DOUBTFUL
            if headers := bitstream.headers(data):
                self.add_headers(len(self), headers)
            self._previous = data
        self.values.fromlist(
            [
                MISSING if pos is None else pos + shift,
                size,
                MISSING if pts is None else pts,
                MISSING if dts is None else dts,
                packet.duration or 0,
                flags,
                crc,
            ]
        )

    def add_headers(self, packet: int, headers: bytes) -> None:
        if not self.headers or self.headers[-1][1] != headers:
            self.headers.append((packet, headers))

    def table(self) -> NDArray[np.int64]:
        """Return a view with a row for each packet. The log can't grow while it is held."""
        return np.frombuffer(self.values, dtype=np.int64).reshape(-1, len(self.COLUMNS))

    def splice(self, keep: int, other: Self, start: int) -> None:
        """Keep the first `keep` packets, and follow them with `other`'s from `start` on."""
        width = len(self.COLUMNS)
        self.values[keep * width :] = other.values[start * width :]
        self.side_data = [side for side in self.side_data if side[0] < keep]
        self.side_data += [(i - start + keep, *side) for i, *side in other.side_data if i >= start]  # type: ignore[misc]
        self.headers = [entry for entry in self.headers if entry[0] < keep]
        for packet, headers in other.headers:
            if packet >= start:
                self.add_headers(packet - start + keep, headers)

    def finish(self) -> Packets:
        pos, size, pts, dts, duration, flags, crc = self.table().T
        return Packets(
            pos.copy(),
            size.astype(np.int32),
            pts.copy(),
            dts.copy(),
            duration.copy(),
            flags.astype(np.uint8),
            (crc if self.bitstream else crc[:0]).astype(np.uint32),
            tuple(self.side_data),
            tuple(self.headers),
        )
