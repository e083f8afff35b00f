import pickle

import numpy as np
import pytest
import xarray as xr

import daskvid as dv
from daskvid.engine import arrays
from tests.clips import checksum, digest, sequential


@pytest.fixture(scope="module")
def pixels(clip):
    return np.array(sequential(clip, lambda frame: frame.to_ndarray(format="rgb24")))


def test_indexing(clip):
    video, expected = dv.open(clip), sequential(clip)
    order = [*range(20, 40), 39, 41, 10, 11, 70, 99, 0, -1, np.int32(5)]
    assert [digest(video[n].av) for n in order] == [expected[n] for n in order]
    assert [digest(frame.av) for frame in video] == expected
    assert [frame.number for frame in video[[9, 2, 9]]] == [9, 2, 9]
    assert [frame.number for frame in video[30:10:-10]] == [30, 20]
    assert [video.at(time).number for time in (0, 0.039, "0:01.16", "3.99s")] == [0, 0, 29, 99]
    assert video[25].av.time == pytest.approx(video[0].av.time + 1)
    assert digest(pickle.loads(pickle.dumps(video))[7].av) == expected[7]
    assert "clip.mp4', h264 96x64, 100 frames in 9 GOPs, 0:00:04.000 at 25 fps" in repr(video)
    with pytest.raises(IndexError, match="no frame 100"):
        video[100]
    with pytest.raises(IndexError, match="lasts 0:00:04.000"):
        video.at(4)
    assert dv.analyze(video, checksum).compute().checksum.values.tolist() == expected


def test_a_split_owns_the_gops_that_start_in_its_bytes(clip):
    splits = dv.open(clip).splits("5kB").compute()
    assert len(splits) > 2
    assert [n for split in splits for n in split.frames] == list(range(100))
    assert [gop.frames.start for split in splits for gop in split.gops] == list(range(0, 100, 12))
    ranges = [{gop.bytes.start // 5000 for gop in split.gops} for split in splits]
    assert all(len(found) == 1 for found in ranges)
    assert len(set.union(*ranges)) == len(splits)
    assert dv.open(clip).splits().map(lambda split: len(split.frames)).sum().compute() == 100


def test_to_xarray(clip, pixels, monkeypatch):
    array = dv.open(clip).to_xarray()
    assert array.dims == ("frame", "y", "x", "channel")
    assert all(start % 12 == 0 for start in np.cumsum(array.chunks[0])[:-1])
    np.testing.assert_array_equal(array, pixels)
    np.testing.assert_array_equal(array.sel(time=slice(1, 1.1), channel="g"), pixels[25:28, ..., 1])
    assert dv.open(clip).to_xarray(width=48, format="gray").compute().shape == (100, 32, 48)
    monkeypatch.setattr(arrays, "MAX_CHUNK_BYTES", 5 * pixels[0].nbytes)
    assert max(dv.open(clip).to_xarray().chunks[0]) == 5
    np.testing.assert_array_equal(dv.open(clip).to_xarray(), pixels)


@pytest.mark.parametrize("chunks", [None, {}])
def test_the_xarray_backend(clip, pixels, chunks):
    rgb = xr.open_dataset(clip, engine="daskvid", chunks=chunks).rgb
    for key in (
        np.s_[50],
        np.s_[[70, 3, 3]],
        np.s_[::-30, 5, 10:20],
        np.s_[4:4],
        np.s_[9, :, [1, 5]],
    ):
        expected = xr.DataArray(pixels)[key]
        np.testing.assert_array_equal(rgb[key], expected)
    assert xr.open_dataset(clip, width=48, format="gray").gray.shape == (100, 32, 48)
