"""How the rate of a job on one file grows with the threads or processes that share it."""

import math

import dask

import daskvid as dv

from .clips import footage_720p, repeated
from .papers import WORKERS, application
from .peers import decode_on_every_core, local_cluster, seconds, unit
from .reading import gray

KINDS = ("threads", "processes")


def job_rate(analyzer, kind, workers, loops, **options):
    """Return the frames a second on `loops` plays of the 720p clip, once each worker is warm."""
    video = dv.open(repeated(footage_720p(), math.ceil(loops)))
    with (
        local_cluster(workers, **options)
        if kind == "processes"
        else dask.config.set(num_workers=workers)
    ):
        dv.analyze(video, analyzer, every="keyframe", split=1).compute()
        return len(video) / seconds(lambda: dv.analyze(video, analyzer).compute(), rounds=1)


class Scaling:
    """The clip grows with the workers, so that each run takes about as long."""

    params = (("gray", "faces", "surf"), KINDS, WORKERS)
    param_names = ("application", "kind", "workers")

    @unit("frames a second")
    def track_rate(self, name, kind, workers):
        if name == "gray":
            return job_rate(gray, kind, workers, 3 * workers)
        return job_rate(application(name), kind, workers, workers / 2)


@unit("frames a second")
def track_bare_decoders_on_every_core():
    video = repeated(footage_720p(), 3)
    return WORKERS[-1] * len(dv.open(video)) / seconds(lambda: decode_on_every_core(video))
