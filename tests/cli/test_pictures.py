"""`show`, the boxes that it draws, and what Jupyter displays."""

import io
from datetime import UTC, datetime

import av
import numpy as np
import pytest
from PIL import Image

import daskvid as dv
from daskvid.results.drawing import Box, boxes_by_frame, draw_boxes
from tests.clips import picture, write_clip


def spot(frame):
    count = frame.number % 3
    boxes = np.array([[10, 30, 30, 20], [60, 30, 20, 20]])
    return dv.Detections(box=boxes[:count], score=[0.75, 0.25][:count], label=["a", "b"][:count])


@pytest.fixture(scope="module")
def ds(clip):
    return dv.analyze(clip, spot, stop=1).compute()


@pytest.mark.parametrize(
    ("edit", "labels"),
    [
        (lambda ds: ds, {1: ["a"], 2: ["a", "b"]}),
        (lambda ds: ds.sel(frame=2), {2: ["a", "b"]}),
        (lambda ds: ds.isel(spot=1), {2: ["b"]}),
        (lambda ds: ds.where(ds.spot_score < 0.5), {2: ["b"]}),
        (lambda ds: ds.transpose().isel(box=[3, 2, 1, 0]), {1: ["a"], 2: ["a", "b"]}),
        (lambda ds: ds.spot_box.chunk(), {1: [""], 2: ["", ""]}),
        (lambda ds: ds.drop_vars("spot_box"), {}),
    ],
)
def test_boxes_of_an_edited_result(ds, edit, labels):
    found = boxes_by_frame(edit(ds.isel(frame=slice(3))))
    assert {number: [box.label for box in boxes] for number, boxes in found.items()} == labels
    assert all(box.height == 20 for boxes in found.values() for box in boxes)


def test_a_box_is_drawn_to_scale_on_a_copy():
    black = np.zeros((100, 100, 3), np.uint8)
    drawn = draw_boxes(black, [Box(40, 60, 80, 40), Box(1e9, 0, 5, 5, "far")], scale=0.5)
    rows, columns = np.nonzero(drawn.any(axis=2))
    assert (columns.min(), rows.min(), columns.max(), rows.max()) == (20, 30, 60, 50)
    assert not drawn[40, 40].any()
    assert not black.any()


def test_show_gives_the_frames_in_the_order_asked_for(ds, clip):
    sheet, video = np.asarray(dv.show(ds, frames=[3, 1, -1])), dv.open(clip)
    np.testing.assert_array_equal(sheet[:64, :96], video[3].rgb)
    boxed = draw_boxes(video[1].rgb, [Box(10, 30, 30, 20, "a", 0.75, "spot")])
    np.testing.assert_array_equal(sheet[:64, 100:196], boxed)
    np.testing.assert_array_equal(sheet[:64, 200:], video[99].rgb)


def test_show_takes_any_part_of_a_result(ds, clip):
    one = dv.show(ds, 2)
    assert dv.show(ds.sel(frame=2)) == one
    assert dv.show(ds.swap_dims(frame="time"), slice(2, 3)) == one
    assert dv.show(ds.drop_attrs(), [2], source=dv.open(clip)) == one
    assert dv.show(ds, width=200, columns=2).size == (404, 3 * (133 + 24))


def test_show_says_what_is_wrong(ds, clip):
    with pytest.raises(IndexError, match="no frame 100"):
        dv.show(ds, [100])
    with pytest.raises(ValueError, match="1 to 100 frames"):
        dv.show(ds, [])
    with pytest.raises(ValueError, match="source="):
        dv.show(ds.drop_attrs())
    with pytest.raises(TypeError, match=r"tree\['clip.mp4'\]"):
        dv.show(dv.analyze([clip], spot, frames=[0]).compute())
    with pytest.raises(TypeError, match="compute"):
        dv.show(dv.analyze(clip, spot))


def test_a_frame_is_a_picture_in_jupyter(clip):
    frame = dv.open(clip)[5]
    np.testing.assert_array_equal(Image.open(io.BytesIO(frame._repr_png_())), frame.rgb)


def test_names_stay_text_in_jupyter(tmp_path):
    video = dv.open(write_clip(tmp_path / "<b>&.mp4", frames=3))
    for page in (video._repr_html_(), dv.analyze(video, spot)._repr_html_()):
        assert "&lt;b&gt;&amp;.mp4" in page
        assert "<b>" not in page
    assert "3 in 1 GOP" in video._repr_html_()


def test_timecode_and_start_time(tmp_path, clip):
    with av.open(tmp_path / "camera.mov", "w") as container:
        container.metadata.update(timecode="10:00:00:05", creation_time="2024-05-06T07:08:09Z")
        stream = container.add_stream("libx264", 25)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(picture(0))), *stream.encode()])
    video = dv.open(tmp_path / "camera.mov")
    assert video.timecode == "10:00:00:05"
    assert video.start_time == datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC)
    assert (dv.open(clip).timecode, dv.open(clip).start_time) == (None, None)
