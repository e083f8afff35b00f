"""How many seconds is each of several logos on screen?

python examples/logo_exposure.py                               # a generated clip
python examples/logo_exposure.py match.mkv acme.png zenith.png # your own
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np

import daskvid as dv

FPS, SECONDS = 25, 8
# When each generated logo is on screen, in seconds.
SCHEDULE = {"ACME": (1, 4), "ZENITH": (3, 8), "ORBIT": (0, 0)}


def exposure(video: str | Path, logos: list[Path], every: str) -> dict[str, float]:
    """Return the seconds for which at least one copy of each logo can be seen."""
    targets = {logo.stem: logo for logo in logos}
    ds = dv.analyze(video, dv.Find(targets), every=every).compute()
    # A row's duration is the time that it stands for, so the sum is right at any sampling rate.
    return {
        label: float(ds.duration.where((ds.match_label == label).any("match")).sum())
        for label in targets
    }


def draw_logo(name: str) -> np.ndarray:
    """Return a name under a row of discs."""
    random = np.random.default_rng(list(name.encode()))
    logo = np.full((130, 260), 235, np.uint8)
    for x, y, radius, shade in random.integers(
        (15, 15, 4, 0), (245, 55, 13, 160), (25, 4)
    ).tolist():
        cv2.circle(logo, (x, y), radius, (shade,), cv2.FILLED, cv2.LINE_AA)
    cv2.putText(logo, name, (15, 115), cv2.FONT_HERSHEY_DUPLEX, 1.7, (20,), 4, cv2.LINE_AA)
    return logo


def generate(folder: Path) -> tuple[Path, list[Path]]:
    """Write the logos, and a clip in which they slide past as `SCHEDULE` says."""
    logos = {name: draw_logo(name) for name in SCHEDULE}
    for name, logo in logos.items():
        cv2.imwrite(str(folder / f"{name}.png"), logo)
    clouds = np.random.default_rng(0).integers(40, 200, (12, 20), np.uint8)
    backdrop = cv2.resize(clouds, (640, 480), interpolation=cv2.INTER_CUBIC)
    with av.open(folder / "clip.mp4", "w") as container:
        stream = container.add_stream("libx264", rate=FPS, width=640, height=480)
        for number in range(FPS * SECONDS):
            picture = backdrop.copy()
            for row, (name, (start, stop)) in enumerate(SCHEDULE.items()):
                if start <= number / FPS < stop:
                    x, y = 30 + number, 25 + 150 * row
                    height, width = logos[name].shape
                    picture[y : y + height, x : x + width] = logos[name]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="gray")))
        container.mux(stream.encode())
    return folder / "clip.mp4", [folder / f"{name}.png" for name in logos]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("video", nargs="?", help="a path or URL")
    parser.add_argument("logos", nargs="*", type=Path, help="a picture of each logo")
    parser.add_argument("--every", default="5fps", help="how often to look (default: 5fps)")
    given = parser.parse_args()
    if given.video and not given.logos:
        parser.error("give at least one logo after the video")
    with TemporaryDirectory() as folder:
        video, logos = (given.video, given.logos) if given.video else generate(Path(folder))
        for label, seconds in exposure(video, logos, given.every).items():
            print(f"{label:<20} {seconds:8.1f} s")


if __name__ == "__main__":
    main()
