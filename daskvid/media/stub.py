"""The context stub: all that a worker needs to build a stream's decoder."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av
from av.stream import Stream

from daskvid.media.bitstream import Bitstream
from daskvid.media.container import MAX_PIXELS

INTERLACED_FIELD_ORDERS = range(2, 6)
_SETTINGS = {
    "video": (
        *("width", "height", "pix_fmt", "bits_per_coded_sample", "bits_per_raw_sample"),
        *("color_range", "color_primaries", "color_trc", "colorspace", "chroma_sample_location"),
        *("field_order", "reorder_depth"),
    ),
    "audio": ("sample_rate", "bit_rate", "bits_per_raw_sample", "initial_padding"),
}
#: Stream side data that a decoder would copy to each frame.
_FRAME_SIDE_DATA = ("display_matrix", "mastering_display_metadata", "content_light_level")


@dataclass(frozen=True)
class Stub:
    """A stream's codec parameters, as plain data.

    A decoder made from these costs the same for a video of any length. Opening the container for
    one would parse its whole index in every task.

    Attributes
    ----------
    format, stream, stream_id
        The demuxer's name, and the stream's position and own identifier in the container.
    codec, decoder
        For example ``"av1"`` and ``"libdav1d"``.
    settings, ratios, options
        Attributes and options of the codec context.
    """

    format: str
    stream: int
    stream_id: int
    codec: str
    decoder: str
    extradata: bytes
    codec_tag: bytes
    ticks: tuple[int, int]
    settings: dict[str, Any]
    ratios: dict[str, tuple[int, int]]
    options: dict[str, str]
    side_data: dict[str, bytes]

    @classmethod
    def of(cls, stream: Stream) -> Stub:
        context: Any = stream.cctx
        settings = {name: getattr(context, name) for name in _SETTINGS[stream.type]}
        ratios = {}
        if isinstance(stream, av.VideoStream):
            ratios = {
                "sample_aspect_ratio": stream.sample_aspect_ratio,
                "framerate": stream.guessed_rate or stream.average_rate,
            }
            options = {"max_pixels": str(MAX_PIXELS)}
        else:
            settings |= {"layout": context.layout.name, "format": context.format.name}
            options = {"block_align": str(context.block_align)}
        return cls(
            format=stream.container.format.name.partition(",")[0],
            stream=stream.index,
            stream_id=stream.id,
            codec=context.codec.canonical_name,
            decoder=context.name,
            extradata=context.extradata or b"",
            codec_tag=context.codec_tag.encode("latin-1"),
            ticks=(stream.time_base.numerator, stream.time_base.denominator),
            settings={name: value for name, value in settings.items() if value is not None},
            ratios={name: (r.numerator, r.denominator) for name, r in ratios.items() if r},
            options=options,
            side_data={k: v for k, v in context.coded_side_data.items() if k in _FRAME_SIDE_DATA},
        )

    @property
    def time_base(self) -> Fraction:
        return Fraction(*self.ticks)

    def ratio(self, name: str, default: int) -> Fraction:
        """Return ``"framerate"`` or ``"sample_aspect_ratio"``, if the container gives it."""
        return Fraction(*self.ratios.get(name, (default, 1)))

    def bitstream(self) -> Bitstream:
        return Bitstream(self.codec, self.extradata)

    def new_decoder(self, threads: int = 1, options: dict[str, str] | None = None) -> Any:
        context = av.CodecContext.create(self.decoder, "r")
        for name, value in self.settings.items():
            setattr(context, name, value)
        for name, ratio in self.ratios.items():
            setattr(context, name, Fraction(*ratio))
        context.extradata = self.extradata or None
        context.codec_tag = self.codec_tag
        context.pkt_timebase = self.time_base
        context.options = {**self.options, **(options or {})}
        context.thread_count = threads
        context.thread_type = "AUTO"
        return context
