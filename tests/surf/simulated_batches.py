"""Run by test_gpu.py in Numba's simulator: chunks, changing shapes and a full list of points."""

import numpy as np

from daskvid.vision.points import OCTAVE
from daskvid.vision.surf import cpu, gpu
from daskvid.vision.surf.check import blobs
from daskvid.vision.surf.options import Options

options = Options(threshold=100, upright=True, extended=True)
down, across = np.mgrid[:66, :70]
wide_spot = (255 * np.exp(-((across - 34) ** 2 + (down - 33) ** 2) / 72)).astype(np.uint8)
frames = [*(blobs(48, 50, seed) for seed in range(5)), wide_spot, np.zeros((9, 9), np.uint8)]
expected = [cpu.features(frame, options) for frame in frames]
assert any(points[:, OCTAVE].any() for points, _ in expected)
assert max(len(points) for points, _ in expected[:5]) > 2
gpu.PIXELS_PER_POINT = 48 * 50 // 2

results = gpu.GpuSurf(options, chunk=2)(frames)
for ours, theirs in zip(expected, results, strict=True):
    np.testing.assert_allclose(theirs[0], ours[0], rtol=1e-4)
    np.testing.assert_allclose(theirs[1], ours[1], atol=1e-4)
