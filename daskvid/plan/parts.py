"""Cut a run of frames into parts that are encoded apart."""

import math
from dataclasses import dataclass

import numpy as np

from daskvid.media.sidecar import Estimate, Sidecar
from daskvid.media.timeline import Numbers
from daskvid.plan.selection import Selection
from daskvid.plan.splits import SplitRule, nearest

#: A part holds whole GOPs of the output, up to about this many pixels.
_PART_PIXELS = 250 * 1280 * 720
#: Some scenes take far longer to encode than others, so each worker should get several parts.
_PARTS_PER_WORKER = 8
#: With costly filters, parts this short are worth the keyframe that each adds.
_LEAST_FILTERED_FRAMES = 24
#: An encoder takes this many frames to repay its start, even if they are all keyframes.
_LEAST_FRAMES = 8


@dataclass(frozen=True)
class PartRule(SplitRule):
    """Parts of equal length, seldom much shorter than a GOP: each starts with a keyframe.

    Attributes
    ----------
    gop
        The most frames in one of the output's GOPs.
    """

    gop: int = 250

    def count_for(self, size: int, selection: Selection, estimate: Estimate | None = None) -> int:
        if self.bytes:
            return super().count_for(size, selection, estimate)
        frames, pixels = estimate or Estimate.by_size(size)
        # The plan may use fewer, so allow for a low guess.
        return min(self.count, max(self.workers, self._parts(frames, pixels)))

    def _parts(self, frames: float, pixels: int) -> int:
        most = min(_PART_PIXELS / pixels, frames / (self.workers * _PARTS_PER_WORKER))
        length = self.gop * max(1, int(most // self.gop))
        parts = self.workers * math.ceil(frames / length / self.workers)
        least = max(_LEAST_FRAMES, self.gop // 2)
        if self.cost:
            least = min(least, _LEAST_FILTERED_FRAMES)
        return max(1, min(parts, int(frames // least), self.count))

    def _cut_by_work(self, sidecar: Sidecar, frames: Numbers) -> Numbers:
        count = self._parts(len(frames), sidecar.width * sidecar.height)
        cuts = np.arange(1, count) * len(frames) // count
        # To start inside a source's GOP, a part decodes that GOP's start again. Where that would
        # outweigh the encoding, the GOP is cut only to give each worker a share.
        starts = sidecar.timeline.gop_frame[sidecar.timeline.gop_of(frames[cuts])]
        is_cheap = frames[cuts] - starts <= 2 * len(frames) / count
        if not is_cheap.all():
            shares = np.arange(1, self.workers) * len(frames) / self.workers
            is_cheap[nearest(cuts.astype(float), shares)] = True
            return np.where(is_cheap, cuts, starts - frames[0])
        return cuts
