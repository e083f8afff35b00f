"""`Quality`: find black, frozen, blurred and interlaced frames."""

import math
from collections.abc import Sequence

import numpy as np

from daskvid.analyzers.protocol import Analyzer
from daskvid.analyzers.scaling import thumbnails
from daskvid.analyzers.settings import checked_count, checked_number, checked_share
from daskvid.media.frame import Frame
from daskvid.media.pixels import Image
from daskvid.media.region import checked_region
from daskvid.vision.quality import SPAN, blur_and_combing, darkness_and_change

#: A picture isn't frozen if any spot changes by more grey levels than this, however small it is.
MAX_FROZEN_SPOT_CHANGE = 10
#: Formats whose first plane is plain 8-bit luma.
_LUMA_FIRST = frozenset(
    f"yuv{kind}{chroma}p" for kind in ("", "j", "a") for chroma in (410, 411, 420, 422, 440, 444)
)


class Quality(Analyzer):
    """Find faults in the picture. Each has a flag, and the measure behind it.

    ======================  =====================  ==============================================
    ``quality_black``       ``quality_darkness``   The share of the picture that is black.
    ``quality_frozen``      ``quality_change``     The mean change in grey level since the
                                                   previous selected frame. NaN for the first.
    ``quality_blurred``     ``quality_blur``       The width of the sharper edges, from 1 to 12
                                                   pixels. NaN for a picture with no edges.
    ``quality_interlaced``  ``quality_combing``    The share of the picture with comb teeth.
    ======================  =====================  ==============================================

    The defaults for black and frozen frames are those of FFmpeg's blackdetect and freezedetect.

    Parameters
    ----------
    black_level : int
        The lightest grey level, of 255, that counts as black.
    min_darkness : float or str
        A frame with this share of black is black.
    max_change : float
        A frame that changes no more than this, and in no spot by much, is frozen.
    max_blur : float
        A frame with wider edges is blurred.
    max_combing : float or str
        A frame with a larger share of comb teeth is interlaced.
    region : (x, y, width, height), optional
        Where to look.
    name : str
    """

    name = "quality"
    context = 1
    cost = 0.1

    def __init__(
        self,
        *,
        black_level: int | str = 25,
        min_darkness: float | str = 0.98,
        max_change: float | str = 0.255,
        max_blur: float | str = 5,
        max_combing: float | str = 0.01,
        region: Sequence[float] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.black_level = checked_count(black_level, "black_level", 0, 255)
        self.min_darkness = checked_share(min_darkness, "min_darkness")
        self.max_change = checked_number(max_change, "max_change", 0, 255)
        self.max_blur = checked_number(max_blur, "max_blur", 1, SPAN)
        self.max_combing = checked_share(max_combing, "max_combing")
        self.region = checked_region(region)

    def process(self, frame: Frame) -> dict[str, bool | float]:
        part = frame.crop(self.region)
        pictures = thumbnails(part)
        darkness, change, spot = darkness_and_change(pictures[0], pictures[-1], self.black_level)
        change = change if frame.earlier else math.nan
        blur, combing = blur_and_combing(*self._full_size_lines(part))
        return {
            "black": darkness >= self.min_darkness,
            "frozen": change <= self.max_change and spot <= MAX_FROZEN_SPOT_CHANGE,
            "blurred": blur > self.max_blur,
            "interlaced": combing > self.max_combing,
            "darkness": darkness,
            "change": change,
            "blur": blur,
            "combing": combing,
        }

    def _full_size_lines(self, part: Frame) -> tuple[Image, int]:
        """Return rows of luma and their width. Few are read, so the decoder's own will do."""
        picture = part.av
        plane = picture.planes[0]
        if self.region or picture.format.name not in _LUMA_FIRST or plane.line_size < 0:
            return part.gray, part.size[0]
        return np.ndarray((plane.height, plane.line_size), np.uint8, plane), plane.width
