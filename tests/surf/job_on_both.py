"""Run by test_gpu.py: a whole job on each device, with every thread starting the GPU at once."""

import sys

import av
import xarray as xr

import daskvid as dv
from daskvid.vision.surf.check import blobs

path, frames = sys.argv[1], int(sys.argv[2])
scene = blobs(80, 96, seed=0)
with av.open(path, "w") as container:
    stream = container.add_stream("ffv1", 25, width=96, height=80, pix_fmt="gray")
    for _ in range(frames):
        container.mux(stream.encode(av.VideoFrame.from_ndarray(scene, format="gray")))
    container.mux(stream.encode())

finds = (dv.Find(scene, threshold=100, min_matches=5, device=device) for device in ("cpu", "cuda"))
on_cpu, on_gpu = (dv.analyze(path, find, split=1).compute(num_workers=8) for find in finds)
assert on_cpu.match_count.values.tolist() == [1] * frames
xr.testing.assert_allclose(on_cpu, on_gpu, atol=0.01)
