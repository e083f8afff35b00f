"""What the engine asks of distributed, which is only imported if the user has."""

import pickle
import sys
import warnings
from typing import Any

import dask
from dask.system import CPU_COUNT

from daskvid.errors import DamageWarning
from daskvid.plan.splits import Capacity

#: The threads to plan for on a cluster that has yet to get workers.
_ASSUMED_THREADS = 16


def current_client() -> Any:
    """Return the Client that `compute` would use, if any."""
    if "distributed" not in sys.modules:
        return None
    return getattr(dask.base.get_scheduler(), "__self__", None)


def current_worker() -> Any:
    """Return the worker that is running this task, if any."""
    if "distributed" not in sys.modules:
        return None
    from distributed.worker import thread_state

    return getattr(thread_state, "execution_state", {}).get("worker")


def capacity() -> Capacity:
    """Return how many tasks can run at once."""
    if (client := current_client()) and not client.asynchronous:
        threads = client.nthreads().values()
        return Capacity(sum(threads) or _ASSUMED_THREADS, min(threads, default=1))
    threads = dask.config.get("num_workers", None) or CPU_COUNT
    return Capacity(threads, threads)


def warn_client(message: str) -> None:
    """Warn the user once, from wherever a task runs."""
    if worker := current_worker():
        event = {"message": pickle.dumps(message), "category": pickle.dumps(DamageWarning)}
        worker.log_event("warn", event)
    else:
        warnings.warn(message, DamageWarning, stacklevel=2)
