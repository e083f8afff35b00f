"""When does something move in a day of footage from a fixed camera?

python examples/find_motion.py                                 # a generated clip
python examples/find_motion.py gate.mp4 --region 0 300 640 420 # your own
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pandas as pd
import skimage.data
from _clips import FPS, HEIGHT, WIDTH, write_clip

import daskvid as dv

SECONDS = 14
# When something crosses the generated view, in seconds.
VISITS = [(2, 4), (9, 12)]


def visits(video: str | Path, region: list[int] | None, every: str) -> pd.DataFrame:
    """Return each stretch of movement, with the frame in which most moves."""
    ds = dv.analyze(video, dv.Motion(region=region), every=every).compute()
    # A pause doesn't end a visit, and a flicker isn't one.
    events = dv.intervals(ds.motion_count > 0, max_gap="2s", min_duration="1s")
    events["busiest_frame"] = [
        int(ds.motion_share.sel(frame=slice(event.first_frame, event.last_frame)).idxmax())
        for event in events.itertuples()
    ]
    return events


def pictures() -> Iterator[np.ndarray]:
    """Yield a view in fading light, which a figure crosses as `VISITS` says."""
    view = cv2.resize(skimage.data.rocket(), (WIDTH, HEIGHT))
    for time in np.arange(SECONDS * FPS) / FPS:
        picture = cv2.convertScaleAbs(view, alpha=1 - 0.02 * time)
        for start, stop in VISITS:
            if start <= time < stop:
                x = round(20 + (time - start) / (stop - start) * (WIDTH - 40))
                cv2.ellipse(picture, (x, 280), (14, 40), 0, 0, 360, (230, 220, 200), cv2.FILLED)
        yield picture


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("video", nargs="?", help="a path or URL")
    parser.add_argument("--region", nargs=4, type=int, metavar=("X", "Y", "WIDTH", "HEIGHT"))
    parser.add_argument("--every", default="5fps", help="how often to look (default: 5fps)")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        video = given.video or write_clip(Path(folder, "yard.mp4"), pictures())
        for event in visits(video, given.region, given.every).itertuples():
            print(f"{event.start:8.1f} to {event.stop:.1f} s, see frame {event.busiest_frame}")


if __name__ == "__main__":
    main()
