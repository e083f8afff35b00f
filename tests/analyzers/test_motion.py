import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import daskvid as dv
from daskvid.vision.motion import CELL, changed_patches
from tests.analyzers.material import FAST, flagged
from tests.clips import write_clip


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    """A noisy view in which one square shows in frames 3 and 4, and a larger one from 5 on."""
    images = np.uint8(np.random.default_rng(0).normal(90, 6, (8, 360, 640, 3)))
    images[3:5, 40:80, 100:160] = 220
    images[5:, 200:300, 400:480] = 220
    path = tmp_path_factory.mktemp("yard") / "yard.mp4"
    return write_clip(path, images=list(images), options=FAST)


def test_boxes_and_share(yard):
    ds = dv.analyze(yard, dv.Motion()).compute()
    assert ds.motion_count.values.tolist() == [0, 0, 0, 1, 0, 2, 0, 0]
    assert ds.motion_box[5].values.tolist() == [[400, 200, 80, 100], [100, 40, 60, 40]]
    assert ds.motion_share[5] == pytest.approx((80 * 100 + 60 * 40) / (640 * 360))
    assert flagged(ds.motion_share > 0) == [3, 5]


def test_boxes_in_a_region_are_in_pixels_of_the_frame(yard):
    ds = dv.analyze(yard, dv.Motion(region=(320, 180, 999, 999), name="gate")).compute()
    assert flagged(ds.gate_count > 0) == [5]
    assert ds.gate_box[5, 0].values.tolist() == [400, 200, 80, 100]


def test_small_patches_count_but_get_no_box(yard):
    ds = dv.analyze(yard, dv.Motion(min_share="2 %")).compute()
    assert ds.motion_count.values.tolist() == [0, 0, 0, 0, 0, 1, 0, 0]
    assert ds.motion_share[3] > 0


@given(st.integers(1, 50), st.integers(1, 50), st.floats(0, 0.1), st.integers(0, 99))
def test_patches_are_the_connected_cells(width, height, density, seed):
    moved = np.random.default_rng(seed).random((height, width)) < density
    y, x = np.nonzero(moved)
    cells = np.zeros((height, width), np.uint8)
    cells[y // CELL, x // CELL] = 1
    patch = cv2.connectedComponents(cells)[1][y // CELL, x // CELL]
    points = np.stack([x, y], axis=1).astype(np.int32)
    expected = [cv2.boundingRect(points[patch == each]) for each in set(patch)]

    share, boxes, shares = changed_patches(np.uint8(moved * 9), np.zeros_like(cells), 8, 0.0)
    assert sorted(map(tuple, boxes.tolist())) == sorted(expected)
    assert [share, shares.sum()] == pytest.approx([moved.mean()] * 2)
