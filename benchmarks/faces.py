"""The main job: faces in every frame of real 720p footage."""

import dask
import numpy as np

import daskvid as dv
from daskvid.cli.demo import write_demo_clip
from daskvid.vision.cascade.model import frontal_face_path

from .clips import footage_720p, made, repeated
from .peers import ROUNDS, in_new_process, local_cluster, peer, seconds, side_by_side, unit


class Faces:
    def setup(self):
        self.path = footage_720p()
        self.frames = len(dv.open(self.path))
        dv.analyze(self.path, frames=[0]).compute()

    @unit("frames/s")
    def track_speed(self):
        return self.frames / seconds(lambda: dv.analyze(self.path).compute())

    @unit("x")
    def track_two_threads_over_one(self):
        def job(threads):
            with dask.config.set(num_workers=threads):
                dv.analyze(self.path).compute()

        one, two = side_by_side(lambda: job(1), lambda: job(2))
        return one / two

    @unit("x")
    def track_two_workers_over_one(self):
        def job_seconds(workers):
            # One cluster at a time, since an idle one takes a share of the cores too.
            with local_cluster(workers):
                dv.analyze(self.path, every="keyframe", split=1).compute()
                return seconds(lambda: dv.analyze(self.path).compute(), rounds=1)

        one, two = np.min([(job_seconds(1), job_seconds(2)) for _ in range(ROUNDS)], axis=0)
        return one / two

    @unit("x")
    def track_peak_memory_at_ten_times_the_length(self):
        script = """
import resource, sys, daskvid
daskvid.analyze(sys.argv[1], daskvid.Faces(min_size=96)).compute()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
        return in_new_process(script, repeated(self.path, 10)) / in_new_process(script, self.path)

    @unit("seconds")
    def track_second_run_on_a_short_clip(self):
        """Three seconds of 480p in a new process, beyond its imports."""
        script = """
import sys, time
from daskvid import Faces, analyze
start = time.perf_counter()
analyze(sys.argv[1]).compute()
print(time.perf_counter() - start)
"""
        return min(in_new_process(script, made("demo.mp4", write_demo_clip)) for _ in range(ROUNDS))


class AgainstOpenCV:
    def setup(self):
        # scikit-image's copy has one tag misspelt, for which OpenCV would load nothing.
        mended = frontal_face_path().read_text().replace("featuhre", "feature")
        cascade = made("cascade.xml", lambda path: path.write_text(mended))
        dv.analyze(footage_720p(), frames=[0]).compute()
        self.opencv = min(peer("opencv_faces", footage_720p(), cascade) for _ in range(ROUNDS))

    @unit("x")
    def track_speedup_with_the_same_boxes(self):
        ds = dv.analyze(footage_720p()).compute()
        found = zip(ds.face_box.values, ds.face_count.values, strict=True)
        assert [sorted(boxes[:count].tolist()) for boxes, count in found] == self.opencv[1]
        return self.opencv[0] / seconds(lambda: dv.analyze(footage_720p()).compute())
