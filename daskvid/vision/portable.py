"""Mathematics that is written once and runs on both the CPU and the GPU."""

from collections.abc import Callable
from typing import Any

from numba.extending import register_jitable

# The GPU kernels register these with the CUDA compiler, which is optional and slow to import.
PORTABLE: list[Callable[..., Any]] = []

# For CPU kernels whose caller allocates: with no reference counts in a loop, LLVM can vectorise it.
# Fused multiply-adds are the only liberty taken with floating point.
TIGHT: dict[str, Any] = {"_nrt": False, "fastmath": {"contract"}}


def portable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let CPU and GPU kernels inline `function`, which stays plain Python for the simulator.

    Annotate scalar parameters as `int` or `float`. The CUDA compiler takes NumPy's scalar types for
    a signature and compiles at once for the attached GPU, which fails where there is none.
    """
    PORTABLE.append(function)
    register_jitable(forceinline=True, error_model="numpy", **TIGHT)(function)
    return function
