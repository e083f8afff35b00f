import subprocess
import sys
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

import daskvid as dv
from daskvid.analyzers.find import Find
from daskvid.vision.surf.check import blobs

EXAMPLE = Path(__file__).parents[2] / "examples" / "logo_exposure.py"
# Where the poster's centres are in each frame. The last is partly off the right edge.
CENTRES = [[], [(200, 180)], [(170, 150), (470, 330)], [(560, 240)]] * 2


@pytest.fixture(scope="module")
def clip(tmp_path_factory, poster, paste):
    """Return a clip, and the corners of each poster in each of its frames."""
    path, corners = tmp_path_factory.mktemp("find") / "posters.mkv", []
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"g": "2", "crf": "18"}, width=640, height=480)
        for number, centres in enumerate(CENTRES):
            scene = blobs(480, 640, seed=10 + number)
            corners.append([paste(scene, poster, centre, turn=10) for centre in centres])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(scene, format="gray")))
        container.mux(stream.encode())
    return path, corners


@pytest.mark.parametrize("features", ["surf", "sift"])
def test_reports_each_copy_in_each_frame(clip, poster, features):
    path, corners = clip
    ds = dv.analyze(path, Find({"poster": poster}, features=features)).compute()
    assert ds.match_count.values.tolist() == [len(centres) for centres in CENTRES]
    assert ds.match_corners.dims == ("frame", "match", "corner", "xy")
    assert ds.match_label.values[:3].tolist() == [["", ""], ["poster", ""], ["poster", "poster"]]
    np.testing.assert_allclose(ds.match_corners[1, 0], corners[1][0], atol=1.5)
    low, high = corners[1][0].min(axis=0), corners[1][0].max(axis=0)
    np.testing.assert_allclose(ds.match_box[1, 0], [*low, *(high - low)], atol=2)
    # The box stops at the frame's edge, and the corners go on.
    x, _, width, _ = ds.match_box.values[3, 0]
    assert x + width == pytest.approx(640)
    np.testing.assert_allclose(ds.match_corners[3, 0], corners[3][0], atol=2)


def test_the_split_does_not_change_the_result(clip, poster):
    whole, parts = (dv.analyze(clip[0], Find(poster), split=s).compute() for s in ("file", "20kB"))
    assert whole.equals(parts)


def test_a_region_limits_the_search_and_keeps_frame_coordinates(clip, poster):
    path, corners = clip
    find = Find(poster, region=(320, 240, 320, 240), name="sign")
    ds = dv.analyze(path, find, frames=[2]).compute()
    assert ds.sign_count.item() == 1
    np.testing.assert_allclose(ds.sign_corners[0, 0], corners[2][1], atol=1.5)


def test_finding_nothing_still_gives_every_variable(clip):
    ds = dv.analyze(clip[0], Find(blobs(200, 200, seed=99))).compute()
    assert not ds.match_count.any()
    assert ds.match_corners.shape == (len(CENTRES), 1, 4, 2)
    assert (ds.match_label == "").all()


def test_several_pictures_share_the_label_of_the_first_file(clip, poster, tmp_path):
    files = [tmp_path / name for name in ("front.png", "back.png", "back again.png")]
    for file, picture in zip(files, (blobs(200, 200, seed=99), poster, poster), strict=True):
        cv2.imwrite(str(file), picture)
    ds = dv.analyze(clip[0], Find(files), frames=[1]).compute()
    assert ds.match_label.values.tolist() == [["front"]]


def test_tasks_share_a_gpu(poster):
    assert Find(poster, device="cuda", tasks_per_gpu=8).resources == {"GPU": 0.125}
    assert not Find(poster).resources


def test_the_example_measures_its_own_schedule():
    run = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True)
    assert " ".join(run.stdout.split()) == "ACME 3.0 s ZENITH 5.0 s ORBIT 0.0 s", run.stderr


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"target": {}}, ValueError, "at least one picture"),
        ({"target": []}, ValueError, "at least one picture"),
        ({"target": {"": "logo.png"}}, ValueError, "non-empty string"),
        ({"target": "missing.png"}, FileNotFoundError, "missing.png"),
        ({"target": __file__}, OSError, "cannot identify image file"),
        ({"target": np.zeros((90, 90), np.uint8)}, ValueError, "has only 0 features"),
        ({"target": np.zeros((90, 90))}, TypeError, "uint8"),
        ({"features": "orb"}, ValueError, "'surf' or 'sift'"),
        ({"features": "sift", "device": "cuda"}, ValueError, "only on the CPU"),
        ({"min_matches": 4}, ValueError, "min_matches"),
        ({"tasks_per_gpu": 0}, ValueError, "tasks_per_gpu"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(poster, arguments, error, message):
    with pytest.raises(error, match=message):
        Find(**{"target": poster} | arguments)
