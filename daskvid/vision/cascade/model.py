"""Read an OpenCV LBP cascade file into the arrays that the kernel uses."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

MAX_FILE_BYTES = 32 * 1024**2
MAX_WINDOW = 1024
#: OpenCV lowers each stage's threshold by this, so that rounding can't reject a tie.
_THRESHOLD_SLACK = np.float32(1e-5)
_NODE_FIELDS = 11  # Left child, right child, feature, and 256 bits in eight words.


class Cascade(NamedTuple):
    """Stages of decision trees. Each node tests the LBP code of one 3 by 3 grid of cells.

    Attributes
    ----------
    grids
        For each node: ``x, y`` of its grid in the window, and a cell's ``width, height``.
    codes
        For each node, the 256 codes that go left, as 16 words of 16 bits. Its type is the
        narrowest that holds a cell's sum.
    gains
        For each node, what it adds to the stage's score on going left, and on going right.
    parents
        For each node, twice its parent's number, plus one if it lies to the right, or -1 for a
        root. It is None if every node is a root, and then every right gain is 0.
    stage_ends, thresholds
        For each stage: the end of its nodes, and the least score that passes.
    """

    width: int
    height: int
    grids: NDArray[np.int64]
    codes: NDArray[Any]
    gains: NDArray[np.int32]
    parents: NDArray[np.int64] | None
    stage_ends: NDArray[np.int64]
    thresholds: NDArray[np.int32]


def frontal_face_path() -> Path:
    """Return OpenCV's frontal-face cascade, which scikit-image ships, without importing that."""
    spec = find_spec("skimage")
    assert spec and spec.origin
    return Path(spec.origin).parent / "data" / "lbpcascade_frontalface_opencv.xml"


def read_cascade(path: Path) -> Cascade:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is too large for a cascade file: over {MAX_FILE_BYTES:,} bytes")
    try:
        return _parse(ElementTree.fromstring(path.read_bytes().strip()))
    except (ElementTree.ParseError, ValueError, LookupError, OverflowError) as error:
        raise ValueError(f"{path} is not an OpenCV LBP cascade: {error}") from None


def _numbers(element: ElementTree.Element, tag: str, dtype: type) -> NDArray[Any]:
    values: NDArray[Any] = np.array(element.findtext(tag, "").split(), dtype=dtype)
    if not len(values) or not np.isfinite(values).all():
        raise ValueError(f"<{tag}> is missing or holds no number")
    return values


def _parse(storage: ElementTree.Element) -> Cascade:
    if (kind := storage.findtext("*/featureType", "not given").strip()) != "LBP":
        raise ValueError(f"its feature type is {kind}")
    root = storage[0]
    width, height = (int(_numbers(root, tag, np.int64)[0]) for tag in ("width", "height"))
    features = [_numbers(feature, "rect", np.int64) for feature in root.iterfind("features/_")]
    stages = root.findall("stages/_")
    if not (features and stages and 0 < width <= MAX_WINDOW and 0 < height <= MAX_WINDOW):
        raise ValueError(f"it needs stages, features and a window of up to {MAX_WINDOW} pixels")

    nodes, gains, parents, stage_ends, thresholds = [], [], [], [], []  # type: ignore[var-annotated]
    for stage in stages:
        for tree in stage.iterfind("weakClassifiers/_"):
            tree_nodes = _numbers(tree, "internalNodes", np.int64).reshape(-1, _NODE_FIELDS)
            leaves = _numbers(tree, "leafValues", np.float32)
            children = tree_nodes[:, :2] if len(tree_nodes) > 1 else np.array([[0, -1]])
            parents += _parents(children, len(nodes))
            gains += np.where(children <= 0, leaves[(-children).clip(0)], 0).tolist()
            nodes += list(tree_nodes)
        stage_ends.append(len(nodes))
        thresholds.append(_numbers(stage, "stageThreshold", np.float32)[0] - _THRESHOLD_SLACK)
    if 0 in np.diff([0, *stage_ends]):
        raise ValueError("a stage has no classifier")

    table = np.array(nodes)
    grids = np.array(features)[table[:, 2]]
    x, y, cell_width, cell_height = grids.T
    if not 0 <= min(grids.min(), table[:, 2].min()) <= grids.max() <= MAX_WINDOW or not np.all(
        (x + 3 * cell_width <= width) & (y + 3 * cell_height <= height)
    ):
        raise ValueError("a feature lies outside the window")
    dtype = np.int16 if 255 * (cell_width * cell_height).max() < 2**15 else np.int32
    codes = table[:, 3:].astype("<u4").view("<u2").astype(dtype)

    has_branches = max(parents) >= 0
    scores = _in_fixed_point(np.array(gains), np.array(thresholds), stage_ends, has_branches)
    return Cascade(
        *(width, height, grids, codes, scores[0]),
        *(np.array(parents) if has_branches else None, np.array(stage_ends), scores[1]),
    )


def _parents(children: NDArray[np.int64], first: int) -> list[int]:
    """Link the nodes of a tree whose root is the cascade's node `first`."""
    parents = [-1] * len(children)
    for place, child in enumerate(children.ravel().tolist()):
        if child > 0:
            if child <= place // 2 or parents[child] >= 0:
                raise ValueError("a classifier is not a tree")
            parents[child] = 2 * first + place
    if parents.count(-1) > 1:
        raise ValueError("a classifier is not a tree")
    return parents


def _in_fixed_point(
    gains: NDArray[np.float64], thresholds: NDArray[Any], ends: list[int], has_branches: bool
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Scale each stage to fill 32 bits, which is finer than the file's own 24-bit floats."""
    starts, thresholds = [0, *ends[:-1]], thresholds.astype(np.float64)
    if not has_branches:  # Going right is then the base line, which saves the kernel a step.
        thresholds -= np.add.reduceat(gains[:, 1], starts)
        gains = gains - gains[:, 1:]
    extent = np.add.reduceat(np.abs(gains).max(axis=1), starts)
    scales = 2.0**30 / np.maximum(np.maximum(extent, np.abs(thresholds)), 1e-30)
    gains = gains * np.repeat(scales, np.diff([0, *ends]))[:, None]
    return np.rint(gains).astype(np.int32), np.rint(thresholds * scales).astype(np.int32)
