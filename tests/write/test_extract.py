import shutil

import numpy as np
import pandas as pd
import PIL.Image
import pytest

import daskvid as dv
from daskvid.media import decode
from tests.write.checks import psnr


def pixels(path):
    return np.asarray(PIL.Image.open(path))


def test_png_is_exact_and_jpeg_is_close(tmp_path, clip):
    video = dv.open(clip)
    table = dv.extract(clip, tmp_path / "stills/{frame:04}.png", frames=[99, 10, 10]).compute()
    assert table.dest.tolist() == [f"{tmp_path}/stills/{n}.png" for n in ("0010", "0099")]
    assert np.array_equal(pixels(table.dest[1]), video[99].rgb)
    table = dv.extract(video, tmp_path / "{time}.JPG", every="2s", width=48).compute()
    assert table.dest.tolist() == [f"{tmp_path}/0.0.JPG", f"{tmp_path}/2.0.JPG"]
    assert psnr(pixels(table.dest[1]), video[50].image(width=48)) > 22


def test_a_table_of_sources_and_frames(tmp_path, clip, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        shutil.copy(clip, f"{name}.mp4")
    rows = [("a.mp4", 5, "cat"), ("b.mp4", 7, "../dog"), ("./a.mp4", 5, "owl"), ("a.mp4", 5, "cat")]
    table = pd.DataFrame(rows, columns=["source", "frame", "label"])
    written = dv.extract(table, "out/{label}/{stem}-{frame}.png").compute()
    names = ["cat/a-5.png", "owl/a-5.png", ".._dog/b-7.png"]
    assert written.dest.tolist() == [f"{tmp_path}/out/{name}" for name in names]
    assert np.array_equal(pixels("out/.._dog/b-7.png"), dv.open(clip)[7].rgb)
    with pytest.raises(ValueError, match="Two outputs"):
        dv.extract(table.assign(frame=5), "{frame}.png")
    with pytest.raises(IndexError, match="no frame 500"):
        dv.extract(table.assign(frame=500), "{stem}{frame}.png").compute()


def test_each_gop_is_decoded_once(tmp_path, clip, monkeypatch):
    fed, decode_all = [], decode.decode_all

    def noting(decoder, packets, failed):
        return decode_all(decoder, (fed.append(p[0]) or p for p in packets), failed)

    job = dv.extract(clip, tmp_path / "{frame}.jpg", frames=[1, 3, 5, 8, 50, 53, 56])
    monkeypatch.setattr(decode, "decode_all", noting)
    job.compute()
    assert len(fed) == len(set(fed)) < 30


def test_nothing_is_replaced_or_written_twice(tmp_path, clip):
    (tmp_path / "7.jpg").write_text("mine")
    with pytest.raises(FileExistsError, match="7.jpg exists"):
        dv.extract(clip, tmp_path / "{frame}.jpg", frames=range(10)).compute()
    with pytest.raises(ValueError, match="put {frame} in dest"):
        dv.extract(clip, tmp_path / "one.jpg", frames=[1, 2]).compute()
    assert [path.name for path in tmp_path.iterdir()] == ["7.jpg"]
    dv.extract(clip, tmp_path / "{frame}.jpg", frames=7, overwrite=True).compute()
    assert pixels(tmp_path / "7.jpg").shape == (64, 96, 3)


def test_an_unreadable_file_is_reported(tmp_path, clip):
    (bad := tmp_path / "bad.mp4").write_text("no video")
    with pytest.warns(dv.DamageWarning, match="bad.mp4 is a text file"):
        table = dv.extract([clip, bad], tmp_path / "{stem}.png", frames=[0]).compute()
    assert (len(table), list(table.attrs["failed"])) == (1, [str(bad)])
