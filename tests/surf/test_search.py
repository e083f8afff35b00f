from functools import partial
from itertools import islice

import av
import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from daskvid.vision import sift
from daskvid.vision.homography import is_plausible
from daskvid.vision.matching import NO_MATCH, RATIO, Gallery
from daskvid.vision.points import LAPLACIAN
from daskvid.vision.search import Search
from daskvid.vision.surf import cpu
from daskvid.vision.surf.check import blobs
from daskvid.vision.surf.options import Options

SURF = partial(cpu.features, options=Options())
BOX_CORNERS = [(119, 161), (284, 175), (268, 299), (89, 273)]  # Where SURF and SIFT agree it is.


def finder(extract=SURF, **targets):
    search = Search({label: [picture] for label, picture in targets.items()}, extract, 8)

    def find(scene):
        points, descriptors = extract(scene)
        return search.locate(points, search.gallery.match(points, descriptors))

    return find


def test_matching_equals_brute_force(poster, clutter, paste):
    paste(clutter, poster, (400, 300), turn=20)
    gallery = Gallery.of([SURF(blobs(150, 150, seed=3)), SURF(poster)])
    points, descriptors = SURF(clutter)
    matches = gallery.match(points, descriptors)
    for picture, (start, _, stop) in enumerate(gallery.bounds):
        distances = np.sqrt(2 - 2 * descriptors.astype(float) @ gallery.columns[:, start:stop])
        distances[points[:, [LAPLACIAN]] != gallery.points[start:stop, LAPLACIAN]] = np.inf
        best, second = np.sort(distances)[:, :2].T
        expected = np.where(best < RATIO * second, start + distances.argmin(axis=1), NO_MATCH)
        np.testing.assert_array_equal(matches[:, picture], expected)
    assert (matches[:, 1] != NO_MATCH).sum() > 50


@pytest.mark.parametrize("extract", [SURF, sift.features], ids=["surf", "sift"])
def test_finds_the_box_in_its_scene(public_media, extract):
    scene = cv2.imread(str(public_media / "stills/box/box_in_scene.png"), cv2.IMREAD_GRAYSCALE)
    [found] = finder(extract, box=public_media / "stills/box/box.png")(scene)
    np.testing.assert_allclose(found.corners, BOX_CORNERS, atol=3)


def test_finds_the_box_nowhere_in_the_footage(public_media):
    find = finder(box=public_media / "stills/box/box.png")
    videos = [p for p in (public_media / "footage").iterdir() if p.suffix not in {".txt", ".csv"}]
    assert videos
    for video in videos:
        with av.open(video) as container:
            for frame in islice(container.decode(video=0), 0, None, 3):
                assert find(frame.to_ndarray(format="gray")) == [], (video.name, frame.time)


def test_follows_perspective(public_media):
    folder = public_media / "stills/oxford_graf"
    [found] = finder(wall=folder / "img1.ppm")(cv2.imread(str(folder / "img3.ppm"), 0))
    outline = np.array([[(0, 0), (800, 0), (800, 640), (0, 640)]], float)
    truth = cv2.perspectiveTransform(outline, np.loadtxt(folder / "H1to3p"))[0]
    np.testing.assert_allclose(found.corners, truth, atol=8)  # A hundredth of its width.


def test_finds_several_copies_of_several_targets(poster, clutter, paste):
    other = blobs(180, 180, seed=4)
    placed = [
        ("poster", paste(clutter, poster, (160, 150), turn=10, zoom=0.8)),
        ("other", paste(clutter, other, (330, 400), turn=-45)),
        ("poster", paste(clutter, poster, (480, 150), turn=180)),
        ("poster", paste(clutter, poster, (790, 330), turn=90, zoom=1.3)),
    ]
    found = finder(poster=poster, other=other, absent=blobs(200, 200, seed=5))(clutter)
    assert [one.matches for one in found] == sorted((one.matches for one in found), reverse=True)
    found.sort(key=lambda one: one.corners[:, 0].mean())
    assert [one.label for one in found] == [label for label, _ in placed]
    np.testing.assert_allclose([one.corners for one in found], [at for _, at in placed], atol=2)


def test_tells_touching_copies_apart(poster):
    found = finder(poster=poster)(np.tile(poster, (3, 4)))
    top_lefts = sorted(tuple(np.rint(one.corners[0] / (280, 200))) for one in found)
    assert top_lefts == [(x, y) for x in range(4) for y in range(3)]


def test_results_are_the_same_every_time(poster, clutter, paste):
    paste(clutter, poster, (400, 300), turn=33, zoom=0.7)
    [first] = finder(poster=poster)(clutter)
    cv2.setRNGSeed(99)
    [second] = finder(poster=poster)(clutter)
    np.testing.assert_equal(first, second)


@pytest.mark.parametrize(("ink", "ground"), [(255, 30), (0, 220)])
def test_finds_a_transparent_png_whose_shape_is_all_in_its_alpha(tmp_path, paste, ink, ground):
    alpha = np.zeros((110, 300), np.uint8)
    cv2.putText(alpha, "ACME 4", (8, 80), cv2.FONT_HERSHEY_DUPLEX, 2.3, 255, 5, cv2.LINE_AA)
    flat = np.full_like(alpha, ink)
    Image.fromarray(np.dstack([flat, flat, flat, alpha])).save(tmp_path / "logo.png")
    scene = np.full((360, 640), ground, np.uint8)
    corners = paste(scene, flat, (300, 200), turn=15, alpha=alpha)
    [found] = finder(logo=tmp_path / "logo.png")(scene)
    np.testing.assert_allclose(found.corners, corners, atol=3)


def test_a_target_that_matches_on_both_grounds_is_reported_once(poster, clutter, paste):
    alpha = np.full_like(poster, 255)
    alpha[:30, :30] = 0
    paste(clutter, poster, (400, 300), alpha=alpha)
    assert len(finder(logo=np.dstack([poster, poster, poster, alpha]))(clutter)) == 1


def test_a_rotated_jpeg_has_the_corners_that_a_viewer_shows(tmp_path, poster, clutter, paste):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # Turn clockwise to view.
    Image.fromarray(np.rot90(poster)).save(tmp_path / "phone.jpg", exif=exif, quality=95)
    corners = paste(clutter, poster, (400, 300))
    [found] = finder(poster=tmp_path / "phone.jpg")(clutter)
    np.testing.assert_allclose(found.corners, corners, atol=1)


def test_finds_a_large_16_bit_picture(tmp_path, poster, clutter, paste):
    large = cv2.resize(poster, None, fx=10, fy=10).astype(np.uint16) * 257
    Image.fromarray(large).save(tmp_path / "scan.tif")
    corners = paste(clutter, poster, (400, 300))
    [found] = finder(poster=tmp_path / "scan.tif")(clutter)
    np.testing.assert_allclose(found.corners, corners, atol=2)


@pytest.mark.parametrize("extract", [SURF, sift.features], ids=["surf", "sift"])
def test_a_blank_frame_has_nothing_and_a_blank_target_is_refused(poster, extract):
    blank = np.zeros((100, 100), np.uint8)
    assert finder(extract, poster=poster)(blank) == []
    with pytest.raises(ValueError, match="'plain' has only 0 features and a match needs 8"):
        finder(extract, plain=blank)


@pytest.mark.parametrize(
    ("homography", "plausible"),
    [
        pytest.param([[0, -2, 5], [2, 0, 9], [0, 0, 1]], True, id="turned"),
        pytest.param([[1, 0, 0], [0, 1, 0], [0.004, 0, 1]], True, id="leaning"),
        pytest.param([[-1, 0, 0], [0, 1, 0], [0, 0, 1]], False, id="mirrored"),
        pytest.param([[1, 0, 0], [0, 0.1, 0], [0, 0, 1]], False, id="sliver"),
        pytest.param([[0.05, 0, 0], [0, 0.05, 0], [0, 0, 1]], False, id="speck"),
        pytest.param([[1, 0, 0], [0, 1, 0], [-0.02, 0, 1]], False, id="behind the camera"),
    ],
)
def test_only_views_that_a_camera_could_take_are_plausible(homography, plausible):
    outline = np.array([(0, 0), (100, 0), (100, 100), (0, 100)], np.float32)
    assert is_plausible(np.array(homography, float), outline) == plausible
