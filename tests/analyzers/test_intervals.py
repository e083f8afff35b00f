from itertools import groupby

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import daskvid as dv
from tests.clips import write_clip


def series(values, durations=0.04):
    values = np.asarray(values)
    durations = np.broadcast_to(durations, len(values))
    coords = {
        "frame": np.arange(len(values)),
        "time": ("frame", np.cumsum(durations) - durations),
        "duration": ("frame", durations),
    }
    return xr.DataArray(values, coords, ("frame", "item")[: values.ndim])


def spans(events):
    return events.drop(columns=["start", "stop"]).to_numpy().tolist()


@given(st.lists(st.tuples(st.booleans(), st.floats(0.001, 10))))
def test_events_are_the_runs_of_true_rows(rows):
    values = series(np.array([v for v, _ in rows], bool), [duration for _, duration in rows])
    runs = [list(run) for true, run in groupby(range(len(rows)), lambda i: rows[i][0]) if true]
    events = dv.intervals(values)
    assert list(events) == ["start", "stop", "first_frame", "last_frame"]
    assert spans(events) == [[run[0], run[-1]] for run in runs]
    assert (events.stop - events.start).sum() == pytest.approx(float(values.duration[values].sum()))


def test_gaps_are_closed_before_short_events_are_dropped():
    values = series([c == "#" for c in "#..#...##...###"])
    assert spans(dv.intervals(values, max_gap="80 MS")) == [[0, 3], [7, 8], [12, 14]]
    assert spans(dv.intervals(values, min_duration=0.12)) == [[12, 14]]
    assert spans(dv.intervals(values, max_gap=0.08, min_duration="0.16s")) == [[0, 3]]


def test_labels():
    text = series(np.array(["b", "b", "", "a", "b"], object))
    assert spans(dv.intervals(text)) == [[0, 1, "b"], [3, 3, "a"], [4, 4, "b"]]
    assert spans(dv.intervals(text, max_gap=1)) == [[0, 4, "b"], [3, 3, "a"]]
    assert spans(dv.intervals(series([0, 0, np.nan, 7]))) == [[0, 1, 0], [3, 3, 7]]
    assert list(dv.intervals(series(["", ""])))[-1] == "label"


def test_several_labels_in_a_frame():
    values = series([["a", ""], ["b", "a"], ["b", "b"], ["", ""]])
    assert spans(dv.intervals(values.T)) == [[0, 1, "a"], [1, 2, "b"]]


def test_rows_that_were_left_out_are_a_gap():
    assert spans(dv.intervals(series([True] * 6).sel(frame=[5, 0, 1]))) == [[0, 1], [5, 5]]


@pytest.mark.parametrize("every", [1, 5, "1s"])
def test_sampling_and_variable_frame_rate(tmp_path, every):
    def middle(frame):
        return 1 <= round(frame.time, 3) < 4

    path = write_clip(tmp_path / "vfr.mkv", ticks=[*range(50), *range(50, 150, 5)])
    events = dv.intervals(dv.analyze(path, middle, every=every).compute().middle)
    assert events[["start", "stop"]].to_numpy().tolist() == [pytest.approx([1, 4])]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([True], "not a list"),
        (series([True]).drop_vars("duration"), "'duration'"),
        (series([[True]]), r"\.any\('item'\)"),
        (series([0.5]), "compare them first"),
    ],
)
def test_bad_values_are_refused(values, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        dv.intervals(values)
