"""Read any run of a stream's packets, exactly as a sequential demux gives them."""

import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Self

import av
import numpy as np
from av.packet import PacketSideData, packet_sidedata_type_from_literal

from daskvid.errors import VideoError
from daskvid.media import fetch
from daskvid.media.container import open_container
from daskvid.media.packets import KEY, LASTING_SIDE_DATA, MISSING, Packets
from daskvid.media.source import Source
from daskvid.media.stub import Stub

type Numbered = tuple[int, av.Packet[Any]]

#: Two reads with less than this between them are made as one.
MERGE_GAP_BYTES = 256 * 1024
#: These containers cut packets into pieces, which only their demuxer can join.
_CHOPPED = ("mpegts", "mpeg", "asf", "ogg", "rm", "wtv")
_SEEKS_BY_BYTE = ("mpegts", "mpeg")
_MAX_PACKET_HEADER_BYTES = 256
_MAX_PACKETS_PER_READ = 4096


@dataclass(frozen=True, repr=False, eq=False)
class Track:
    """One stream of one file: where its packets are, and how to decode them.

    Attributes
    ----------
    payload_offset
        How far past its position a packet's bytes start, or None if they don't lie in one piece.
    """

    source: Source
    stub: Stub
    packets: Packets
    payload_offset: int | None

    @classmethod
    def of(cls, source: Source, stub: Stub, packets: Packets) -> Track:
        if not len(packets.crc):
            return cls(source, stub, packets, 0)
        pos, size = int(packets.pos[0]), int(packets.size[0])
        if stub.format in _CHOPPED or packets.pos.min() < 0:
            return cls(source, stub, packets, None)
        data = memoryview(fetch.read(source, pos, pos + _MAX_PACKET_HEADER_BYTES + size))
        offsets = range(_MAX_PACKET_HEADER_BYTES)
        found = (i for i in offsets if zlib.crc32(data[i : i + size]) == packets.crc[0])
        return cls(source, stub, packets, next(found, None))


class PacketReader:
    """Reads a track's packets by number.

    Packets are cut straight from the file's bytes where they can be, and otherwise come from the
    demuxer. Either way they are checked against the index, which also supplies their timestamps.
    """

    def __init__(self, track: Track) -> None:
        self.track = track
        self._is_raw = track.payload_offset is not None
        self._requests: dict[tuple[int, int], tuple[int, int, Callable[[], bytes]]] = {}
        self._resources = ExitStack()
        self._stream: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def expect(self, start: int, stop: int) -> None:
        """Start to fetch packets that will be read soon."""
        if self._is_raw and start < stop and (start, stop) not in self._requests:
            self._requests[start, stop] = self._request(start, stop)

    def read(self, start: int, stop: int) -> Iterator[Numbered]:
        """Yield packets `start` to `stop`, each after its number."""
        index, stub = self.track.packets, self.track.stub
        first, last = (bisect_left(index.side_data, i, key=itemgetter(0)) for i in (start, stop))
        in_force = {kind: data for _, kind, data in index.side_data[:first]}
        side_data = {start: {k: v for k, v in in_force.items() if k in LASTING_SIDE_DATA}}
        for number, kind, data in index.side_data[first:last]:
            side_data.setdefault(number, {})[kind] = data

        time_base = stub.time_base
        for number, payload in enumerate(self._payloads(start, stop), start):
            packet = av.Packet(payload)
            packet.time_base = time_base
            packet.pts = index.pts.item(number)  # MISSING is FFmpeg's own mark for no value.
            packet.dts = index.dts.item(number)
            packet.duration = index.duration.item(number)
            packet.is_keyframe = bool(index.flags.item(number) & KEY)
            if index.may_hide_headers and number and packet.is_keyframe:
                self._check_headers(bytes(payload))
            if stub.side_data or number in side_data:
                for kind, data in (stub.side_data | side_data.get(number, {})).items():
                    set_side_data(packet, kind, data)
            yield number, packet

    def _check_headers(self, keyframe: bytes) -> None:
        """Refuse parameter sets that the index lacks: a later split would decode without them."""
        stub, index = self.track.stub, self.track.packets
        known = stub.extradata + b"".join(data for _, data in index.headers)
        known += b"".join(data for _, _, data in index.side_data)
        if stub.bitstream().has_new_parameter_sets(keyframe, known):
            raise VideoError(
                f"{self.track.source.name} changes its codec's settings in mid-file, which its "
                "tables don't show: download it first, or remux it as MKV"
            )

    def _payloads(self, start: int, stop: int) -> Iterator[Any]:
        for way in (self._raw, self._after_seek, self._from_start):
            if start < stop:
                for payload in way(start, stop):
                    yield payload
                    start += 1
        if start < stop:
            raise self.track.source.changed()

    def _request(self, start: int, stop: int) -> tuple[int, int, Callable[[], bytes]]:
        """Request the packets from `start` that one read can hold."""
        chosen = slice(start, min(stop, start + _MAX_PACKETS_PER_READ))
        begins = self.track.packets.pos[chosen] + (self.track.payload_offset or 0)
        ends = begins + self.track.packets.size[chosen]
        gaps = begins[1:] - ends[:-1]
        apart = (gaps < 0) | (gaps > MERGE_GAP_BYTES) | (ends[1:] - begins[0] > fetch.CHUNK_BYTES)
        count = int(apart.argmax()) + 1 if apart.any() else len(begins)
        begin, end = int(begins[0]), int(ends[count - 1])
        return start + count, begin, fetch.request(self.track.source, begin, end)

    def _raw(self, start: int, stop: int) -> Iterator[memoryview]:
        index = self.track.packets
        while self._is_raw and start < stop:
            self.expect(start, stop)
            end, begin, pending = self._requests.pop((start, stop))
            self.expect(end, stop)
            data = memoryview(pending())
            offsets = index.pos[start:end] + ((self.track.payload_offset or 0) - begin)
            for offset, size in zip(offsets.tolist(), index.size[start:end].tolist(), strict=True):
                payload = data[offset : offset + size]
                if len(index.crc) and zlib.crc32(payload) != index.crc.item(start):
                    self._is_raw = False  # Laced, stripped or compressed.
                    return
                yield payload
                start += 1

    def _after_seek(self, start: int, stop: int) -> Iterator[av.Packet[Any]]:
        index = self.track.packets
        recent = np.arange(max(0, start - _MAX_PACKETS_PER_READ), start)
        if self.track.stub.format in _SEEKS_BY_BYTE:
            # The first packets after a seek can be cut short, so land two packets early.
            targets, by_byte = np.unique(index.pos[recent])[::-1][2:], True
        else:
            keys = recent[index.flags[recent] & KEY != 0][::-1]
            targets, by_byte = np.maximum(index.pts[keys], index.dts[keys]), False
        if len(targets := targets[targets != MISSING]):
            stream = self._stream or self._open()
            with suppress(av.FFmpegError):
                stream.container.seek(
                    int(targets[0]), stream=stream, unsupported_byte_offset=by_byte
                )
                yield from self._matching(stream, start, stop)

    def _from_start(self, start: int, stop: int) -> Iterator[av.Packet[Any]]:
        yield from self._matching(self._open(), start, stop)

    def _open(self) -> Any:
        self._resources.close()
        stub, file = self.track.stub, fetch.SourceFile(self.track.source)
        streams = self._resources.enter_context(open_container(file, format=stub.format)).streams
        self._stream = streams[stub.stream]
        return self._stream

    def _matching(self, stream: Any, start: int, stop: int) -> Iterator[av.Packet[Any]]:
        """Yield the demuxed packets that the index lists next, until one has been passed by."""
        index = self.track.packets
        for packet in demux(stream):
            if packet.size == index.size[start] and zlib.crc32(packet) == index.crc[start]:
                yield packet
                if (start := start + 1) == stop:
                    return
            elif 0 <= index.pos[start] < (packet.pos or 0):
                return


def set_side_data(packet: av.Packet[Any], kind: Any, data: bytes) -> None:
    side = PacketSideData(packet_sidedata_type_from_literal(kind), len(data))  # type: ignore[call-arg]
    side.update(data)
    packet.set_sidedata(side)


def demux(*streams: Any) -> Iterator[av.Packet[Any]]:
    """Yield the streams' packets to the end of the file, flagging those that follow an error."""
    container = streams[0].container
    file, after_error, errors_at = container.file.file, False, None
    while True:
        try:
            for packet in container.demux(*streams):
                if packet.size:
                    if after_error:
                        packet.is_corrupt, after_error = True, False
                    yield packet
            return
        except av.FFmpegError:
            if after_error and errors_at == file.position:  # No headway.
                return
            after_error, errors_at = True, file.position
