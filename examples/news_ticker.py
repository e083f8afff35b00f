"""What does a news ticker say, and when? This needs the ocr extra.

python examples/news_ticker.py                                # a generated clip
python examples/news_ticker.py news.ts --region 0 660 1280 60 # your own
"""

import argparse
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import skimage.data
from _clips import FPS, HEIGHT, WIDTH, pan, write_clip

import daskvid as dv

HEADLINE = "Harbour bridge reopens after repairs, and ferries return to their winter timetable"
BAND = (0, HEIGHT - 48, WIDTH, 48)
SECONDS, PIXELS_A_SECOND = 6, 150
#: Two readings are of one text if they share so many characters in a row.
MIN_OVERLAP = 10


def readings(video: str | Path, region: list[int] | None, every: str) -> list[tuple[float, str]]:
    """Return each sampled time, with the lines that show then, from left to right."""
    ds = dv.analyze(video, dv.Text(region=region), every=every).compute()
    order = ds.text_box.sel(box="x").values.argsort(axis=1)
    lines = np.take_along_axis(ds.text_label.values, order, axis=1)
    return [(time, " ".join(row).strip()) for time, row in zip(ds.time.values, lines, strict=True)]


def stitch(readings: list[tuple[float, str]]) -> list[tuple[float, str]]:
    """Join the overlapping readings of a crawling or a standing text."""
    stories: list[tuple[float, str]] = []
    for time, text in readings:
        start, story = stories[-1] if stories else (time, "")
        recent = max(0, len(story) - 2 * len(text))
        shared = SequenceMatcher(None, story, text, autojunk=False).find_longest_match(recent)
        if text and shared.size >= min(MIN_OVERLAP, len(text)):
            # Join in the middle, since the edges of the band cut letters in half.
            half = shared.size // 2
            stories[-1] = start, story[: shared.a + half] + text[shared.b + half :]
        elif text:
            stories.append((time, text))
    return stories


def pictures() -> Iterator[np.ndarray]:
    """Yield frames across whose foot `HEADLINE` crawls."""
    for number, picture in enumerate(pan(skimage.data.rocket(), SECONDS)):
        picture[BAND[1] :] = 20, 30, 90
        at = 40 - number * PIXELS_A_SECOND // FPS, HEIGHT - 15
        yield cv2.putText(picture, HEADLINE, at, cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("video", nargs="?", help="a path or URL")
    parser.add_argument("--region", nargs=4, type=int, metavar=("X", "Y", "WIDTH", "HEIGHT"))
    parser.add_argument("--every", default="1s", help="how often to read (default: 1s)")
    given = parser.parse_args()
    if given.video and not given.region:
        parser.error("give the ticker's --region")
    with TemporaryDirectory() as folder:
        video = given.video or write_clip(Path(folder, "news.mp4"), pictures())
        for time, story in stitch(readings(video, given.region or list(BAND), given.every)):
            print(f"{time:8.1f} s  {story}")


if __name__ == "__main__":
    main()
