"""Which colours fill a video? Map and reduce with functions of your own.

python examples/map_reduce.py          # a generated clip
python examples/map_reduce.py film.mkv # your own
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import dask
import numpy as np
import xarray as xr
from _clips import FPS, HEIGHT, WIDTH, write_clip

import daskvid as dv

LEVELS = 4  # Of each of red, green and blue.
STEP, CUBE = 256 // LEVELS, (LEVELS,) * 3
# For how many seconds the generated clip shows each colour.
SCHEDULE = {(32, 96, 224): 5, (224, 160, 32): 3, (32, 32, 32): 2}


def palette(frame: dv.Frame) -> np.ndarray:
    """Map: return the share of a frame that each colour fills."""
    red, green, blue = frame.image(width=160).reshape(-1, 3).T // STEP
    colours = np.ravel_multi_index((red, green, blue), CUBE)
    return np.bincount(colours, minlength=LEVELS**3) / colours.size


def seconds_in_split(ds: xr.Dataset) -> np.ndarray:
    """Combine: shrink a split's rows to one, on the worker that made them."""
    return (ds.palette * ds.duration).sum("frame").values


def colour_seconds(video: str | Path, every: str) -> np.ndarray:
    """Reduce: add up the splits. Only the total reaches this process."""
    splits = dv.analyze(video, palette, every=every).to_delayed()
    return dask.delayed(sum)([dask.delayed(seconds_in_split)(ds) for ds in splits]).compute()


def generate(folder: Path) -> Path:
    """Write a clip that follows `SCHEDULE`."""
    colours = np.repeat(np.uint8(list(SCHEDULE)), [FPS * s for s in SCHEDULE.values()], axis=0)
    return write_clip(folder / "clip.mp4", (np.tile(rgb, (HEIGHT, WIDTH, 1)) for rgb in colours))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("video", nargs="?", help="a path or URL")
    parser.add_argument("--every", default="5fps", help="how often to look (default: 5fps)")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        seconds = colour_seconds(given.video or generate(Path(folder)), given.every)
    for colour in np.argsort(-seconds)[: min(8, np.count_nonzero(seconds))]:
        rgb = bytes(int(level) * STEP + STEP // 2 for level in np.unravel_index(colour, CUBE))
        print(f"#{rgb.hex()} {seconds[colour] / seconds.sum():6.1%}")


if __name__ == "__main__":
    main()
