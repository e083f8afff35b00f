"""Settle what an output's pictures are like, from the source's first."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av
from av.video.reformatter import ColorRange

from daskvid.media.formats import CODECS, Encoding
from daskvid.media.frame import fit_size
from daskvid.media.hdr import is_hdr
from daskvid.media.pixels import Orientation
from daskvid.media.sidecar import Sidecar
from daskvid.media.stub import INTERLACED_FIELD_ORDERS

# FFmpeg's numbers for colour tags and field orders.
_RGB, _BT709, _UNSPECIFIED = 0, 1, 2
PROGRESSIVE, _TOP_FIRST = 1, 2
#: A timescale within these bounds can time any frame, and still fits MP4's 32 bits.
_MIN_TIMESCALE, _MAX_TIMESCALE = 10_000, 1_200_000
#: SVT-AV1 takes no higher nominal rate. Timestamps aren't bound by it.
_MAX_RATE = 240


@dataclass(frozen=True)
class Layout:
    """The pictures of one output.

    Attributes
    ----------
    colours
        The colour tags, by the names that a codec context has for them.
    orientation
        The turn that is left to the player. Only a lossless copy has one.
    timescale
        Ticks in a second.
    is_resized
        Whether the user chose a size.
    """

    width: int
    height: int
    pix_fmt: str
    aspect: Fraction
    colours: dict[str, int]
    chroma_location: int
    field_order: int
    orientation: Orientation
    rate: Fraction
    timescale: int
    tone_maps: bool
    is_resized: bool
    source_is_interlaced: bool


def choose_layout(
    sidecar: Sidecar, encoding: Encoding, first: av.VideoFrame, filtered: tuple[int, int] | None
) -> Layout:
    """Return the layout for a source whose `first` picture filters leave at the size `filtered`."""
    stub, orientation = sidecar.track.stub, sidecar.orientation
    is_resized = bool(encoding.width or encoding.height)
    is_verbatim = encoding.is_lossless and not (filtered or is_resized)
    kept = orientation if is_verbatim else Orientation()

    size = filtered or (first.width, first.height)
    aspect = stub.ratio("sample_aspect_ratio", 1)
    if orientation.transpose and not is_verbatim:
        size, aspect = filtered or size[::-1], 1 / aspect
    width, height = fit_size(size, encoding.width, encoding.height)
    if not encoding.is_lossless:
        width, height = (max(2, side // 2 * 2) for side in (width, height))
    if encoding.width and encoding.height:  # The picture keeps its shape on screen.
        aspect = (aspect * Fraction(size[0] * height, size[1] * width)).limit_denominator(1000)

    tone_maps = is_hdr(first) and (bool(filtered) or encoding.codec == "h264")
    pix_fmt = _pixel_format(encoding, av.VideoFormat("rgb24") if filtered else first.format)
    field_order = stub.settings.get("field_order", 0)
    is_interlaced = first.interlaced_frame or field_order in INTERLACED_FIELD_ORDERS
    if encoding.deinterlace is not False or not is_interlaced or is_resized or filtered:
        field_order = PROGRESSIVE
    elif field_order not in INTERLACED_FIELD_ORDERS:
        field_order = _TOP_FIRST

    return Layout(
        *(width, height, pix_fmt, aspect),
        colours=_colours(encoding, first, av.VideoFormat(pix_fmt), tone_maps),
        chroma_location=first.chroma_location if is_verbatim else 0,
        field_order=field_order,
        orientation=kept,
        rate=_nominal_rate(sidecar),
        timescale=_timescale(sidecar),
        tone_maps=tone_maps,
        is_resized=is_resized,
        source_is_interlaced=is_interlaced,
    )


def _pixel_format(encoding: Encoding, source: av.VideoFormat) -> str:
    if encoding.codec == "prores":
        return "yuv444p10le" if encoding.preset == "4444" else "yuv422p10le"
    if encoding.is_lossless:
        formats: Any = av.Codec(CODECS["ffv1"].encoder, "w").video_formats
        has_alpha = source.has_palette or any(part.is_alpha for part in source.components)
        name = "bgra" if source.has_palette else source.name.replace("yuvj", "yuv")
        best, _ = av.codec.find_best_pix_fmt_of_list(formats, name, has_alpha)
        assert best
        return best.name
    is_deep = encoding.codec != "h264" and source.components[0].bits > 8
    return "yuv420p10le" if is_deep else "yuv420p"


def _colours(
    encoding: Encoding, first: av.VideoFrame, target: av.VideoFormat, tone_maps: bool
) -> dict[str, int]:
    matrix, primaries, transfer = first.colorspace, first.color_primaries, first.color_trc
    if tone_maps:
        matrix = primaries = transfer = _BT709
    if target.is_rgb:
        matrix, levels = _RGB, int(ColorRange.JPEG)
    elif first.format.is_rgb or first.format.has_palette:
        matrix, levels = _BT709, ColorRange.MPEG
    else:
        matrix = _UNSPECIFIED if matrix == _RGB else matrix
        levels = levels_of(first) if encoding.is_lossless else ColorRange.MPEG
    tags = {"colorspace": matrix, "color_primaries": primaries, "color_trc": transfer}
    return {name: int(value) for name, value in (tags | {"color_range": levels}).items()}


def levels_of(picture: av.VideoFrame) -> int:
    """Return a picture's range, which some formats give by name and some by custom."""
    if picture.format.name.startswith("yuvj"):
        return ColorRange.JPEG
    is_video = picture.format.name.startswith("yuv")
    return picture.color_range or (ColorRange.MPEG if is_video else ColorRange.JPEG)


def _nominal_rate(sidecar: Sidecar) -> Fraction:
    declared = sidecar.track.stub.ratio("framerate", 25)
    average = len(sidecar.timeline) / sidecar.timeline.duration
    is_true = math.isclose(declared, average, rel_tol=0.02)
    rate = declared if is_true else Fraction(average).limit_denominator(1001)
    return min(max(rate, Fraction(1)), Fraction(_MAX_RATE))


def _timescale(sidecar: Sidecar) -> int:
    ticks = sidecar.track.stub.time_base.denominator
    return ticks * math.ceil(_MIN_TIMESCALE / ticks) if ticks <= _MAX_TIMESCALE else 90_000
