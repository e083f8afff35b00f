"""How every CPU kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile `function` to serial code that releases the GIL, and cache it on disk.

    Dask supplies the parallelism: Numba's own thread pool aborts under concurrent calls.
    Use it bare, or with options for `numba.njit` such as ``@kernel(fastmath=True)``.
    """
    if function is None:
        return lambda function: kernel(function, **options)
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # No cache folder is writable, so each process compiles its own.
        compiled.enable_caching()
    return compiled
