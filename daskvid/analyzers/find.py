"""Find pictures of objects in frames."""

from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from daskvid.analyzers.detections import Detections
from daskvid.analyzers.protocol import Analyzer
from daskvid.media.region import checked_region
from daskvid.vision import sift
from daskvid.vision.pictures import Picture
from daskvid.vision.points import Floats, Ints
from daskvid.vision.search import Extractor, Search, Sighting
from daskvid.vision.surf import cpu
from daskvid.vision.surf.options import Options

if TYPE_CHECKING:
    from daskvid.media.frame import Frame

type Pictures = Picture | Sequence[Picture]

GPU_BATCH = 16  # Enough frames for one chunk's transfers to overlap another's kernels.
FEWEST_MATCHES = 5  # Any four points fit a homography.


class Find(Analyzer):
    """Find every copy of one or more flat, textured objects, such as logos, covers and signs.

    Each frame gets ``match_count``, and for each copy ``match_box``, ``match_corners`` (the
    target's corners, clockwise from its top left), ``match_label`` and ``match_score`` (how many
    of the target's points match).

    Parameters
    ----------
    target : path, ndarray, list of those, or dict
        A picture, several pictures of one object, or a dict of labels to either. Arrays are grey,
        RGB or RGBA uint8. With no dict, the label is the first file's stem, or ``"target"``.
    features : {"surf", "sift"}
        ``"sift"`` uses OpenCV's SIFT, which ignores `threshold`, `upright` and `extended`.
    threshold, upright, extended
        As in `surf`.
    min_matches : int
        The fewest points of a target that make a copy.
    device : {"cpu", "cuda"}
        ``"cuda"`` computes and matches SURF on the workers' GPUs, and raises where there is none.
    tasks_per_gpu : int
        On a cluster, how many decoding tasks share one unit of the ``GPU`` resource.
    region : (x, y, width, height), optional
        Search only this part of each frame.
    name : str
        Names the result's variables.

    Examples
    --------
    >>> dv.analyze("match.mkv", dv.Find({"acme": "acme.png"})).compute()  # doctest: +SKIP
    """

    name = "match"
    cost = 10
    axes = MappingProxyType({"corners": ("corner", "xy")})

    def __init__(
        self,
        target: Pictures | Mapping[str, Pictures],
        *,
        features: str = "surf",
        threshold: float = 400,
        upright: bool = False,
        extended: bool = False,
        min_matches: int = 8,
        device: str = "cpu",
        tasks_per_gpu: int = 4,
        region: tuple[int, int, int, int] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.region = checked_region(region)
        self.options = Options(threshold, upright, extended, device)
        _require_count("min_matches", min_matches, FEWEST_MATCHES)
        _require_count("tasks_per_gpu", tasks_per_gpu, 1)
        if features not in ("surf", "sift"):
            raise ValueError(f"features must be 'surf' or 'sift', not {features!r}")
        if device == "cuda":
            if features == "sift":
                raise ValueError('features="sift" runs only on the CPU: drop it or device="cuda"')
            self.batch_size, self.cost = GPU_BATCH, 1
            self.resources = {"GPU": 1 / tasks_per_gpu}

        # Targets are always described on the CPU, since the caller's machine may have no GPU.
        self.extract: Extractor = (
            sift.features if features == "sift" else partial(cpu.features, options=self.options)
        )
        self.search = Search(_labelled(target), self.extract, min_matches)

    def setup(self) -> None:
        """Take this thread's share of a GPU, if one is to be used."""
        if self.options.device == "cuda":
            from daskvid.vision.surf.gpu import GpuSurf

            self._gpu = GpuSurf(self.options, self.search.gallery)

    def process_batch(self, frames: Sequence[Frame]) -> list[Detections]:
        """Return the copies in each frame."""
        parts = [frame.crop(self.region) for frame in frames]
        if self.options.device == "cuda":
            matched = self._gpu([part.gray for part in parts])
        else:
            matched = [self._match_on_cpu(part) for part in parts]
        return [
            _detections(self.search.locate(points, matches), part)
            for part, (points, matches) in zip(parts, matched, strict=True)
        ]

    def process(self, frame: Frame) -> Detections:
        """Return the copies in one frame."""
        return self.process_batch([frame])[0]

    def _match_on_cpu(self, frame: Frame) -> tuple[Floats, Ints]:
        points, descriptors = self.extract(frame.gray)
        return points, self.search.gallery.match(points, descriptors)


def _detections(sightings: Sequence[Sighting], part: Frame) -> Detections:
    """Move `sightings` from `part` to the whole frame. Boxes stop at the edge; corners do not."""
    corners = np.array([sighting.corners for sighting in sightings], np.float32).reshape(-1, 4, 2)
    visible = corners.clip(0, part.gray.shape[::-1])
    low, high = visible.min(axis=1), visible.max(axis=1)
    origin = np.array(part.origin, np.float32)
    return Detections(
        box=np.hstack([low + origin, high - low]),
        score=[sighting.matches for sighting in sightings],
        label=[sighting.label for sighting in sightings],
        corners=corners + origin,
    )


def _labelled(target: Any) -> dict[str, Sequence[Picture]]:
    """Return the pictures of each label."""
    if not isinstance(target, Mapping):
        first = next(iter(_listed(target)), None)
        target = {Path(first).stem if isinstance(first, str | PathLike) else "target": target}
    labelled = {label: _listed(pictures) for label, pictures in target.items()}
    if not labelled or not all(labelled.values()):
        raise ValueError("Find needs at least one picture of each target")
    for label in labelled:
        if not isinstance(label, str) or not label:
            raise ValueError(f"A target's label must be a non-empty string, not {label!r}")
    return labelled


def _listed(pictures: Any) -> Sequence[Picture]:
    return pictures if isinstance(pictures, list | tuple) else [pictures]


def _require_count(name: str, value: int, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}")
