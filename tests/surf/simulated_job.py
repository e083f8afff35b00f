"""Run by test_find.py in Numba's simulator: a whole job on each device."""

import sys

import av
import xarray as xr

import daskvid as dv
from daskvid.analyzers.find import Find
from daskvid.vision.surf.check import blobs

scene = blobs(80, 96, seed=0)
with av.open(sys.argv[1], "w") as container:
    stream = container.add_stream("ffv1", 25, width=96, height=80, pix_fmt="gray")
    container.mux(stream.encode(av.VideoFrame.from_ndarray(scene, format="gray")))
    container.mux(stream.encode())

on_cpu, on_gpu = (
    dv.analyze(sys.argv[1], Find(scene, threshold=100, min_matches=5, device=device)).compute()
    for device in ("cpu", "cuda")
)
assert on_cpu.match_count.item() == 1
xr.testing.assert_allclose(on_cpu, on_gpu, atol=0.01)
