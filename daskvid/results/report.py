"""A result as one HTML file, which needs no network and runs no script."""

import base64
import io
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import pandas as pd
import xarray as xr

from daskvid.errors import VideoError
from daskvid.media.source import Location
from daskvid.plan.quantities import format_time
from daskvid.results import timelines
from daskvid.results.events import Result, datasets_of, files_of, find_events
from daskvid.results.show import boxed_frames, sidecar_of, telling_frames
from daskvid.results.text import counted, printable

#: The report's size is bounded by these, whatever the length and number of the videos.
MAX_LISTED_FILES = 2000
MAX_DETAILED_FILES = 40
MAX_EVENTS = 2000
MAX_THUMBNAILS = 80
_EVENTS_OF_A_KIND = 200
_THUMBNAILS_OF_A_FILE = 12
_THUMBNAIL_SIZE = (320, 240)


class Thumbnail(NamedTuple):
    frame: int
    time: float
    size: tuple[int, int]
    jpeg_base64: str


def report(
    result: Result,
    *,
    source: Location | None = None,
    events_of: Callable[[xr.Dataset], pd.DataFrame] = find_events,
    statuses: Sequence[str] | None = None,
    note: str = "",
) -> str:
    """Return a page with each file's timelines, events and thumbnails.

    Parameters
    ----------
    result : Dataset or DataTree
    source : path or URL, optional
        Where a Dataset's video is, if its own ``source`` lacks the credentials.
    events_of : function
        Gives one file's events, as `find_events` does.
    statuses : list of str, optional
        Replaces the ``status`` column of the table of files.
    note : str
        Goes under the title.
    """
    datasets = {ds.attrs["source"]: ds for ds in datasets_of(result) if ds.sizes["frame"]}
    events = {name: events_of(ds) for name, ds in datasets.items()}
    table = files_of(result)
    table["status"] = statuses or table["status"]
    table["events"] = [len(events.get(name, ())) for name in table["source"]]
    table["is_ok"] = table["status"] == "ok"
    table["is_read"] = table["error"] == ""
    table = table.sort_values(["is_read", "is_ok", "events"], ascending=[True, True, False])

    detailed = [name for name in table["source"] if name in datasets][:MAX_DETAILED_FILES]
    sections = [_section(datasets[name], events[name], source, len(detailed)) for name in detailed]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"time": format_time, "counted": counted, "text": printable}
    return environment.from_string((files(__package__) / "report.html").read_text("utf-8")).render(
        title=result.attrs.get("source", "").rpartition("/")[2] or counted(len(table), "file"),
        attrs=result.attrs,
        note=note,
        is_archive=isinstance(result, xr.DataTree),
        files=table[:MAX_LISTED_FILES].to_dict("records"),
        statuses=table["status"].value_counts().to_dict(),
        file_count=len(table),
        analysed_count=len(datasets),
        anchors={name: number for number, name in enumerate(detailed, 1)},
        sections=sections,
        view_box=f"0 0 {timelines.WIDTH} {timelines.HEIGHT}",
    )


def _section(
    ds: xr.Dataset, events: pd.DataFrame, source: Location | None, sections: int
) -> dict[str, Any]:
    lines = timelines.Timelines(ds, events)
    try:
        count = min(_THUMBNAILS_OF_A_FILE, MAX_THUMBNAILS // sections)
        thumbnails, no_thumbnails = _thumbnails(ds, source, count), ""
    except (OSError, VideoError) as error:  # The results are still worth having.
        thumbnails, no_thumbnails = [], str(error)

    longest = events.assign(duration=(events["stop"] - events["start"]).round(6))
    longest = longest.sort_values("duration", ascending=False, kind="stable")
    share = min(_EVENTS_OF_A_KIND, MAX_EVENTS // sections // max(1, events["event"].nunique()))
    return {
        "source": ds.attrs["source"],
        "frames": ds.sizes["frame"],
        "seconds": float(ds["duration"].sum()),
        "damaged": int(ds["damaged"].sum()),
        "ticks": lines.ticks(),
        "timelines": lines.by_analyzer(),
        "thumbnails": thumbnails,
        "no_thumbnails": no_thumbnails,
        "event_count": len(events),
        "events": longest.groupby("event").head(max(1, share)).sort_index().to_dict("records"),
    }


def _thumbnails(ds: xr.Dataset, source: Location | None, count: int) -> list[Thumbnail]:
    thumbnails = []
    numbers, sidecar = telling_frames(ds, count), sidecar_of(ds, source)
    for frame, picture in boxed_frames(ds, numbers, sidecar, _THUMBNAIL_SIZE):
        picture.save(file := io.BytesIO(), "jpeg", quality=75)
        encoded = base64.b64encode(file.getvalue()).decode()
        thumbnails.append(Thumbnail(frame.number, frame.time, picture.size, encoded))
    return thumbnails
