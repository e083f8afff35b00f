from datetime import timedelta

import numpy as np
import pytest

import daskvid as dv
from daskvid.plan.quantities import parse_size, parse_time
from tests.clips import checksum, sequential, write_clip


@pytest.mark.parametrize(
    ("options", "frames", "seconds"),
    [
        ({"every": 30}, [0, 30, 60, 90], 4),
        ({"every": " 30 "}, [0, 30, 60, 90], 4),
        ({"every": "1s"}, [0, 25, 50, 75], 4),
        ({"every": timedelta(seconds=1.5)}, [0, 37, 75], 4),
        ({"every": np.timedelta64(2, "s")}, [0, 50], 4),
        ({"every": "2 FPS", "stop": 2}, [0, 12, 25, 37], 2),
        ({"every": "1000fps", "stop": "0.2s"}, range(5), 0.2),
        ({"every": "Keyframe", "start": 3}, [84, 96], 0.64),
        ({"every": "1s", "start": "0:01.5"}, [38, 62, 87], 2.48),
        ({"start": 1, "stop": "1.2"}, range(25, 30), 0.2),
        ({"start": "00:00:03.88", "stop": "1h"}, [97, 98, 99], 0.12),
        ({"frames": [50, 3, 3, -1]}, [3, 50, 99], 0.12),
        ({"frames": np.array([7.0])}, [7], 0.04),
        ({"frames": range(10, 40, 10)}, [10, 20, 30], 1.2),
        ({"frames": slice(-3, None)}, [97, 98, 99], 0.12),
        ({"frames": slice(5, 2, -1)}, [3, 4, 5], 0.12),
        ({"frames": range(60), "every": 20, "start": 1}, [25, 45], 1.4),
    ],
)
def test_selection(clip, options, frames, seconds):
    ds = dv.analyze(clip, checksum, split="3kB", **options).compute()
    np.testing.assert_array_equal(ds.frame, frames)
    np.testing.assert_array_equal(ds.checksum, np.array(sequential(clip))[list(frames)])
    np.testing.assert_allclose(ds.time, np.array(frames) / 25)
    assert float(ds.duration.sum()) == pytest.approx(seconds)


def test_ticks_take_the_frame_on_screen_and_none_twice(tmp_path):
    path = write_clip(tmp_path / "vfr.mp4", ticks=[0, 1, 2, 24, 26, 110, 111, 126])
    ds = dv.analyze(path, checksum, every="1s").compute()
    assert ds.frame.values.tolist() == [0, 3, 4, 6]


def test_an_empty_selection_gives_no_rows(clip):
    assert dv.analyze(clip, checksum, frames=[]).compute().sizes["frame"] == 0
    assert dv.analyze(clip, checksum, start=0.01, stop=0.02).compute().sizes["frame"] == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(
            ({"every": every}, "every must be")
            for every in (0, -1, 0.5, "0fps", "often", True, None)
        ),
        *(
            ({"start": time}, "start must be")
            for time in (-1, "1:75", "1,5", "", float("nan"), "5 ft")
        ),
        ({"start": 2, "stop": 1}, "must be later than start"),
        ({"start": "1:00"}, "past the end of .*clip.mp4, which lasts 0:00:04"),
        ({"frames": [100]}, "has frames 0 to 99, and no frame 100"),
        *(({"frames": frames}, "whole numbers") for frames in ([1.5], [True, False], "12", [[1]])),
        *(({"split": split}, "must be a size") for split in ("big", "0MB", -1, None)),
        ({"errors": "ignore"}, "errors must be"),
    ],
)
def test_mistakes_are_refused_at_the_call(clip, options, cause):
    with pytest.raises((ValueError, IndexError), match=cause):
        dv.analyze(clip, checksum, **options)


def test_times_and_sizes_as_people_type_them():
    times = ("1:02:03", "62:03", " 1H 2m 3s", "1h2m3s", "3723", "3723000 ms", "1 hour 123 seconds")
    assert {parse_time(text, "time") for text in times} == {3723}
    assert {
        parse_size(text, "size") for text in ("32MB", "32 mb", "32M", " .032 GB", 32 * 10**6)
    } == {32e6}
    assert parse_size("1 KiB", "size") == 1024


def test_sampling_decodes_only_what_it_needs(tmp_path, monkeypatch):
    from daskvid.media.reader import PacketReader

    path = write_clip(tmp_path / "a.mp4", frames=120, gop=30, options={"sc_threshold": "0"})
    job = dv.analyze(path, checksum, frames=[1, 95])
    fed, read = [], PacketReader.read
    monkeypatch.setattr(
        PacketReader, "read", lambda r, a, b: fed.extend(range(a, b)) or read(r, a, b)
    )
    job.compute()
    assert 0 < len(fed) < 16
