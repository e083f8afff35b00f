"""`Redact`, `Annotate` and the YuNet detector."""

import os
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET

import av
import cv2
import numpy as np
import pytest
import skimage.data

import daskvid as dv
from daskvid.analyzers.faces import YUNET_FILE, YUNET_REPOSITORY
from daskvid.cli.demo import demo_frames
from daskvid.filters.redact import COVER
from tests.clips import MEDIA, needs_media, remux, write_clip
from tests.servers import serve
from tests.write.test_jobs import lossless

YUNET = MEDIA / "models" / "yunet_n_dynamic.onnx"


def flash(frame):
    """A box in two frames, of which one starts a GOP."""
    return dv.Detections(box=[[40, 24, 16, 16]] if frame.number in (24, 70) else [])


def mover(frame):
    return dv.Detections(box=[[frame.number * 0.8, 30, 8, 8]], label="car")


def covered(images):
    return (images == COVER).all(axis=-1)


@pytest.mark.parametrize("split", ["file", 1])
def test_boxes_are_padded_and_held_across_seams(tmp_path, clip, split):
    got = lossless(clip, tmp_path / "out.mkv", dv.Redact(flash, hold=3), split=split)
    wanted = np.array([frame.rgb for frame in dv.open(clip)])
    wanted[[*range(21, 28), *range(67, 74)], 20:44, 36:60] = COVER
    assert np.array_equal(got, wanted)


def test_a_box_just_before_a_cut_is_held(tmp_path, clip):
    got = lossless(clip, tmp_path / "out.mkv", dv.Redact(flash), start=1, stop=2)
    assert np.flatnonzero(covered(got)[:, 24:40, 40:56].all(axis=(1, 2))).tolist() == [*range(6)]


def test_an_edited_result(tmp_path, clip):
    ds = dv.analyze(clip, flash).compute()
    edited = ds.where(ds.frame > 50, drop=True)
    got = lossless(clip, tmp_path / "out.mkv", dv.Redact(edited, hold=0))
    assert np.flatnonzero(covered(got)[:, 24:40, 40:56].all(axis=(1, 2))).tolist() == [70]


def test_a_sampled_result_covers_the_way_between_samples(tmp_path, clip):
    ds = dv.analyze(clip, mover, every=33).compute()
    got = covered(lossless(clip, tmp_path / "out.mkv", dv.Redact(ds, hold=0, padding=0)))
    assert all(got[n, 30:38, round(n * 0.8) : round(n * 0.8) + 8].all() for n in range(100))


def test_a_result_that_would_leak_is_refused(tmp_path, clip):
    partial = dv.Redact(dv.analyze(clip, mover, stop=2).compute())
    with pytest.raises(ValueError, match="was never analysed"):
        dv.transform(clip, tmp_path / "out.mp4", partial).compute()
    other = shutil.copy(clip, tmp_path / "other.mp4")
    with pytest.raises(ValueError, match="and not of .*other.mp4"):
        dv.transform(other, tmp_path / "out.mp4", partial, stop=2).compute()
    assert dv.transform(clip, tmp_path / "out.mp4", partial, stop=2).compute().frames[0] == 50
    with pytest.raises(ValueError, match="no boxes"):
        dv.Redact(dv.analyze(clip, lambda frame: 0).compute())


def test_an_archives_result(tmp_path, clip):
    (tmp_path / "in").mkdir()
    for name in "ab":
        shutil.copy(clip, tmp_path / f"in/{name}.mp4")
    tree = dv.analyze(tmp_path / "in", mover).compute()
    tree["b.mp4"]["mover_box"][:] = np.nan
    dv.transform(tmp_path / "in", tmp_path / "{stem}.mkv", dv.Redact(tree), codec="ffv1").compute()
    assert [covered(dv.open(tmp_path / f"{n}.mkv")[9].rgb)[30:38].sum() > 64 for n in "ab"] == [
        1,
        0,
    ]


def test_damaged_frames_are_black(tmp_path, clip):
    def ruin(number, packet):
        packet.update(bytes(packet.size)) if number == 50 else None
        return packet

    source = remux(clip, tmp_path / "in.mp4", change=ruin)
    with pytest.warns(dv.DamageWarning):
        damaged = dv.analyze(source, flash).compute().damaged.values
        got = lossless(source, tmp_path / "out.mkv", dv.Redact(flash))
    assert np.array_equal(~got.any(axis=(1, 2, 3)), damaged)


def test_no_metadata_or_extra_track_is_left(tmp_path, clip):
    with av.open(clip) as old, av.open(source := tmp_path / "in.mov", "w") as new:
        new.metadata.update(title="Secret", location="+48.8584+002.2945/", timecode="10:00:00:00")
        streams = [
            new.add_stream_from_template(stream) for stream in (*old.streams, old.streams[0])
        ]
        for stream in streams:
            stream.metadata.update(handler_name="Secret", title="Secret")
        for packet in filter(lambda packet: packet.size, old.demux()):
            for stream in streams[::2] if packet.stream.type == "video" else streams[1:2]:
                packet.stream = stream
                new.mux(packet)
    for name in ("out.mp4", "out.mkv"):
        dv.transform(source, copy := tmp_path / name, dv.Redact(flash)).compute()
        assert not any(text in copy.read_bytes() for text in (b"Secret", b"48.858", b"10:00:00"))
        with av.open(copy) as container:
            assert [stream.type for stream in container.streams] == ["video", "audio"]
            assert not any("loc" in tag.lower() for tag in container.metadata)


def test_annotate_draws_where_the_boxes_are(tmp_path, clip):
    plain = np.array([frame.rgb for frame in dv.open(clip)])
    for boxes in (dv.analyze(clip, flash).compute(), flash):
        got = lossless(clip, tmp_path / "out.mkv", dv.Annotate(boxes))
        assert np.flatnonzero((got != plain).any(axis=(1, 2, 3))).tolist() == [24, 70]
        assert (got != plain)[24, 30, 40].any()


def run_with_hub(tmp_path, endpoint, script):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    settings = {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path / "hub")}
    command = [sys.executable, "-c", f"import daskvid as dv\n{script}"]
    return subprocess.run(command, env=clean | settings, capture_output=True, text=True)


def test_without_yunet_nothing_weaker_is_used(tmp_path):
    with serve(tmp_path) as server:
        run = run_with_hub(tmp_path, server.url, "dv.Redact()")
    assert "ConnectionError: YuNet could not be fetched" in run.stderr


@needs_media
def test_the_default_hides_a_real_face_with_a_model_fetched_once(tmp_path):
    source = write_clip(tmp_path / "in.mp4", images=list(demo_frames(4)))
    (folder := tmp_path / YUNET_REPOSITORY / "resolve" / "main").mkdir(parents=True)
    shutil.copy(YUNET, folder / YUNET_FILE)
    script = f"dv.transform({str(source)!r}, {str(tmp_path / 'out.mp4')!r}, dv.Redact()).compute()"
    with serve(tmp_path) as server:
        server.headers = {"X-Repo-Commit": "a" * 40}
        run_with_hub(tmp_path, server.url, f"dv.Faces('YuNet')\n{script}").check_returncode()
    assert server.sent == [YUNET.stat().st_size]
    for path, count in ((source, 1), (tmp_path / "out.mp4", 0)):
        assert dv.analyze(path, dv.Faces(YUNET)).compute().face_count.values.tolist() == [count] * 4


@needs_media
def test_yunet_finds_a_face_that_fills_the_frame_on_workers_without_the_file(tmp_path, client):
    close_up = cv2.resize(skimage.data.astronaut()[40:200, 140:310], (1360, 1280))
    source = write_clip(tmp_path / "in.mp4", images=[close_up])
    faces = dv.Faces(shutil.copy(YUNET, tmp_path / "model.onnx"))
    (tmp_path / "model.onnx").unlink()
    assert dv.analyze(source, faces).compute().face_box.sel(box="width").max() > 500


def test_a_bad_model_is_refused(tmp_path):
    (tmp_path / "model.onnx").write_text("version https://git-lfs")
    with pytest.raises(ValueError, match="model.onnx is not a YuNet"):
        dv.Faces(tmp_path / "model.onnx")


def recall(faces):
    """Return how many of dlib's labelled faces are found, and how many boxes are extra."""
    folder, found, boxes = MEDIA / "stills" / "faces_dlib", 0, 0
    for name in ("training.xml", "testing.xml"):
        for image in ET.parse(folder / name).iter("image"):
            got = dv.analyze(folder / image.get("file"), faces).compute().face_box[0].dropna("face")
            centres = got.values[:, :2] + got.values[:, 2:] / 2
            boxes += len(centres)
            for box in image.iter("box"):
                x, y, w, h = (int(box.get(key)) for key in ("left", "top", "width", "height"))
                found += ((centres > (x, y)) & (centres < (x + w, y + h))).all(axis=1).any()
    return found, boxes - found


@needs_media
def test_recall_on_labelled_faces():
    cascade, yunet = recall(dv.Faces()), recall(dv.Faces(YUNET))
    print("of 43 faces, found and extra:", cascade, yunet)
    assert cascade[0] >= 32
    assert yunet[0] == 43
    assert max(cascade[1], yunet[1]) <= 4
