"""The CUDA path. The simulator is chosen at import, so each run in it is a new process."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from daskvid.vision.matching import Gallery
from daskvid.vision.surf import cpu, surf
from daskvid.vision.surf.check import MIN_AGREEMENT, agreement, blobs
from daskvid.vision.surf.options import Options

CHECK = "-m", "daskvid.vision.surf.check"
JOB = Path(__file__).with_name("job_on_both.py")
SIGNATURES = {
    "sum_rows": "uint8[:,:,::1], int32[:,:,::1]",
    "sum_columns": "int32[:,:,::1],",
    "respond": "int32[:,:,::1], int64, float32[:,:,::1]",
    "suppress": "int32[:,:,::1], int64, float32[:,:,::1], float64, float32[:,:,::1], int32[::1]",
    "orient": "int32[:,:,::1], float32[:,:,::1], int32[::1]",
    "describe": "int32[:,:,::1], float32[:,:,::1], int32[::1], float32[:,:,::1]",
    "match": "float32[:,:,::1], int32[::1], float32[:,:,::1], float32[:,::1], int32[:,::1], "
    "int32[:,:,::1]",
}


@pytest.fixture
def real_gpu():
    if not pytest.importorskip("numba_cuda_mlir.cuda").is_available():
        pytest.skip("needs an NVIDIA GPU")


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_the_check_agrees_in_the_simulator_and_prints_no_speed():
    run = python(*CHECK, "--size", 72, 64, "--frames", 1, NUMBA_ENABLE_CUDASIM="1")
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("100.0% agree") == 3
    assert "Nothing was timed" in run.stdout
    assert "frames a second" not in run.stdout


def test_batches_agree_with_the_cpu_in_the_simulator():
    run = python(Path(__file__).with_name("simulated_batches.py"), NUMBA_ENABLE_CUDASIM="1")
    assert run.returncode == 0, run.stderr


def test_a_job_gives_the_cpus_result_in_the_simulator(tmp_path):
    run = python(JOB, tmp_path / "tiny.mkv", 1, NUMBA_ENABLE_CUDASIM="1")
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("name", SIGNATURES)
def test_kernels_compile_for_the_h100(name):
    types = pytest.importorskip("numba_cuda_mlir.types")
    from daskvid.vision.surf import gpu_kernels

    signature = eval(SIGNATURES[name], vars(types).copy())
    ptx, _ = gpu_kernels.cuda.compile_ptx(getattr(gpu_kernels, name).py_func, signature, cc=(9, 0))
    assert ".target sm_90" in ptx
    assert ".entry" in ptx


def test_with_no_gpu_it_raises_instead_of_using_the_cpu():
    if pytest.importorskip("numba_cuda_mlir.cuda").is_available():
        pytest.skip("this machine has a GPU")
    with pytest.raises(RuntimeError, match="no usable NVIDIA GPU"):
        surf(np.zeros((64, 64), np.uint8), device="cuda")


def test_the_check_agrees_on_a_real_gpu(real_gpu):
    run = python(*CHECK)
    assert run.returncode == 0, run.stdout + run.stderr


def test_threads_that_start_together_give_the_cpus_result_on_a_real_gpu(real_gpu, tmp_path):
    run = python(JOB, tmp_path / "clip.mkv", 100)
    assert (run.returncode, run.stderr) == (0, "")


@pytest.mark.parametrize("shape", [(97, 131), (59, 2001), (481, 853), (2160, 3840)])
@pytest.mark.parametrize("options", [Options(), Options(0, upright=True, extended=True)])
def test_any_size_agrees_with_the_cpu_on_a_real_gpu(real_gpu, poster, shape, options):
    frames = [blobs(*shape, seed) for seed in range(2)]
    gallery = Gallery.of([cpu.features(picture, options) for picture in (poster, poster.T.copy())])
    assert min(agreement(frames, options, gallery).values()) >= MIN_AGREEMENT


def test_one_image_gives_the_same_points_every_time_on_a_real_gpu(real_gpu, clutter):
    first = surf(clutter, device="cuda")
    assert not len(surf(clutter[:1, :1], device="cuda")[0])
    np.testing.assert_equal(surf(clutter, device="cuda"), first)
    assert (np.diff(first[0]["response"]) <= 0).all()


def test_without_the_extra_the_check_names_it_and_needs_no_video_library():
    hidden = "numba_cuda_mlir", "av", "dask", "xarray", "PIL"
    run = python(
        "-c",
        f"import sys; sys.modules.update(dict.fromkeys({hidden})); "
        "from daskvid.vision.surf.check import main; sys.exit(main([]))",
    )
    assert run.returncode == 1
    assert run.stderr.strip().endswith('pip install "daskvid[gpu]"')
