"""Find each copy of a flat picture among matched points, most of which may be wrong."""

import math
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from daskvid.vision.jit import kernel
from daskvid.vision.points import ANGLE, SIZE, Floats, X, Y

type Mask = NDArray[np.bool_]

# How far two matches may differ and still belong to one copy. This allows for perspective.
MAX_TURN_DEGREES = 35.0
MAX_ZOOM = 1.8
MAX_DRIFT, DRIFT_PIXELS = 0.45, 6.0  # A share of the distance between them, and a constant.
MAX_SEEDS = 400

# A match fits a homography to within this many pixels, plus a share of its point's size.
FIT_PIXELS, FIT_PER_SIZE = 2.5, 0.03
RANSAC_PIXELS, RANSAC_TRIALS = 4.0, 500
REFITS = 3
# Perspective is believed only if its two parameters, of eight, pass an F-test at this level.
PERSPECTIVE_F = 12.0

# What a camera can plausibly do to a flat picture.
MAX_DEPTH_RATIO = 4.0  # Farthest corner to nearest.
MAX_SQUASH = 5.0  # Most magnified side to least.
MIN_AREA = 16 * 16
MIN_COVERAGE = 0.1  # Of the area that the picture's points span, the share that must match.


def copies(
    source: Floats, found: Floats, outline: Floats, span: float, min_matches: int
) -> Iterator[tuple[Floats, int]]:
    """Yield the corners of each copy of a picture, and how many of its points match there.

    Parameters
    ----------
    source, found : ndarray of shape (n, COLUMNS)
        Each match's point in the picture, and in the frame.
    outline : ndarray of shape (4, 2)
        The picture's corners, clockwise.
    span : float
        The `hull_area` of all the picture's points.
    min_matches : int
        The fewest distinct points of the picture that make a copy.
    """
    while len(source) >= min_matches:
        # This vote is far cheaper than RANSAC, and on most frames it is all that runs.
        cluster = _largest_cluster(source, found)
        if cluster.sum() < min_matches:
            return
        used = cluster
        homography, fits = _fit(source, found, cluster, min_matches)
        if homography is not None:
            matched = np.unique(_xy(source[fits]), axis=0)
            if (
                len(matched) >= min_matches
                and hull_area(matched) >= MIN_COVERAGE * span
                and is_plausible(homography, outline)
            ):
                yield _project(homography, outline), len(matched)
                used = cluster | fits
        source, found = source[~used], found[~used]


def hull_area(points: Floats) -> float:
    """Return the area of the convex hull of `points`."""
    return cv2.contourArea(cv2.convexHull(_xy(points)))


def is_plausible(homography: NDArray[Any], outline: Floats) -> bool:
    """Tell whether `homography` could be a view of the front of a flat picture."""
    depths = outline @ homography[2, :2] + homography[2, 2]
    depths *= np.sign(depths[0])
    # With every corner in front of the camera, the image of a rectangle is convex.
    if not 0 < depths.max() < MAX_DEPTH_RATIO * depths.min():
        return False
    corners = _project(homography, outline)
    zooms = _side_lengths(corners) / _side_lengths(outline)
    # A mirror image has negative area.
    area = cv2.contourArea(corners, oriented=True)
    return bool(area >= MIN_AREA and zooms.max() < MAX_SQUASH * zooms.min())


def _fit(
    source: Floats, found: Floats, cluster: Mask, min_matches: int
) -> tuple[NDArray[Any] | None, Mask]:
    """Fit a homography to `cluster`, then to every match that agrees with it."""
    start, end = _xy(source), _xy(found)
    tolerance = FIT_PIXELS + FIT_PER_SIZE * found[:, SIZE]
    # OpenCV seeds RANSAC afresh for each call, so the result depends only on the matches.
    homography, _ = cv2.findHomography(
        start[cluster], end[cluster], cv2.RANSAC, RANSAC_PIXELS, maxIters=RANSAC_TRIALS
    )
    fits = cluster
    for _refit in range(REFITS):
        if homography is None:
            break
        fits = _errors(homography, start, end) < tolerance
        if fits.sum() < min_matches:
            return None, fits
        homography, _ = cv2.findHomography(start[fits], end[fits])
    if homography is None:
        return None, fits
    return _simplest(homography, start[fits], end[fits]), fits


def _simplest(homography: NDArray[Any], start: Floats, end: Floats) -> NDArray[Any]:
    """Prefer an affine map that fits as well: perspective fitted to noise misplaces corners."""
    solution, *_ = np.linalg.lstsq(np.column_stack([start, np.ones(len(start))]), end)
    affine = np.vstack([solution.T, [0, 0, 1]])
    plain, full = (np.sum(_errors(fit, start, end) ** 2) for fit in (affine, homography))
    gain, noise = (plain - full) / 2, full / (start.size - 8)
    return homography if gain > PERSPECTIVE_F * noise else affine


def _xy(points: Floats) -> Floats:
    return np.ascontiguousarray(points[:, X : Y + 1])


def _project(homography: NDArray[Any], xy: Floats) -> Floats:
    return np.asarray(cv2.perspectiveTransform(xy[None], homography)[0], dtype=np.float32)


def _errors(homography: NDArray[Any], start: Floats, end: Floats) -> Floats:
    return np.hypot(*(_project(homography, start) - end).T)


def _side_lengths(corners: Floats) -> Floats:
    return np.hypot(*(corners - np.roll(corners, 1, axis=0)).T)


@kernel
def _largest_cluster(source: Floats, found: Floats) -> Mask:
    """Return the most matches that agree with the shift, turn and zoom of any one match."""
    count = len(source)
    agreeing, best, most = np.zeros(count, np.bool_), np.zeros(count, np.bool_), 0
    for seed in range(0, count, count // MAX_SEEDS + 1):
        zoom, turn = (
            found[seed, SIZE] / source[seed, SIZE],
            found[seed, ANGLE] - source[seed, ANGLE],
        )
        cos, sin = zoom * math.cos(math.radians(turn)), zoom * math.sin(math.radians(turn))
        votes = 0
        for other in range(count):
            agreeing[other] = False
            twist = abs(found[other, ANGLE] - source[other, ANGLE] - turn)
            if abs(twist - 360 * np.rint(twist / 360)) > MAX_TURN_DEGREES:
                continue
            if not zoom / MAX_ZOOM < found[other, SIZE] / source[other, SIZE] < zoom * MAX_ZOOM:
                continue
            dx, dy = source[other, X] - source[seed, X], source[other, Y] - source[seed, Y]
            miss_x = found[other, X] - found[seed, X] - (cos * dx - sin * dy)
            miss_y = found[other, Y] - found[seed, Y] - (sin * dx + cos * dy)
            allowed = DRIFT_PIXELS + MAX_DRIFT * zoom * math.sqrt(dx * dx + dy * dy)
            if miss_x * miss_x + miss_y * miss_y < allowed * allowed:
                agreeing[other] = True
                votes += 1
        if votes > most:
            agreeing, best, most = best, agreeing, votes
    return best
