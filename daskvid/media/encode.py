"""Encode a run of frames as one part of an output."""

import io
import json
import os
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.codec.context import Flags
from av.video.frame import PictureType

from daskvid.media.formats import CODECS, Encoding
from daskvid.media.frame import Frame
from daskvid.media.layout import PROGRESSIVE, Layout
from daskvid.media.render import Renderer
from daskvid.media.spool import Scratch, Spool
from daskvid.media.timeline import Numbers, Timeline


@dataclass
class EncodedPart:
    """Consecutive frames that decode by themselves.

    Attributes
    ----------
    header
        The encoder's extradata. Parts can be joined only if theirs agree.
    numbers
        The source frame that each packet shows.
    keyframes, damaged, rescaled
        The source frames that start a GOP, that were concealed, and whose size had changed.
    """

    header: bytes
    packets: Spool
    numbers: list[int] = field(default_factory=list)
    keyframes: list[int] = field(default_factory=list)
    damaged: list[int] = field(default_factory=list)
    rescaled: list[int] = field(default_factory=list)

    def __sizeof__(self) -> int:
        return self.packets.__sizeof__()

    def pack(self) -> bytes:
        """Return a zip, whose checksums find any damage."""
        lists = {name: value for name, value in vars(self).items() if isinstance(value, list)}
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            archive.writestr("frames.json", json.dumps(lists))
            archive.writestr("header", self.header)
            for i, packet in enumerate(self.packets):
                archive.writestr(str(i), packet)
        return buffer.getvalue()

    @classmethod
    def unpack(cls, data: bytes, scratch: Scratch) -> EncodedPart:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            lists = json.loads(archive.read("frames.json"))
            packets = (archive.read(str(i)) for i in range(len(lists["numbers"])))
            return cls(archive.read("header"), Spool(scratch, packets), **lists)


def configure(context: Any, encoding: Encoding, layout: Layout, threads: int = 1) -> None:
    """Set up an encoder. Its header must not depend on `threads`, nor on the frames."""
    codec = CODECS[encoding.codec]
    context.width, context.height, context.pix_fmt = layout.width, layout.height, layout.pix_fmt
    context.time_base, context.framerate = Fraction(1, layout.timescale), layout.rate
    context.sample_aspect_ratio, context.field_order = layout.aspect, layout.field_order
    for name, value in layout.colours.items():
        setattr(context, name, value)
    context.chroma_sample_location = layout.chroma_location
    context.bit_rate, context.gop_size = 0, codec.gop
    context.thread_count, context.thread_type = threads, "AUTO"
    context.flags |= Flags.global_header
    if layout.field_order != PROGRESSIVE and encoding.codec in ("h264", "prores"):
        context.flags |= Flags.interlaced_dct

    os.environ.setdefault("SVT_LOG", "1")  # Errors only. It has no other way to be quiet.
    options = {
        "hevc": {"x265-params": f"log-level=none:info=0:pools={threads}:frame-threads=1"},
        "av1": {"svtav1-params": f"lp={min(threads, 6)}"},
        "vp9": {"row-mt": str(int(threads > 1))},
        "ffv1": {"level": "3", "slicecrc": "1"},
    }.get(encoding.codec, {})
    chosen = {"crf": encoding.crf, codec.preset_option: encoding.preset}
    context.options = options | {k: str(v) for k, v in chosen.items() if v is not None}


def open_encoder(encoding: Encoding, layout: Layout, threads: int = 1) -> Any:
    context = av.CodecContext.create(CODECS[encoding.codec].encoder, "w")
    configure(context, encoding, layout, threads)
    context.open()
    return context


def to_ticks(seconds: Any, timescale: int | Fraction) -> Numbers:
    """Return ascending times as whole ticks, with no two alike."""
    steps = np.arange(len(seconds))
    ticks = np.rint(seconds * float(timescale)).astype(np.int64)
    return np.maximum.accumulate(ticks - steps) + steps


def encode_part(
    frames: Iterable[Frame],
    numbers: range,
    timeline: Timeline,
    encoding: Encoding,
    layout: Layout,
    scratch: Scratch,
    threads: int,
) -> EncodedPart:
    """Encode `frames`, which are the first of `numbers` or all of them."""
    encoder, render = open_encoder(encoding, layout, threads), Renderer(layout)
    part = EncodedPart(encoder.extradata or b"", Spool(scratch))
    edges = timeline.edges[numbers.start : numbers.stop + 1]
    ticks = to_ticks(edges - edges[0], layout.timescale).tolist()
    number_at = dict(zip(ticks, numbers, strict=False))
    is_verbatim = encoding.is_lossless and not layout.is_resized

    def keep(packets: list[av.Packet[Any]]) -> None:
        for packet in packets:
            part.packets.append(packet)
            part.numbers.append(number := number_at[packet.pts])
            if packet.is_keyframe:
                part.keyframes.append(number)

    for i, frame in enumerate(frames):
        picture = render(frame)
        picture.pts, picture.duration = ticks[i], ticks[i + 1] - ticks[i]
        picture.time_base, picture.pict_type = encoder.time_base, PictureType.NONE
        for name, value in layout.colours.items():  # ProRes takes its tags from each picture.
            setattr(picture, name, value)
        keep(encoder.encode(picture))
        if frame.damaged:
            part.damaged.append(frame.number)
        if is_verbatim and (frame.av.width, frame.av.height) != (layout.width, layout.height):
            part.rescaled.append(frame.number)
    keep(encoder.encode(None))
    return part
