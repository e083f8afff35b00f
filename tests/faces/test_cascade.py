"""The cascade gives OpenCV's boxes."""

import json
import os
import subprocess
import sys
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data

import daskvid as dv
from daskvid.cli.demo import write_demo_clip
from daskvid.vision.cascade.detect import detect
from daskvid.vision.cascade.model import frontal_face_path, read_cascade
from daskvid.vision.cascade.pyramid import integrate, layout
from tests.clips import MEDIA, needs_media

ORACLE = os.environ.get("DASKVID_PEERS_PYTHON")


@pytest.fixture
def opencv(tmp_path):
    """Return a function that gives OpenCV's boxes for each of some images."""
    if not ORACLE:
        pytest.skip("DASKVID_PEERS_PYTHON names no Python with opencv-contrib-python-headless")

    def boxes(images, cascade=None, **options):
        # scikit-image's copy has one tag misspelt, for which OpenCV would load nothing.
        text = (cascade or frontal_face_path()).read_text().replace("featuhre", "feature")
        (tmp_path / "oracle.xml").write_text(text)
        np.savez(tmp_path / "images.npz", *images)
        script = Path(__file__).with_name("oracle.py")
        command = [ORACLE, script, tmp_path / "oracle.xml", tmp_path / "images.npz"]
        return json.loads(subprocess.check_output([*command, json.dumps(options)]))

    return boxes


def found_in(ds):
    boxes = zip(ds.face_box.values, ds.face_count.values, strict=True)
    return [sorted(padded[:count].tolist()) for padded, count in boxes]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    write_demo_clip(path := tmp_path_factory.mktemp("demo") / "demo.mp4", seconds=0.5)
    return path


@pytest.fixture(scope="module")
def portraits():
    """One face in pictures of awkward sizes, down to less than a window."""
    gray = cv2.cvtColor(skimage.data.astronaut(), cv2.COLOR_RGB2GRAY)
    face = gray[60:185, 165:290]
    sizes = [(24, 24), (23, 40), (25, 31), (40, 41), (57, 200), (211, 97)]
    return [
        gray,
        gray[:301, :333],
        np.tile(face[::3, ::3], (7, 9)),
        *(cv2.resize(face, s) for s in sizes),
    ]


def test_the_default_job_finds_the_face(demo):
    ds = dv.analyze(demo).compute()
    assert (ds.face_count >= 1).all()
    x, y, width, height = ds.face_box[0, 0].values
    assert abs(x + width / 2 - 200) < 12
    assert abs(y + height / 2 - 180) < 12
    within = dv.analyze(
        demo, dv.Faces(region=(100, 80, 250, 250), name="near"), frames=[0]
    ).compute()
    np.testing.assert_allclose(within.near_box[0, 0], ds.face_box[0, 0], atol=8)


@needs_media
@pytest.mark.parametrize(
    "path", sorted(MEDIA.glob("footage/*.[ma][pkv][4vi]")), ids=lambda p: p.name
)
def test_footage(opencv, path):
    video = dv.open(path)
    step = 1 if os.environ.get("DASKVID_EVERY_FRAME") else max(1, len(video) // 12)
    expected = opencv([frame.gray for frame in video[::step]], scaleFactor=1.1, minNeighbors=3)
    assert found_in(dv.analyze(path, every=step).compute()) == expected


@pytest.mark.parametrize(
    "options",
    [
        {"min_neighbors": 0},
        {"min_neighbors": 1, "scale_factor": 1.03},
        {"min_neighbors": 2, "scale_factor": 2.0},
        {"min_neighbors": 0, "min_size": (60, 60)},
        {"min_neighbors": 3, "max_size": (45, 45)},
        {"min_neighbors": 0, "min_size": (95, 95), "max_size": (95, 95)},
    ],
    ids=str,
)
def test_options(opencv, portraits, options):
    renamed = {name[0] + name.title().replace("_", "")[1:]: v for name, v in options.items()}
    expected = opencv(portraits, **renamed)
    cascade = read_cascade(frontal_face_path())
    assert any(expected)
    assert [
        sorted(detect(cascade, image, **options)[0].tolist()) for image in portraits
    ] == expected


def random_cascade(path, width, height, depth, stages=5):
    """Write a cascade of random trees, which passes some windows at each stage."""
    random = np.random.default_rng(width)
    children = {1: [(0, -1)], 2: [(1, 2), (0, -1), (-2, -3)], 3: [(0, 1), (2, -1), (-2, -3)]}[depth]

    def tree():
        nodes = [
            (*pair, random.integers(20), *random.integers(-(2**31), 2**31, 8)) for pair in children
        ]
        leaves = random.uniform(-1, 1, len(nodes) + 1)
        return (
            f"<_><internalNodes>{' '.join(map(str, np.ravel(nodes)))}</internalNodes>"
            f"<leafValues>{' '.join(map(str, leaves - leaves.mean()))}</leafValues></_>"
        )

    def feature():
        w, h = random.integers(1, width // 3 + 1), random.integers(1, height // 3 + 1)
        x, y = random.integers(width - 3 * w + 1), random.integers(height - 3 * h + 1)
        return f"<_><rect>{x} {y} {w} {h}</rect></_>"

    stage = "<_><stageThreshold>0.3</stageThreshold><weakClassifiers>{}</weakClassifiers></_>"
    path.write_text(
        '<?xml version="1.0"?>\n<opencv_storage><cascade><stageType>BOOST</stageType>'
        f"<featureType>LBP</featureType><height>{height}</height><width>{width}</width>"
        "<featureParams><maxCatCount>256</maxCatCount></featureParams><stages>"
        + "".join(stage.format("".join(tree() for _ in range(5))) for _ in range(stages))
        + f"</stages><features>{''.join(feature() for _ in range(20))}</features>"
        + "</cascade></opencv_storage>"
    )
    return path


@pytest.mark.parametrize(
    ("width", "height", "depth"), [(20, 34, 1), (70, 64, 1), (24, 24, 2), (30, 9, 3)]
)
def test_other_cascades(opencv, portraits, tmp_path, width, height, depth):
    path = random_cascade(tmp_path / "random.xml", width, height, depth)
    images, cascade = portraits[1:], dv.Faces(model=path).model
    for neighbors in (0, 2):
        expected = opencv(images, path, minNeighbors=neighbors)
        assert any(expected)
        assert [
            sorted(detect(cascade, i, min_neighbors=neighbors)[0].tolist()) for i in images
        ] == expected


@pytest.mark.parametrize(
    ("size", "step"), list(product([(333, 301), (170, 151), (31, 24)], [1, 2]))
)
def test_the_pyramid_scales_exactly_as_opencv_does(portraits, size, step):
    stride, plane = layout(*size, step)
    sums = np.zeros(step * step * plane, np.int32)
    integrate(np.ascontiguousarray(portraits[1]), *size, step, sums)
    joined = sums.reshape(step, step, -1, stride).transpose(2, 0, 3, 1).reshape(-1, step * stride)
    expected = cv2.integral(cv2.resize(portraits[1], size, interpolation=cv2.INTER_LINEAR_EXACT))
    np.testing.assert_array_equal(joined[: size[1] + 1, : size[0] + 1], expected)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("LBP", "HAAR", "feature type is HAAR"),
        ("</stages>", "", "mismatched tag"),
        ("18 0 2 2", "19 0 2 2", "outside the window"),
        ("0 -1 46", "0 -1 999", "out of bounds"),
        ("-0.6543210148811340", "nan", "leafValues"),
    ],
)
def test_a_bad_cascade_file_is_refused(tmp_path, old, new, cause):
    (path := tmp_path / "bad.xml").write_text(frontal_face_path().read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"bad.xml is not an OpenCV LBP cascade: .*{cause}"):
        dv.Faces(model=path)


@pytest.mark.parametrize(
    "options",
    [
        {"scale_factor": 1},
        {"min_neighbors": -1},
        {"min_size": "big"},
        {"min_size": 50, "max_size": 30},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        dv.Faces(**options)


def test_a_second_process_compiles_nothing(demo):
    script = f"""
import daskvid
from daskvid.vision.cascade.windows import find_windows
daskvid.analyze({str(demo)!r}, frames=[0]).compute()
print(sum(find_windows.stats.cache_misses.values()))
"""
    dv.analyze(demo, frames=[0]).compute()
    assert int(subprocess.check_output([sys.executable, "-c", script])) == 0
