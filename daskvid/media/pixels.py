"""Turn a decoded picture into 8-bit, full-range, upright pixels."""

import threading
from dataclasses import dataclass
from functools import cache
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter
from numpy.typing import NDArray

from daskvid.media.hdr import is_hdr, tone_map

type Image = NDArray[np.uint8]

FORMATS = {"rgb": "rgb24", "bgr": "bgr24", "gray": "gray"}
_VIDEO_BLACK, _VIDEO_WHITE = 16, 235


@dataclass(frozen=True)
class Orientation:
    """How to turn a stored picture upright: transpose it, and then flip it."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> Orientation:
        """Read the display matrix, to the nearest quarter turn."""
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
            return cls()
        # A stored point (x, y) is shown at (ax + cy, bx + dy).
        a, b, _, c, d = np.frombuffer(bytes(matrix), dtype=np.int32)[:5].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def matrix(self) -> list[int]:
        """Return the display matrix that `of` reads as this turn."""
        x, y = (-(2**16) if flips else 2**16 for flips in (self.flip_x, self.flip_y))
        a, b, c, d = (0, y, x, 0) if self.transpose else (x, 0, 0, y)
        return [a, b, 0, c, d, 0, 0, 0, 2**30]

    def turn_size(self, width: int, height: int) -> tuple[int, int]:
        """Return the upright size for the stored one, or the reverse."""
        return (height, width) if self.transpose else (width, height)

    def turn(self, image: Any) -> Any:
        if self.transpose:
            image = cv2.transpose(image)
        if self.flip_x or self.flip_y:
            image = cv2.flip(image, -1 if self.flip_x and self.flip_y else int(self.flip_x))
        return image


class _Reformatters(threading.local):
    """Each thread's scalers. Setting one up takes longer than a conversion, and holds the GIL."""

    def __init__(self) -> None:
        self.by_target: dict[tuple[Any, ...], VideoReformatter] = {}

    def get(self, *target: Any) -> VideoReformatter:
        if target not in self.by_target:
            if len(self.by_target) > 16:
                self.by_target.clear()
            self.by_target[target] = VideoReformatter()
        return self.by_target[target]


_reformatters = _Reformatters()


def reformat(frame: av.VideoFrame, width: int, height: int, format: str, **options: Any) -> Any:
    """Scale and convert a frame with FFmpeg, on this thread alone."""
    shrinks = width < frame.width or height < frame.height
    return _reformatters.get(width, height, format).reformat(
        frame,
        width,
        height,
        format,
        interpolation=Interpolation.AREA if shrinks else Interpolation.BILINEAR,
        threads=1,
        **options,
    )


def convert(frame: av.VideoFrame, width: int, height: int, format: str) -> Image:
    """Return the picture as stored, at a size, in one of `FORMATS`."""
    if is_hdr(frame):
        rgb = tone_map(reformat(frame, width, height, "rgb48le").to_ndarray(), frame)
        codes = {"bgr": cv2.COLOR_RGB2BGR, "gray": cv2.COLOR_RGB2GRAY}
        return cv2.cvtColor(rgb, codes[format]) if format in codes else rgb
    if format == "gray" and (bits := _luma_bits(frame.format.name)):
        return _gray_from_luma(frame, bits, width, height)
    converted = reformat(frame, width, height, FORMATS[format], dst_color_range=ColorRange.JPEG)
    return np.ascontiguousarray(converted.to_ndarray())


def resize(image: Any, width: int, height: int) -> Any:
    """Scale an array, averaging when it shrinks."""
    # OpenCV averages quickly only when it halves, so halve first while there is room.
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        rows, columns = image.shape[0] // 2, image.shape[1] // 2
        even = image[: 2 * rows, : 2 * columns]
        image = cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA)
    if image.shape[:2] == (height, width):
        return image
    shrinks_much = image.shape[1] > 2 * width or image.shape[0] > 2 * height
    method = cv2.INTER_AREA if shrinks_much else cv2.INTER_LINEAR_EXACT
    return cv2.resize(image, (width, height), interpolation=method)


@cache
def _luma_bits(name: str) -> int:
    """Return the depth of a format whose first plane is plain luma, or else 0."""
    format = av.VideoFormat(name)
    is_plain = name.startswith("yuv") and format.is_planar and not format.is_big_endian
    return format.components[0].bits if is_plain and "msb" not in name else 0


def _gray_from_luma(frame: av.VideoFrame, bits: int, width: int, height: int) -> Image:
    """Stretch the luma plane to full range, at a tenth of the cost of FFmpeg's conversion."""
    plane = frame.planes[0]
    dtype = np.dtype(np.uint8 if bits == 8 else np.uint16)
    if plane.line_size < 0:
        return reformat(frame, width, height, "gray").to_ndarray()
    strides = (plane.line_size, dtype.itemsize)
    luma: Any = np.ndarray((frame.height, frame.width), dtype, plane, strides=strides)
    luma = resize(luma, width, height)
    if frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj"):
        gain, offset = 255 / (2**bits - 1), 0.0
    else:
        stretch = 255 / (_VIDEO_WHITE - _VIDEO_BLACK)
        gain, offset = stretch / 2 ** (bits - 8), -_VIDEO_BLACK * stretch
    if bits == 8:  # These two are the quickest that OpenCV and NumPy have for bytes.
        gray: Any = cv2.transform(luma, np.array([[gain, offset]])) if offset else luma.copy()
        return gray
    return cv2.addWeighted(luma, gain, luma, 0, offset, dtype=cv2.CV_8U)
