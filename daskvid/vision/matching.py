"""Match a frame's descriptors to those of several target pictures."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from daskvid.vision.jit import kernel
from daskvid.vision.points import LAPLACIAN, Floats, Ints
from daskvid.vision.portable import portable

# Lowe's test: the nearest descriptor must be this much nearer than the second nearest.
RATIO = 0.75
RATIO_SQUARED = np.float32(RATIO**2)
# Descriptors have unit length, so a dot product of s is a squared distance of 2 * (1 - s).
SAME, OPPOSITE = np.float32(1), np.float32(-1)
NO_MATCH = -1
TERMS = 8  # Products added for each load and store of a running score.


class Gallery(NamedTuple):
    """The features of every target picture, grouped by picture and then by Laplacian sign.

    Attributes
    ----------
    points : ndarray of shape (n, COLUMNS)
    columns : ndarray of shape (length, n)
        The descriptors, transposed so that one vector instruction serves several of them.
    bounds : ndarray of shape (pictures, 3)
        Where each picture's light blobs start, where its dark blobs start, and where they end.
    """

    points: Floats
    columns: Floats
    bounds: Ints

    @classmethod
    def of(cls, pictures: Sequence[tuple[Floats, Floats]]) -> Self:
        """Gather the points and descriptors of each picture."""
        points, descriptors = (np.concatenate(parts) for parts in zip(*pictures, strict=True))
        picture = np.repeat(np.arange(len(pictures)), [len(found) for found, _ in pictures])
        group = 2 * picture + (points[:, LAPLACIAN] > 0)
        order = np.argsort(group, kind="stable")
        bounds = np.searchsorted(group[order], 2 * np.arange(len(pictures))[:, None] + [0, 1, 2])
        return cls(points[order], descriptors[order].T.copy(), bounds.astype(np.int32))

    def match(self, points: Floats, descriptors: Floats) -> Ints:
        """Return, for each point and each picture, the gallery's matching point or `NO_MATCH`.

        Matching from the frame to the target lets every copy of a target match it.
        """
        matches = np.empty((len(points), len(self.bounds)), np.int32)
        _match(points, descriptors, self.columns, self.bounds, matches)
        return matches


@portable
def candidates(bounds: Ints, picture: int, laplacian: float) -> tuple[np.int64, np.int64]:
    """Return the range of a picture's points that have this sign of the Laplacian."""
    group = 1 if laplacian > 0 else 0
    return np.int64(bounds[picture, group]), np.int64(bounds[picture, group + 1])


@portable
def partial_score(descriptor: Floats, columns: Floats, first: int, candidate: int) -> np.float32:
    """Return `TERMS` terms of the dot product of `descriptor` and one of the gallery's."""
    total = descriptor[np.uint64(first)] * columns[np.uint64(first), np.uint64(candidate)]
    for term in range(1, TERMS):
        row = np.uint64(first + term)
        total += descriptor[row] * columns[row, np.uint64(candidate)]
    return total


@portable
def best_two(
    best: float, second: float, winner: int, score: float, candidate: int
) -> tuple[float, float, int]:
    """Update the two highest scores, and the candidate with the highest."""
    if score <= second:
        return best, second, winner
    if score <= best:
        return best, score, winner
    return score, best, candidate


@portable
def ratio_test(best: float, second: float, winner: int) -> int:
    """Return `winner` if it is clearly nearer than the runner-up."""
    return winner if SAME - best < RATIO_SQUARED * (SAME - second) else NO_MATCH


@kernel(fastmath={"contract"})
def _match(
    points: Floats, descriptors: Floats, columns: Floats, bounds: Ints, matches: Ints
) -> None:
    # No BLAS call: its threads would compete with Dask's.
    scores = np.empty(columns.shape[1], np.float32)
    for picture in range(len(bounds)):
        for index in range(len(points)):
            descriptor = descriptors[index]
            start, stop = candidates(bounds, picture, points[index, LAPLACIAN])
            scores[start:stop] = 0
            for first in range(0, len(descriptor), TERMS):
                for candidate in range(start, stop):
                    score = partial_score(descriptor, columns, first, candidate)
                    scores[np.uint64(candidate)] += score
            best, second, winner = OPPOSITE, OPPOSITE, NO_MATCH
            for candidate in range(start, stop):
                score = scores[np.uint64(candidate)]
                best, second, winner = best_two(best, second, winner, score, candidate)
            matches[index, picture] = ratio_test(best, second, winner)
