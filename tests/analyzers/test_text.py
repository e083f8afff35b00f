import sys
from importlib.util import find_spec

import cv2
import numpy as np
import pytest
import xarray as xr

import daskvid as dv
from tests.analyzers.material import FOOTAGE
from tests.clips import needs_media, write_clip

needs_ocr = pytest.mark.skipif(not find_spec("rapidocr"), reason="needs the ocr extra")
WORDS = ["", "", "Harbour", "Harbour", "Harbour", "Station 42"]


@pytest.fixture(scope="module")
def captions(tmp_path_factory):
    images = [np.full((180, 320, 3), 30, np.uint8) for _ in WORDS]
    for image, word in zip(images, WORDS, strict=True):
        cv2.putText(image, word, (100, 150), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 2)
    path = tmp_path_factory.mktemp("captions") / "captions.mp4"
    return write_clip(path, images=images, options={"qp": "0"}, gop=3)


@needs_ocr
@needs_media
def test_each_frames_number_is_read():
    corner = dv.Text(region=(1200, 740, 720, 340), resolution=320)
    ds = dv.analyze(FOOTAGE / "text_psd_counter.mp4", corner).compute()
    assert ds.sizes["frame"] == 30
    for number, lines in enumerate(ds.text_label.values, 1):
        assert f"Frame={number}" in [line.replace(" ", "") for line in lines]


@needs_ocr
@pytest.mark.parametrize("settings", [{}, {"region": (80, 110, 240, 60), "resolution": 200}])
def test_lines_and_their_boxes(captions, settings):
    ds = dv.analyze(captions, dv.Text(**settings)).compute()
    assert ds.text_label[:, 0].values.tolist() == WORDS
    y, x = np.nonzero(dv.open(captions)[2].gray > 128)
    left, top, width, height = ds.text_box[2, 0].values
    margins = x.min() - left, y.min() - top, left + width - x.max(), top + height - y.max()
    assert 0 <= min(margins) <= max(margins) < 12


@needs_ocr
def test_an_unchanged_picture_is_read_once(captions):
    readings = []

    class Counted(dv.Text):
        def _read(self, image):
            readings.append(image)
            return super()._read(image)

    whole = dv.analyze(captions, Counted(), split="file").compute()
    assert len(readings) == len(set(WORDS))
    xr.testing.assert_equal(whole, dv.analyze(captions, dv.Text(), split="500B").compute())


@needs_ocr
@pytest.mark.parametrize("region", [(0, 0, 1, 1), (0, 140, 320, 2), (120, 0, 2, 180)])
def test_slivers_hold_no_text(captions, region):
    assert not dv.analyze(captions, dv.Text(region=region), frames=[2]).compute().text_count.any()


def test_a_missing_extra_is_named_at_the_call(monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    with pytest.raises(ImportError, match=r"daskvid\[ocr\]"):
        dv.Text()
