"""``daskvid transform`` and ``daskvid extract``."""

import csv
from collections.abc import Sequence
from typing import Any

import click

import daskvid
from daskvid.cli import options
from daskvid.cli.console import FAULTS, Failure, compute, say
from daskvid.results.text import counted

#: More outputs than this are counted, and not listed.
_LISTED = 20

dest = click.argument("dest")
size = options.together(
    click.option("--width", type=int, help="Scale to this many pixels across."),
    click.option("--height", type=int, help="Scale to this many pixels down."),
)


@click.command()
@options.sources
@dest
@click.option("--redact", is_flag=True, help="Hide faces, and drop the metadata.")
@click.option(
    "--detector",
    metavar="NAME",
    help="What --redact hides: an analyzer as in analyze -a, or an earlier .parquet result.",
)
@click.option("--annotate", metavar="NAME", help="Draw the boxes of such a detector or result.")
@click.option(
    "-f",
    "--filter",
    "specs",
    multiple=True,
    metavar="MODULE:FUNCTION",
    help="A function from a frame to an image. Repeatable.",
)
@size
@click.option("--codec", help="h264, hevc, av1, vp9, ffv1 or prores. [default: h264; vp9 in WebM]")
@click.option("--crf", type=float, help="Lower is better and larger.")
@click.option("--preset", help="ultrafast to veryslow, or a ProRes profile.")
@click.option("--audio", default="auto", help="auto, none, copy, aac, opus or flac.")
@click.option(
    "--deinterlace/--no-deinterlace", default=None, help="[default: where marked as interlaced]"
)
@options.window
@click.option("--intervals", metavar="CSV", help="Write a clip for each row's start and stop.")
@options.overwrite
@click.option("--skip-existing", is_flag=True, help="Take outputs that exist as finished.")
@options.together(options.stream, options.split, options.errors, options.checkpoint)
@options.on_cluster
def transform(
    source: str | list[str],
    dest: str,
    redact: bool,
    detector: str | None,
    annotate: str | None,
    specs: Sequence[str],
    intervals: str | None,
    **settings: Any,
) -> None:
    """Write a copy that plays anywhere, a redacted one, or clips.

    DEST ends in .mp4, .mov, .mkv or .webm. For several outputs it is a pattern, such as
    "access/{relpath}.mp4" or "clips/{index}.mp4".
    """
    from daskvid.cli.analyzers import load
    from daskvid.plan.quantities import format_time

    if detector and not redact:
        raise Failure("--detector says what --redact hides: give both")
    filters: list[Any] = [daskvid.Redact(_boxes(detector) if detector else None)] if redact else []
    filters += [daskvid.Annotate(_boxes(annotate))] if annotate else []
    filters += map(load, specs)
    table = _read_table(intervals) if intervals else None
    written = compute(daskvid.transform(source, dest, *filters, intervals=table, **settings))

    for row in written.itertuples():
        if row.status == "failed":
            say(f"Failed: {row.error}")
        elif row.status != "skipped" and (row.concealed or len(written) <= _LISTED):
            say(f"Wrote {row.dest}, {counted(row.frames, 'frame')}")
        for start, stop in row.concealed:
            say(f"  Concealed {format_time(start)} to {format_time(stop)}")
    skipped, failed = (int((written["status"] == s).sum()) for s in ("skipped", "failed"))
    if skipped or not 0 < len(written) <= _LISTED:
        say(f"Wrote {counted(len(written) - skipped - failed, 'file')}, and skipped {skipped:,}")
    if failed:
        raise click.exceptions.Exit(FAULTS)


@click.command()
@options.sources
@dest
@options.together(options.selection, size)
@click.option("--quality", type=int, default=95, help="For JPEG, from 1 to 100. [default: 95]")
@options.together(options.overwrite, options.stream, options.errors, options.on_cluster)
def extract(source: str | list[str], dest: str, **settings: Any) -> None:
    """Write frames as JPEG or PNG.

    VIDEO may be a .csv table with a source and a frame in each row. DEST is a pattern, such as
    "stills/{frame:06}.jpg" or "stills/{relpath}/{frame}.png".
    """
    is_table = isinstance(source, str) and source.lower().endswith(".csv")
    given = _read_table(str(source)) if is_table else source
    if settings["every"] == "1":
        del settings["every"]
    written = compute(daskvid.extract(given, dest, **settings))
    say(f"Wrote {written['dest'][0] if len(written) == 1 else counted(len(written), 'picture')}")
    if written.attrs["failed"]:
        raise click.exceptions.Exit(FAULTS)


def _boxes(spec: str) -> Any:
    from daskvid.cli.analyzers import load

    return daskvid.read(spec) if spec.rstrip("/").lower().endswith(".parquet") else load(spec)


def _read_table(path: str) -> Any:
    """Read a CSV file. Its cells stay text, so that 007 is still 007 in a file's name."""
    import pandas as pd

    try:
        table = pd.read_csv(
            path,
            sep=None,
            engine="python",
            dtype=str,
            encoding="utf-8-sig",
            keep_default_na=False,
            skipinitialspace=True,
        )
    except (ValueError, csv.Error) as error:
        raise Failure(f"{path} can't be read as CSV in UTF-8: {error}") from None
    table = table.rename(columns=lambda name: name.strip().lower()).fillna("").map(str.strip)
    table = table[(table != "").any(axis=1)]
    if "frame" in table:
        numbers = pd.to_numeric(table["frame"], errors="coerce")
        for row, cell in table["frame"][numbers % 1 != 0].items():
            raise Failure(f"{path} has {cell!r} for a frame number, in row {row + 2}")
        table["frame"] = numbers.astype(int)
    return table
