"""``daskvid check``: find damage, and black, frozen and silent spans."""

import json
import warnings
from collections.abc import Sequence
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any

import click

import daskvid
from daskvid.cli import options
from daskvid.cli.console import FAULTS, compute, say, say_table
from daskvid.results.text import counted

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

#: The variable that shows each fault, apart from damage.
_VARIABLES = {"black": "quality_black", "frozen": "quality_frozen", "silent": "loudness_silent"}
#: Good footage often has these.
_NO_FAULTS = ("quality_blurred", "quality_interlaced")
_LISTED_FAULTS = 20


@click.command()
@options.sources
@click.option(
    "--min-duration",
    default="2s",
    show_default=True,
    metavar="TIME",
    help="The shortest black, frozen or silent span that is a fault. All damage is.",
)
@click.option(
    "--ignore",
    multiple=True,
    type=click.Choice(list(_VARIABLES), case_sensitive=False),
    help="Don't look for this. Repeatable.",
)
@click.option(
    "-o",
    "--output",
    "paths",
    multiple=True,
    metavar="PATH",
    help="Write .csv or .html. Repeatable.",
)
@options.together(options.overwrite, options.as_json, options.window, options.stream)
@options.together(options.split, options.checkpoint, options.on_cluster)
def check(
    source: str | list[str],
    min_duration: str,
    ignore: Sequence[str],
    paths: Sequence[str],
    overwrite: bool,
    as_json: bool,
    **reading: Any,
) -> None:
    """Find damage, and black, frozen and silent spans.

    VIDEO is a file, URL, folder or glob. The exit status is 0 if all is well, 1 if a file has a
    fault or is unreadable, and 2 if the check could not be run.
    """
    from daskvid.cli.outputs import Output, encode
    from daskvid.plan.quantities import parse_time
    from daskvid.results.events import datasets_of, files_of
    from daskvid.results.spreadsheet import to_csv

    shortest = parse_time(min_duration, "--min-duration")
    faults_of = partial(_faults, shortest=shortest)
    outputs = [Output(path, overwrite, (".csv", ".html")) for path in dict.fromkeys(paths)]
    analyzers = [daskvid.Quality(), *([] if "silent" in ignore else [daskvid.Loudness()])]
    with warnings.catch_warnings(action="ignore", category=daskvid.DamageWarning):
        try:
            result = compute(daskvid.analyze(source, *analyzers, **reading))
        except daskvid.VideoError:  # That is a finding, which an archive of one file records.
            result = compute(daskvid.analyze([str(source)], *analyzers, **reading))

    unchecked = [*_NO_FAULTS, *(_VARIABLES[fault] for fault in ignore)]
    without = methodcaller("drop_vars", unchecked, errors="ignore")
    result = result.map_over_datasets(without) if "file" in result.dims else without(result)
    faults = {ds.attrs["source"]: faults_of(ds) for ds in datasets_of(result)}
    verdicts = [_verdict(file, faults) for file in files_of(result).itertuples()]
    for output in outputs:
        if output.suffix == ".csv":
            output.write_bytes(to_csv(_table(verdicts)))
        else:
            statuses = [verdict["status"] for verdict in verdicts]
            note = f"Events are all damage, and other faults that last {shortest:g} s or more."
            details = {"events_of": faults_of, "statuses": statuses, "note": note}
            output.write_bytes(encode(result, ".html", source, **details))
    if as_json:
        click.echo(json.dumps(verdicts, indent=2))
    else:
        _say_verdicts(verdicts)
        for output in outputs:
            say(f"Wrote {output.name}")
    if any(verdict["status"] != "ok" for verdict in verdicts):
        raise click.exceptions.Exit(FAULTS)


def _faults(ds: xr.Dataset, shortest: float) -> pd.DataFrame:
    from daskvid.results.events import find_events

    events = find_events(ds)
    is_long = (events["stop"] - events["start"]).astype(float).round(6) >= shortest
    return events[is_long | (events["event"] == "damaged")]


def _verdict(file: Any, faults: dict[str, pd.DataFrame]) -> dict[str, Any]:
    found = []
    for event in faults[file.source].to_dict("records") if file.source in faults else ():
        times = {name: round(event[name], 6) for name in ("start", "stop")}
        frames = {name: event[name] for name in ("first_frame", "last_frame")}
        found.append({"fault": event["event"].rpartition("_")[2], **times, **frames})
    return {
        "source": file.source,
        "status": "unreadable" if file.error else "faulty" if found else "ok",
        "error": file.error,
        "frames": file.frames_decoded,
        "faults": found,
    }


def _table(verdicts: list[dict[str, Any]]) -> pd.DataFrame:
    """Return a row for each fault, and one for each file that has none."""
    import pandas as pd

    rows = [verdict | fault for verdict in verdicts for fault in verdict["faults"] or [{}]]
    columns = ["source", "status", "fault", "start", "stop", "first_frame", "last_frame", "error"]
    return pd.DataFrame(rows, columns=columns)


def _say_verdicts(verdicts: list[dict[str, Any]]) -> None:
    from daskvid.plan.quantities import format_time

    for verdict in verdicts:
        faults, frames = verdict["faults"], counted(verdict["frames"], "frame")
        if verdict["error"]:
            say(f"unreadable  {verdict['error']}")
        else:
            found = f"{counted(len(faults), 'fault')} in " if faults else ""
            say(f"{verdict['status']:10}  {verdict['source']}: {found}{frames}")
        lines = [
            (
                fault["fault"],
                f"{format_time(fault['start'])} to {format_time(fault['stop'])}",
                f"frames {fault['first_frame']}-{fault['last_frame']}",
            )
            for fault in faults[:_LISTED_FAULTS]
        ]
        say_table(lines, indent=" " * 12)
        if len(faults) > _LISTED_FAULTS:
            say(f"{'':12}and {len(faults) - _LISTED_FAULTS:,} more, which -o faults.csv lists")
    if len(verdicts) > 1:
        passed = sum(verdict["status"] == "ok" for verdict in verdicts)
        say(f"{passed:,} of {counted(len(verdicts), 'file')} passed")
