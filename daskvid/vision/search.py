"""Search frames for target pictures."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from daskvid.vision.homography import copies, hull_area
from daskvid.vision.matching import NO_MATCH, Gallery
from daskvid.vision.pictures import OPAQUE, Picture, gray_and_alpha
from daskvid.vision.points import Floats, Gray, Ints, X, Y

type Extractor = Callable[[Gray], tuple[Floats, Floats]]

# A target's longer side is brought within these, so that its scales overlap those in a frame.
SHORTEST, LONGEST = 256, 800
PADDING = 64  # Lets filters reach a target's edges.
# What shows through a transparent target is unknown, so it is sought on a dark and a light ground.
GROUNDS = (0, 255)
MAX_OVERLAP = 0.5  # Two sightings of one label that share more of the smaller are the same thing.
PIXEL_CENTRE = 0.5  # Points count from the centre of the first pixel, and boxes from its corner.


class Sighting(NamedTuple):
    """One copy of a target in a frame."""

    label: str
    corners: Floats
    matches: int


class View(NamedTuple):
    """One way that a target can look."""

    label: str
    outline: Floats
    span: float


class Search:
    """The features of some targets, and how to find them among a frame's.

    Parameters
    ----------
    targets : mapping of str to sequence of pictures
    extract : callable
        Returns the points and descriptors of a grey image.
    min_matches : int
        The fewest points of a target that make a sighting.
    """

    def __init__(
        self, targets: Mapping[str, Sequence[Picture]], extract: Extractor, min_matches: int
    ) -> None:
        self.min_matches = min_matches
        self.views: list[View] = []
        features = []
        for label, pictures in targets.items():
            for number, picture in enumerate(pictures, start=1):
                looks = list(_looks(picture, extract))
                most = max(len(points) for _, points, _ in looks)
                if most < min_matches:
                    which = f"Picture {number} of target" if len(pictures) > 1 else "Target"
                    raise ValueError(
                        f"{which} {label!r} has only {most} features and a match needs "
                        f"{min_matches}: use a picture with more detail or contrast"
                    )
                for outline, points, descriptors in looks:
                    if len(points) >= min_matches:
                        self.views.append(View(label, outline, hull_area(points)))
                        features.append((points, descriptors))
        self.gallery = Gallery.of(features)

    def locate(self, points: Floats, matches: Ints) -> list[Sighting]:
        """Return the sightings, best first, given a frame's points and their gallery matches."""
        sightings = []
        for view, partners in zip(self.views, matches.T, strict=True):
            matched = partners != NO_MATCH
            source, found = self.gallery.points[partners[matched]], points[matched]
            for corners, count in copies(source, found, view.outline, view.span, self.min_matches):
                sightings.append(Sighting(view.label, corners + PIXEL_CENTRE, count))

        distinct: list[Sighting] = []
        for sighting in sorted(sightings, key=lambda sighting: -sighting.matches):
            if not any(_same(sighting, better) for better in distinct):
                distinct.append(sighting)
        return distinct


def _looks(picture: Picture, extract: Extractor) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Yield the outline, points and descriptors of a picture on each ground that can show."""
    gray, alpha = gray_and_alpha(picture)
    side = max(gray.shape)
    zoom = min(max(side, SHORTEST), LONGEST) / side
    height, width = (max(1, round(length * zoom)) for length in gray.shape)
    interpolation = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    outline = corners + np.float32(PADDING - PIXEL_CENTRE)

    opacity = alpha / np.float32(OPAQUE)
    for ground in GROUNDS if alpha.min() < OPAQUE else GROUNDS[:1]:
        flat = np.rint(gray * opacity + ground * (1 - opacity)).astype(np.uint8)
        resized = np.asarray(cv2.resize(flat, (width, height), interpolation=interpolation))
        if alpha.min() < OPAQUE:
            padded = np.pad(resized, PADDING, constant_values=ground)
        else:
            padded = np.pad(resized, PADDING, mode="edge")
        points, descriptors = extract(padded)
        xy = points[:, X : Y + 1]
        inside = ((xy >= outline[0]) & (xy <= outline[2])).all(axis=1)
        yield outline, points[inside], descriptors[inside]


def _same(one: Sighting, other: Sighting) -> bool:
    if one.label != other.label:
        return False
    shared, _ = cv2.intersectConvexConvex(one.corners, other.corners)
    return shared > MAX_OVERLAP * min(cv2.contourArea(one.corners), cv2.contourArea(other.corners))
