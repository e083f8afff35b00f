"""`Motion`: find what moves in front of a fixed camera."""

from collections.abc import Sequence

from daskvid.analyzers.detections import Detections
from daskvid.analyzers.protocol import Analyzer
from daskvid.analyzers.scaling import THUMBNAIL_SIDE, boxes_in_frame, thumbnails
from daskvid.analyzers.settings import checked_count, checked_share
from daskvid.media.frame import Frame
from daskvid.media.region import checked_region
from daskvid.vision.motion import changed_patches


class Motion(Analyzer):
    """Find what has changed since the previous selected frame.

    ``motion_share`` is the changed share of the picture, from 0 to 1. ``motion_count`` and
    ``motion_box`` give the patches that it forms, and ``motion_score`` each patch's own share.

    Parameters
    ----------
    threshold : int
        A pixel has changed if it differs by more than this many grey levels, of 255.
    min_share : float or str
        The least changed share of the picture that gets a box, such as ``0.001`` or ``"0.1%"``.
    resolution : int
        Pictures are compared with their longer side shrunk to this, which averages out noise.
        Raise it for small, distant objects.
    region : (x, y, width, height), optional
        Where to look. Shares are then of the region.
    name : str
    """

    name = "motion"
    context = 1
    cost = 0.1

    def __init__(
        self,
        *,
        threshold: int | str = 12,
        min_share: float | str = 0.0005,
        resolution: int | str = THUMBNAIL_SIDE,
        region: Sequence[float] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.threshold = checked_count(threshold, "threshold", 0, 254)
        self.min_share = checked_share(min_share, "min_share")
        self.resolution = checked_count(resolution, "resolution", 16, 8192)
        self.region = checked_region(region)

    def process(self, frame: Frame) -> dict[str, Detections | float]:
        part = frame.crop(self.region)
        pictures = thumbnails(part, self.resolution)
        now, before = pictures[0], pictures[-1]  # The first frame is compared with itself.
        share, boxes, shares = changed_patches(now, before, self.threshold, self.min_share)
        return {"": Detections(boxes_in_frame(boxes, now, part), shares), "share": share}
