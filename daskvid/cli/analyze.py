"""``daskvid analyze`` and ``daskvid demo``."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

import click

import daskvid
from daskvid.cli import options
from daskvid.cli.console import FAULTS, say


@click.command()
@options.sources
@click.option(
    "-a",
    "--analyzer",
    "specs",
    multiple=True,
    metavar="NAME",
    help="faces (the default), scenes, motion, quality, loudness, text, or module:function. "
    'Options go in brackets: "faces(min_size=40)". Repeatable.',
)
@click.option(
    "--find",
    "targets",
    multiple=True,
    metavar="[LABEL=]PICTURE",
    help="Find this logo or other flat object. Repeatable.",
)
@click.option(
    "--region", type=options.parse_region, metavar="X,Y,W,H", help="Look only at these pixels."
)
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    metavar="PATH",
    help="Write .parquet, .csv, .zarr, .nc, .html, .jpg or .png. Repeatable.",
)
@options.together(options.overwrite, options.selection, options.stream, options.split)
@options.together(options.errors, options.checkpoint, options.on_cluster)
def analyze(
    source: str | list[str],
    specs: Sequence[str],
    targets: Sequence[str],
    region: tuple[int, ...] | None,
    outputs: Sequence[str],
    overwrite: bool,
    **reading: Any,
) -> None:
    """Find faces, scenes, logos, text or motion in videos.

    VIDEO is a file, URL, folder or glob. With no -o, this prints a summary and saves a picture of
    the boxes in the current folder.
    """
    from daskvid.cli.analyzers import make_analyzers

    _run(source, make_analyzers(specs, targets, region), outputs, overwrite, **reading)


@click.command()
@options.on_cluster
def demo() -> None:
    """Make a short clip, and find the face in it.

    The clip and a picture of the boxes are saved in the current folder, as daskvid-demo.*
    """
    from daskvid.cli.demo import write_demo_clip

    clip, picture = _free_names("daskvid-demo", ".mp4", ".jpg")
    Path(clip).touch(exist_ok=False)
    try:
        write_demo_clip(Path(clip))
    except BaseException:
        Path(clip).unlink()
        raise
    say(f"Wrote {clip}")
    _run(clip, [daskvid.Faces()], [picture], overwrite=False)
    say("Next, try your own: daskvid analyze VIDEO")


def _run(
    source: str | list[str],
    analyzers: Sequence[Any],
    paths: Sequence[str],
    overwrite: bool,
    **reading: Any,
) -> None:
    import xarray as xr

    from daskvid.cli.outputs import Outputs
    from daskvid.cli.summary import say_files, say_findings
    from daskvid.results.dataset import detectors_of

    outputs = Outputs(paths, source, overwrite)
    result, files = outputs.compute(daskvid.analyze(source, *analyzers, **reading))
    if not paths and isinstance(result, xr.Dataset) and detectors_of(result):
        stem = PurePosixPath(result.attrs["source"]).stem
        outputs = Outputs(_free_names(f"{stem}-daskvid", ".jpg"), source, overwrite=False)
    say_files(files)
    if result is not None:
        say_findings(result)
    outputs.write(result)
    if (files["status"] == "failed").any():
        raise click.exceptions.Exit(FAULTS)


def _free_names(stem: str, *suffixes: str) -> list[str]:
    """Return names that no file in this folder has: `stem`, or `stem` and a number."""
    stems = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    choices = ([free + suffix for suffix in suffixes] for free in stems)
    return next(c for c in choices if not any(Path(n).exists(follow_symlinks=False) for n in c))
