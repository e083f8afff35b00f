"""Which tapes of an archive have damaged, black, frozen or silent stretches?

python examples/check_archive.py                  # generated tapes
python examples/check_archive.py "tapes/**/*.mxf" # your own: a folder or a glob
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import skimage.data
import xarray as xr
from _clips import FPS, SAMPLE_RATE, pan, write_clip

import daskvid as dv


def faults(ds: xr.Dataset, min_duration: str) -> Iterator[tuple[float, float, str]]:
    """Yield the start, stop and kind of each fault in one file's result."""
    conditions = {
        "damaged": ds.damaged,
        "black": ds.quality_black,
        "frozen": ds.quality_frozen & ~ds.quality_black,
        "silent": ds.loudness_silent.all("track"),
    }
    for kind, condition in conditions.items():
        events = dv.intervals(condition, min_duration=0 if kind == "damaged" else min_duration)
        yield from ((event.start, event.stop, kind) for event in events.itertuples())


def check(archive: str | Path, min_duration: str) -> None:
    tree = dv.analyze([archive], dv.Quality(), dv.Loudness()).compute()
    for tape in tree.leaves if tree.children else ():
        found = sorted(faults(tape.to_dataset(), min_duration))
        print(f"{tape.relative_to(tree)}: {len(found)} faults")
        for start, stop, kind in found:
            print(f"  {kind:<8} {start:8.1f} to {stop:.1f} s")
    for error in filter(None, tree.file_error.values):
        print(f"Not read: {error}")


def generate(folder: Path) -> Path:
    """Write a good tape, and one that goes black, freezes and falls silent."""
    pictures = pan(skimage.data.coffee(), 8)
    sound = 0.2 * np.sin(2 * np.pi * 440 * np.arange(8 * SAMPLE_RATE) / SAMPLE_RATE)
    write_clip(folder / "good.mkv", pictures, sound)
    pictures[1 * FPS : 3 * FPS] = [np.zeros_like(pictures[0])] * 2 * FPS
    pictures[4 * FPS : 6 * FPS] = [pictures[4 * FPS - 1]] * 2 * FPS
    sound[5 * SAMPLE_RATE : 7 * SAMPLE_RATE] = 0
    write_clip(folder / "worn.mkv", pictures, sound)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("archive", nargs="?", help="a file, folder or glob, here or at a URL")
    parser.add_argument("--min-duration", default="1s", help="the shortest fault (default: 1s)")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        check(given.archive or generate(Path(folder)), given.min_duration)


if __name__ == "__main__":
    main()
