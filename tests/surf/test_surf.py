import cv2
import numpy as np
import pytest

from daskvid.vision.surf import cpu, surf

# OpenCV's SURF on image 1 against image n: matches within 3 pixels of the truth, and all matches.
# These are the pairs on which it has over 100 correct.
OPENCV = {
    ("graf", 2): (500, 622),
    ("graf", 3): (130, 237),
    ("boat", 2): (813, 921),
    ("boat", 3): (458, 565),
    ("boat", 4): (280, 367),
    ("boat", 5): (203, 291),
}


def xy(keypoints):
    return np.column_stack([keypoints["x"], keypoints["y"]])


def spot(x, y, sigma, height=100, shape=(300, 300)):
    down, across = np.indices(shape)
    bump = np.exp(-((across - x) ** 2 + (down - y) ** 2) / (2 * sigma**2))
    return np.rint(128 + height * bump).astype(np.uint8)


def oxford_matches(folder, number, **options):
    (first, ours), (second, theirs) = (
        surf(cv2.imread(str(next(folder.glob(f"img{n}.*"))), cv2.IMREAD_GRAYSCALE), **options)
        for n in (1, number)
    )
    pairs = cv2.BFMatcher().knnMatch(ours, theirs, k=2)
    kept = [best for best, runner_up in pairs if best.distance < 0.75 * runner_up.distance]
    start, end = xy(first)[[m.queryIdx for m in kept]], xy(second)[[m.trainIdx for m in kept]]
    truth = cv2.perspectiveTransform(start[None], np.loadtxt(folder / f"H1to{number}p"))[0]
    return int((np.linalg.norm(truth - end, axis=1) < 3).sum()), len(kept)


@pytest.mark.parametrize("extended", [False, True])
def test_matches_the_oxford_scenes_as_well_as_opencv(public_media, extended):
    ours = {
        (scene, n): oxford_matches(public_media / f"stills/oxford_{scene}", n, extended=extended)
        for scene, n in OPENCV
    }
    print(ours)
    for pair, (correct, _) in OPENCV.items():
        assert ours[pair][0] >= 0.9 * correct, pair
    precision, theirs = (np.divide(*np.sum(list(each.values()), 0)) for each in (ours, OPENCV))
    assert precision >= theirs


@pytest.mark.parametrize("sigma", [3, 4, 6, 8, 12, 16])
@pytest.mark.parametrize(("height", "laplacian"), [(100, -1), (-100, 1)])
def test_finds_a_spot_between_pixels_at_its_scale(sigma, height, laplacian):
    best = surf(spot(150.3, 140.7, sigma, height))[0][0]
    assert (best["x"], best["y"]) == pytest.approx((150.3, 140.7), abs=0.05 * sigma)
    assert best["size"] / sigma == pytest.approx(5.4, rel=0.15)
    assert best["laplacian"] == laplacian


def test_response_is_the_determinant_of_box_means():
    image = spot(150, 140, sigma=2.7)
    patch = image[140 - 7 : 140 + 8, 150 - 7 : 150 + 8].astype(float)
    lobes = patch[3:12].reshape(9, 3, 5).mean(axis=(0, 2))
    curvature = lobes @ [1, -2, 1]  # The same in x and y, and the spot has no twist.
    assert surf(image)[0]["response"][0] == pytest.approx(curvature**2, rel=1e-5)


def test_threshold_only_drops_the_weaker_points(poster):
    (loose, described), (strict, fewer) = surf(poster, 100), surf(poster, 2000)
    strong = loose["response"] > 2000
    assert 0 < strong.sum() < len(loose)
    np.testing.assert_array_equal(strict, loose[strong])
    np.testing.assert_array_equal(fewer, described[strong])


@pytest.mark.parametrize(("extended", "length"), [(False, 64), (True, 128)])
def test_descriptors_have_unit_length_and_come_strongest_first(poster, extended, length):
    keypoints, descriptors = surf(poster, extended=extended)
    assert descriptors.shape == (len(keypoints), length)
    np.testing.assert_allclose(np.linalg.norm(descriptors, axis=1), 1, rtol=1e-5)
    assert (np.diff(keypoints["response"]) <= 0).all()


def test_a_quarter_turn_turns_the_angle_and_keeps_the_descriptor(poster):
    (before, ours), (after, theirs) = surf(poster), surf(np.rot90(poster, -1))
    moved = np.column_stack([len(poster) - 1 - before["y"], before["x"]])
    gaps = np.linalg.norm(moved[:, None] - xy(after), axis=2)
    same, partner = np.nonzero(gaps < 0.01)
    assert len(same) > 0.95 * len(before)
    assert np.median((after["angle"][partner] - before["angle"][same]) % 360) == pytest.approx(90)
    assert np.median(np.linalg.norm(ours[same] - theirs[partner], axis=1)) < 0.01


def test_upright_points_have_no_angle(poster):
    upright, turned = surf(poster, upright=True)[0], surf(poster)[0]
    np.testing.assert_array_equal(xy(upright), xy(turned))
    assert not upright["angle"].any()
    assert ((turned["angle"] >= 0) & (turned["angle"] < 360)).all()


def test_an_overflowing_integral_image_changes_nothing(poster):
    small = np.pad(poster, 320, constant_values=255)
    large = np.pad(small, ((2400, 0), (2400, 0)), constant_values=255)
    assert large.sum(dtype=np.int64) > 2**31
    (near, ours), (far, theirs) = surf(small), surf(large)
    np.testing.assert_allclose(xy(far) - 2400, xy(near), atol=1e-3)
    assert np.median(np.linalg.norm(ours - theirs, axis=1)) < 1e-3


def test_no_point_is_lost_when_there_are_more_than_expected(poster, monkeypatch):
    expected = surf(poster)[0]
    monkeypatch.setattr(cpu, "CELLS_PER_POINT", poster.size)
    np.testing.assert_array_equal(surf(poster)[0], expected)


def test_colour_and_strided_arrays_give_the_same_points(poster):
    expected = surf(poster)[0]
    for same in np.dstack([poster] * 3), np.dstack([poster] * 4), np.asfortranarray(poster):
        np.testing.assert_array_equal(surf(same)[0], expected)


@pytest.mark.parametrize("shape", [(1, 1), (28, 28), (1, 500), (500, 3), (200, 200)])
def test_tiny_and_blank_images_have_no_points(shape):
    keypoints, descriptors = surf(np.full(shape, 77, np.uint8), threshold=0)
    assert keypoints["x"].shape == (0,)
    assert descriptors.shape == (0, 64)


@pytest.mark.parametrize(
    ("image", "options", "error", "message"),
    [
        (np.zeros((50, 50)), {}, TypeError, "uint8"),
        ("picture.png", {}, TypeError, "uint8"),
        (np.zeros(50, np.uint8), {}, ValueError, "shape"),
        (np.zeros((0, 50), np.uint8), {}, ValueError, "shape"),
        (np.zeros((50, 50, 2), np.uint8), {}, ValueError, "shape"),
        (np.zeros((50, 50), np.uint8), {"threshold": -1}, ValueError, "threshold"),
        (np.zeros((50, 50), np.uint8), {"threshold": np.nan}, ValueError, "threshold"),
        (np.zeros((50, 50), np.uint8), {"device": "gpu"}, ValueError, "'cpu' or 'cuda'"),
    ],
)
def test_bad_input_is_named(image, options, error, message):
    with pytest.raises(error, match=message):
        surf(image, **options)
