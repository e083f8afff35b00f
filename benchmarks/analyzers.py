"""The light analyzers on real 720p footage, each beside the decode limit or its peer."""

from importlib.util import find_spec
from pathlib import Path

import daskvid as dv

from .clips import footage_720p, repeated
from .peers import decode_limit, seconds, unit

#: The clip is played so many times over, so that starting a job is a small part of it.
REPEATS = 4


def job_seconds(path: Path, analyzer: dv.Analyzer) -> float:
    """Return the time of a whole job, once its index and kernels are cached."""
    dv.analyze(path, analyzer, frames=range(4)).compute()
    return seconds(lambda: dv.analyze(path, analyzer).compute())


class AgainstDecoding:
    """Each analyzer should keep at least 0.8 of the speed of bare decoding."""

    params = ("Scenes", "Motion", "Quality")
    param_names = ("analyzer",)
    timeout = 600

    def setup(self, analyzer: str) -> None:
        self.path = repeated(footage_720p(), REPEATS)

    @unit("share")
    def track_share_of_decode_limit(self, analyzer: str) -> float:
        return decode_limit(self.path) / job_seconds(self.path, getattr(dv, analyzer)())


class AgainstPySceneDetect:
    """`Scenes` should be ahead: above 1."""

    params = ("ContentDetector", "AdaptiveDetector")
    param_names = ("detector",)
    timeout = 600

    def setup(self, detector: str) -> None:
        if not find_spec("scenedetect"):
            raise NotImplementedError("needs scenedetect-headless")  # asv then skips it.
        self.path = repeated(footage_720p(), REPEATS)

    @unit("times")
    def track_speedup(self, detector: str) -> float:
        import scenedetect

        make = getattr(scenedetect, detector)
        theirs = seconds(lambda: scenedetect.detect(str(self.path), make()))
        return theirs / job_seconds(self.path, dv.Scenes())
