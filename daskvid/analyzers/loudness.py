"""`Loudness`: measure the sound that plays during each frame."""

import math
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from daskvid.analyzers.protocol import Analyzer
from daskvid.analyzers.settings import checked_count, checked_number
from daskvid.errors import VideoError
from daskvid.media.frame import Frame

#: The level of digital silence in dBFS, in place of minus infinity. 24-bit sound ends at -144.
FLOOR = -150


class Loudness(Analyzer):
    """Measure each audio track over the time that a frame stands for.

    ``loudness_level`` (RMS over all channels) and ``loudness_peak`` are in dBFS, from -150 up.
    They and ``loudness_silent`` have the dimensions ``frame, track``. There is always one track at
    least. One that the file lacks, or that can't be decoded, has NaN levels and isn't silent.

    Parameters
    ----------
    silence : float or str
        Sound whose peak stays below this level is silent, as in FFmpeg's silencedetect.
    tracks : int, optional
        Measure the first so many tracks, whatever a file has. The default is all of them.
    name : str
    """

    name = "loudness"
    cost = 0.2
    uses_pixels = False
    axes = MappingProxyType(dict.fromkeys(("level", "peak", "silent"), ("track",)))

    def __init__(
        self,
        *,
        silence: float | str = "-60dB",
        tracks: int | str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.silence = checked_number(silence, "silence in dB", FLOOR + 1, 0, unit="db|dbfs")
        self.tracks = None if tracks is None else checked_count(tracks, "tracks", 1, 1024)

    def process(self, frame: Frame) -> dict[str, NDArray[Any]]:
        present = frame.audio_tracks
        level, peak = np.full((2, self.tracks or max(1, present)), np.nan, np.float32)
        for track in range(min(present, len(level))):
            try:
                power = np.square(frame.audio_track(track))
            except VideoError:  # Phones add spatial audio, which FFmpeg can't decode.
                continue
            level[track] = _decibels(power.sum(dtype=np.float64) / max(1, power.size))
            peak[track] = _decibels(power.max(initial=0))
        return {"level": level, "peak": peak, "silent": peak < self.silence}


def _decibels(power: float) -> float:
    return 10 * math.log10(max(power, 10 ** (FLOOR / 10)))
