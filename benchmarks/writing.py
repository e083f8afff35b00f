"""`transform` beside the ffmpeg command, with equal encoder settings."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import cv2
import dask

import daskvid as dv

from .clips import encoded, footage_720p, repeated
from .peers import ROUNDS, side_by_side, unit

#: For each case: daskvid's options, and ffmpeg's.
CASES = {
    "H.264 720p": ({"codec": "h264"}, "-c:v libx264 -crf 23 -preset medium"),
    "VP9 240p": ({"codec": "vp9"}, "-c:v libvpx-vp9 -crf 32 -b:v 0 -cpu-used 2"),
}


class InAFolder:
    def setup(self, *params):
        self.folder = Path(tempfile.mkdtemp())

    def teardown(self, *params):
        shutil.rmtree(self.folder)

    def write(self, source, *filters, **options):
        dest = self.folder / "ours.mkv"
        dv.transform(source, dest, *filters, overwrite=True, **options).compute()
        return dest


class AgainstFFmpeg(InAFolder):
    params = tuple(CASES)
    param_names = ("case",)

    def setup(self, case):
        if not shutil.which("ffmpeg"):
            raise NotImplementedError("needs the ffmpeg command")
        super().setup()
        self.source = repeated(footage_720p() if "720p" in case else encoded(240, 540), 2)

    def ffmpeg(self, case):
        command = ["ffmpeg", "-v", "error", "-y", "-i", self.source, *CASES[case][1].split()]
        subprocess.run([*command, dest := self.folder / "theirs.mkv"], check=True)
        return dest

    @unit("x")
    def track_speedup(self, case):
        theirs, ours = side_by_side(
            lambda: self.ffmpeg(case),
            lambda: self.write(self.source, **CASES[case][0]),
            rounds=min(ROUNDS, 2),
        )
        return theirs / ours

    @unit("x")
    def track_size(self, case):
        ours = self.write(self.source, **CASES[case][0])
        return ours.stat().st_size / self.ffmpeg(case).stat().st_size


def sepia(frame):
    return cv2.applyColorMap(frame.gray, cv2.COLORMAP_PINK)[..., ::-1]


class WithAFilter(InAFolder):
    @unit("x")
    def track_two_threads_over_one(self):
        source = footage_720p()
        cv2.setNumThreads(1)

        def job(threads):
            with dask.config.set(num_workers=threads):
                self.write(source, sepia, preset="veryfast")

        one, two = side_by_side(lambda: job(1), lambda: job(2))
        return one / two
