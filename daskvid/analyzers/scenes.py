"""`Scenes`: find where a new shot begins."""

from collections.abc import Sequence

from daskvid.analyzers.protocol import Analyzer
from daskvid.analyzers.scaling import thumbnails
from daskvid.analyzers.settings import checked_number
from daskvid.media.frame import Frame
from daskvid.media.region import checked_region
from daskvid.vision.scenes import compare

#: A cut scores this many times the frame before it. Fast action scores high frame after frame.
SUDDENNESS = 2.0
#: Grey levels that a fade gains over two frames. A dim shot that hovers around black gains less.
MIN_FADE_RISE = 0.5


class Scenes(Analyzer):
    """Find hard cuts and fades through black, as ``scene_cut`` and ``scene_score``.

    ``scene_cut`` is true on the first frame of each new shot. Black frames belong to the shot
    before them, so a fade is marked where the picture returns. ``scene_score`` is the change from
    the previous selected frame that neither movement nor exposure explains: 0 for none, and around
    1 for an unrelated picture.

    Parameters
    ----------
    threshold : float
        The least score of a hard cut. Lower it to find cuts between similar views.
    black_level : float
        The mean grey level, of 255, below which a frame is black. 0 turns fades off.
    region : (x, y, width, height), optional
        Where to look.
    name : str
    """

    name = "scene"
    context = 2
    cost = 0.1

    def __init__(
        self,
        *,
        threshold: float | str = 0.3,
        black_level: float | str = 8,
        region: Sequence[float] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.threshold = checked_number(threshold, "threshold", 0, 2)
        self.black_level = checked_number(black_level, "black_level", 0, 255)
        self.region = checked_region(region)

    def process(self, frame: Frame) -> dict[str, bool | float]:
        now, *earlier = thumbnails(frame.crop(self.region))
        if not earlier:
            return {"cut": False, "score": 0.0}
        score, level, level_before = compare(now, earlier[0])
        leaves_black, is_unlike = level_before < self.black_level, score > self.threshold
        if level < self.black_level or not (leaves_black or is_unlike):
            return {"cut": False, "score": score}

        score_before, _, oldest_level = compare(earlier[0], earlier[-1])
        if leaves_black:
            is_cut = is_unlike or level - oldest_level > MIN_FADE_RISE
        else:
            # Suddenness needs two frames of a shot to go by: a quick fade's first one won't do.
            has_history = len(earlier) == self.context and oldest_level >= self.black_level
            is_cut = has_history and score > SUDDENNESS * score_before
        return {"cut": is_cut, "score": score}
