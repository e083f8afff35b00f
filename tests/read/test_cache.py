import os
import zipfile

import pytest

import daskvid as dv
from daskvid.media import cache, sidecar
from tests.clips import digest, sequential, write_clip


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DASKVID_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_KEPT_IN_MEMORY", 0)
    return tmp_path / "cache"


@pytest.fixture
def indexed(monkeypatch):
    """The files that have been indexed."""
    names, index = [], sidecar._index
    monkeypatch.setattr(sidecar, "_index", lambda s, n: names.append(s.name) or index(s, n))
    return names


def test_a_file_is_indexed_once_into_plain_data(folder, indexed, clip):
    dv.open(clip)
    assert digest(dv.open(clip)[70].av) == sequential(clip)[70]
    assert indexed == [str(clip)]
    (entry,) = folder.iterdir()
    assert f"-v{cache.FORMAT_VERSION}-" in entry.name
    assert zipfile.ZipFile(entry).namelist() == ["index.json", "arrays"]


def test_a_changed_file_is_indexed_again_even_with_its_old_size_and_time(folder, indexed, tmp_path):
    path = write_clip(tmp_path / "a.mp4")
    before = path.stat()
    dv.open(path)
    path.write_bytes(path.read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    dv.open(path)
    assert len(indexed) == 2
    assert len(dv.open(write_clip(path, frames=30))) == 30


@pytest.mark.parametrize("place", [0, 0.1, 0.5, 0.9, None])
def test_a_broken_entry_is_rebuilt(folder, indexed, clip, place):
    dv.open(clip)
    (entry,) = folder.iterdir()
    data = bytearray(entry.read_bytes())
    data[int((place or 0) * len(data))] ^= 1
    entry.write_bytes(data[: len(data) // 2] if place is None else data)
    assert [len(dv.open(clip)) for _ in range(2)] == [100, 100]
    assert len(indexed) == 2


def test_a_cache_that_cannot_be_written_is_no_error(folder, clip):
    folder.write_text("a file, which stops even root")
    assert len(dv.open(clip)) == 100


def test_the_cache_keeps_to_its_size_and_to_its_own_files(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 20_000)
    monkeypatch.setattr(cache, "_bytes_before_trim", 0)
    folder.mkdir()
    (folder / "mine.txt").write_text("keep")
    for i in range(12):
        dv.open(write_clip(tmp_path / f"{i}.mp4", frames=30))
    sizes = [entry.stat().st_size for entry in folder.glob("*.sidecar")]
    assert len(sizes) > 1
    assert sum(sizes) <= 20_000
    assert (folder / "mine.txt").exists()
