"""Let running tasks report their progress, and notice that nobody waits for them any more."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from dask.callbacks import Callback

from daskvid.engine.cluster import current_client, current_worker

_TOPIC = "daskvid-progress"
_REPORT_SECONDS = 0.25

#: Who wants to hear of each job's progress: a function of frames newly expected, and newly done.
_listeners: dict[str, Callable[[int, int], None]] = {}
#: The tasks that are writing files, each by the event that it sets when it has done.
_writers: dict[threading.Event, Watch] = {}
_TIDY_SECONDS = 0.5


class Watch:
    """One run of a job. It is the graph's first task, so each `compute` gets its own."""

    def __init__(self, job: str) -> None:
        self.job = job
        self.abandoned = False

    def expect(self, frames: int) -> None:
        self.report(frames, 0)

    def report(self, expected: int, done: int) -> None:
        if worker := current_worker():
            worker.log_event(_TOPIC, (self.job, expected, done))
        elif listener := _listeners.get(self.job):
            listener(expected, done)

    def checker(self) -> Callable[[], None]:
        """Return a function for this task to call often. It raises once the job is given up."""
        worker = current_worker()
        task = worker and worker.state.tasks.get(worker.get_current_task())

        def check() -> None:
            if self.abandoned or (task and task.state == "cancelled"):
                raise CancelledError

        return check

    @contextmanager
    def writing(self) -> Iterator[Callable[[], None]]:
        """Give a `checker`. A job that is given up waits for the block to clear its files away."""
        done = threading.Event()
        _writers[done] = self
        try:
            (check := self.checker())()
            yield check
        finally:
            del _writers[done]
            done.set()

    def over[T](self, frames: Iterable[T]) -> Iterator[T]:
        """Count `frames` as they are used, and stop once the job has been given up."""
        check, done, due = self.checker(), 0, time.monotonic() + _REPORT_SECONDS
        for frame in frames:
            check()
            yield frame
            done += 1
            if time.monotonic() > due:
                self.report(0, done)
                done, due = 0, time.monotonic() + _REPORT_SECONDS
        self.report(0, done)


def start_watch(job: str, resources: Mapping[str, float]) -> Watch:
    """Return a new `Watch`, unless the job would wait forever for `resources`."""
    if resources and current_worker():
        from distributed import get_client

        workers = get_client().scheduler_info(n_workers=-1)["workers"].values()
        if not any(
            all(w["resources"].get(k, 0) >= n for k, n in resources.items()) for w in workers
        ):
            wanted = " ".join(f"{name}={amount:g}" for name, amount in resources.items())
            offer = " ".join(f"{name}={math.ceil(amount)}" for name, amount in resources.items())
            raise RuntimeError(
                f"This job needs the resources {wanted}, which no worker has: start workers with "
                f'--resources "{offer}", or wait for them to join'
            )
    return Watch(job)


def _abandon_watches(graph: object, state: dict[str, Any], failed: bool) -> None:
    """Dask's local schedulers leave tasks running after Ctrl-C or an error, so tell them."""
    for value in list(state.get("cache", {}).values()) if failed else ():
        if isinstance(value, Watch):
            value.abandoned = True
    for done, watch in list(_writers.items()):
        if watch.abandoned:
            done.wait(_TIDY_SECONDS)


Callback(finish=_abandon_watches).register()


@contextmanager
def progress_bar(job: str, *, disable: bool | None = False) -> Iterator[None]:
    """Show frames done, speed and time left. With ``disable=None``, only on a terminal."""
    from tqdm.auto import tqdm

    lock, client = threading.Lock(), current_client()
    with tqdm(total=0, unit=" frames", disable=disable, smoothing=0.1, dynamic_ncols=True) as bar:

        def listener(expected: int, done: int) -> None:
            with lock:
                bar.total += expected
                bar.update(min(done, bar.total - bar.n))

        _listeners[job] = listener
        if client:
            client.subscribe_topic(_TOPIC, _on_event)
        try:
            yield
            listener(0, bar.total)
        finally:
            del _listeners[job]
            if client and not _listeners:
                client.unsubscribe_topic(_TOPIC)


def _on_event(event: tuple[float, tuple[str, int, int]]) -> None:
    job, expected, done = event[1]
    if listener := _listeners.get(job):
        listener(expected, done)
