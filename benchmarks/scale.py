"""Large graphs, large outputs, and a simulation of large clusters."""

import heapq
import time

import av
import dask
import numpy as np

import daskvid as dv

from .clips import encoded, footage_720p, made, many_files, repeated
from .peers import in_new_process, local_cluster, seconds, unit


def nothing(frame):
    return 0


def many_gops(count):
    """Return a tiny video of `count` keyframes, a thousand at least."""

    def make(path):
        with av.open(path, "w") as container:
            stream = container.add_stream("mpeg4", 25, options={"g": "1"})
            stream.cctx.width = stream.cctx.height = 16
            for _ in range(1000):
                container.mux(stream.encode(av.VideoFrame.solid(16, 16)))

    return repeated(made("keyframes.mp4", make), count // 1000)


class Graphs:
    @unit("seconds")
    def track_100_000_splits(self):
        video = dv.open(many_gops(100_000))
        assert dv.analyze(video, nothing, split=1).npartitions == len(video)
        return seconds(lambda: dv.analyze(video, nothing, split=1))

    @unit("seconds")
    def track_10_000_files_with_their_listing(self):
        folder = many_files(encoded(180, 30), 10_000)
        return seconds(lambda: dv.analyze(folder, nothing))


@unit("x")
def track_client_memory_under_to_parquet_at_ten_times_the_input():
    """Each frame gives 14 kB, so the longer result has 780 MB."""
    script = """
import resource, sys, tempfile, daskvid
from distributed import Client
with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
    with tempfile.TemporaryDirectory() as folder:
        daskvid.analyze(sys.argv[1], lambda frame: frame.gray[::2, ::2]).to_parquet(folder)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    short, long = (repeated(encoded(180, 540), times) for times in (10, 100))
    return in_new_process(script, long) / in_new_process(script, short)


class Simulated:
    """SIMULATED efficiency of faces on one 80-minute 720p file, as in the first paper.

    The splits are the real planner's. Measured here: each frame's time, a task's fixed time, the
    scheduler's time for a task, the time to index, and the time to assemble the result. Left out:
    the network, shared disks and memory, and starting the cluster.
    """

    params = (12, 24, 48, 1000)
    param_names = ("cores",)

    def setup_cache(self):
        clip, clock = footage_720p(), []
        faces = dv.Faces()

        def timed(frame):
            found = faces.process(frame)
            clock.append(time.perf_counter())
            return found

        dv.analyze(clip, frames=[0]).compute()
        dv.analyze(clip, timed, split="file").compute()
        frame_seconds = np.diff(clock, prepend=2 * clock[0] - clock[1])

        # With tasks that do next to nothing, the whole time is charged both to the scheduler, one
        # task after another, and again to the worker.
        with local_cluster(2):
            job = dv.analyze(many_gops(1000), nothing, split=1)
            task_seconds = seconds(job.compute, rounds=2) / job.npartitions
        return frame_seconds, task_seconds

    @unit("share")
    def track_efficiency(self, measured, cores):
        from daskvid.media import sidecar
        from daskvid.plan.selection import Selection
        from daskvid.plan.splits import SplitRule
        from daskvid.results.dataset import to_dataset
        from daskvid.results.rows import Rows

        frame_seconds, task_seconds = measured
        video = dv.open(repeated(footage_720p(), round(80 * 60 * 30 / len(frame_seconds))))
        plan = SplitRule(workers=cores, cost=dv.Faces().cost).plan(video._sidecar, Selection())
        work = np.add.reduceat(np.resize(frame_seconds, len(video)), plan.cuts[:-1])

        with dask.config.set(scheduler="sync"):
            job = dv.analyze(video, frames=slice(len(video) // len(plan) + 1), split="file")
            (part,) = dask.get(dict(job.__dask_graph__()), job.__dask_keys__())
        serial = seconds(lambda: sidecar._index(video._source, None))
        serial += seconds(lambda: to_dataset(Rows.concat([part.rows] * len(plan)), {}))

        free_at, dispatched = [0.0] * cores, 0.0
        for split_seconds in work:
            dispatched = max(dispatched, heapq.heappop(free_at)) + task_seconds
            heapq.heappush(free_at, dispatched + task_seconds + split_seconds)
        return work.sum() / cores / (serial + max(free_at))
