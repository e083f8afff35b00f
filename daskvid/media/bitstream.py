"""The little that must be read from inside packets, without decoding them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

START_CODE = b"\x00\x00\x01"
_MPEG4_PICTURE = START_CODE + b"\xb6"
#: A packet this small is a "not coded" marker in the H.263 family, and may give no frame.
_MARKER_BYTES = 12
_HAS_MARKERS = ("mpeg4", "wmv2", "vc1", "wmv3")


class _Syntax(NamedTuple):
    """How a codec's units are typed, and which types matter."""

    byte: int
    shift: int
    mask: int
    pictures: range
    entries: range
    headers: tuple[int, ...] | range


_MPEG2 = _Syntax(0, 0, 0xFF, range(1), range(1), (0xB3, 0xB5))
_SYNTAX = {
    "h264": _Syntax(0, 0, 0x1F, range(1, 6), range(5, 6), (7, 8)),
    "hevc": _Syntax(0, 1, 0x3F, range(32), range(16, 24), (32, 33, 34)),
    "vvc": _Syntax(1, 3, 0x1F, range(12), range(7, 11), (14, 15, 16)),
    "mpeg1video": _MPEG2,
    "mpeg2video": _MPEG2,
    "mpeg4": _Syntax(0, 0, 0xFF, range(0xB6, 0xB7), range(0xB6, 0xB7), range(0xB3)),
}
_H264_SEI = 6
_NAL_CODECS = ("h264", "hevc", "vvc")


class Bitstream:
    """Reads the packets of one video stream."""

    def __init__(self, codec: str, extradata: bytes) -> None:
        self.codec = codec
        self.syntax = _SYNTAX.get(codec)
        #: Bytes in the length before each unit, or 0 where start codes part the units.
        self.length_bytes = 0
        if codec in _NAL_CODECS and len(extradata) > 6 and not re.match(b"\0\0\0?\1", extradata):
            lengths = {"h264": extradata[4], "hevc": extradata[:22][-1], "vvc": extradata[0] >> 1}
            self.length_bytes = (lengths[codec] & 3) + 1

    def headers(self, packet: bytes) -> bytes:
        """Return the units before the picture that later packets depend on, framed as they were.

        These are parameter sets, and x264's version, which turns on workarounds in the decoder.
        """
        if not self.syntax:
            return b""
        kept = b""
        for kind, start, stop in self._units_to_picture(packet):
            if kind in self.syntax.headers or (
                self._is_sei(kind) and packet.find(b"x264 - core", start, stop) >= 0
            ):
                kept += packet[start:stop]
        return kept

    def has_new_parameter_sets(self, packet: bytes, known: bytes) -> bool:
        """Return whether the packet has a parameter set that is nowhere in `known`."""
        assert self.syntax
        return any(
            packet[start + self.length_bytes : stop].rstrip(b"\0") not in known
            for kind, start, stop in self._units_to_picture(packet)
            if kind in self.syntax.headers
        )

    def may_be_entry(self, packet: bytes) -> bool:
        """Return whether decoding might start at this packet, from its first bytes."""
        return not self.syntax or any(
            kind in self.syntax.entries or self._is_sei(kind)  # An SEI can mark a recovery point.
            for kind, _, _ in self._units_to_picture(packet)
        )

    def is_hidden(self, packet: bytes) -> bool:
        """Return whether the packet only updates references, and shows no frame."""
        if self.codec == "vp8":
            return not packet[0] & 0x10
        if self.codec != "vp9" or packet[-1] & 0xE0 == 0xC0:  # A superframe shows its last frame.
            return False
        bits = packet[0] << 1 if packet[0] & 0x30 == 0x30 else packet[0]  # Profile 3 has a spare.
        show_existing_frame, show_frame = bits & 0x08, bits & 0x02
        return not (show_existing_frame or show_frame)

    def may_be_marker(self, size: int, previous: bytes = b"") -> bool:
        """Return whether only decoding can tell if a packet of `size` bytes shows a frame."""
        if size > _MARKER_BYTES or self.codec not in _HAS_MARKERS:
            return False
        # DivX packs two pictures in a packet, and a marker in the next stands for the second.
        return previous.count(_MPEG4_PICTURE) < 2

    def _is_sei(self, kind: int) -> bool:
        return self.codec == "h264" and kind == _H264_SEI

    def _units_to_picture(self, packet: bytes) -> Iterator[tuple[int, int, int]]:
        """Yield the type, start and stop of each unit, up to and with the first of the picture."""
        assert self.syntax
        byte, shift, mask, pictures, _, _ = self.syntax
        frame_bytes = self.length_bytes or len(START_CODE)
        start = 0 if self.length_bytes else packet.find(START_CODE)
        while 0 <= start < len(packet) - frame_bytes - byte:
            body = start + frame_bytes
            kind = packet[body + byte] >> shift & mask
            if kind in pictures:
                yield kind, start, len(packet)
                return
            if self.length_bytes:
                stop = body + int.from_bytes(packet[start:body])
            elif (stop := packet.find(START_CODE, body)) < 0:
                stop = len(packet)
            yield kind, start, stop
            start = stop
