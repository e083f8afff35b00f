"""A job that writes files, also from workers that can't see the client's disk."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import dask
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task
from dask.typing import Key

from daskvid.engine.destinations import Destinations
from daskvid.engine.job import Job


class Delivery(Job):
    """Its last tasks write the files. With a Client and a local path, the client runs those."""

    def __init__(
        self,
        name: str,
        graph: HighLevelGraph,
        keys: Sequence[Key],
        destinations: Destinations,
        finish: Callable[..., Any],
        *arguments: Any,
    ) -> None:
        super().__init__(name, graph, keys, finish, *arguments)
        self._destinations = destinations

    def _compute(self, **kwargs: Any) -> Any:
        scheduler = dask.base.get_scheduler(scheduler=kwargs.get("scheduler"))
        client = getattr(scheduler, "__self__", None)
        writes = deque(self._graph[key] for key in self._keys)
        is_pending = all(isinstance(write, Task) for write in writes)
        if not (client and self._destinations.is_local and is_pending):
            return super()._compute(**kwargs)

        needs = [list(write.dependencies) for write in writes]
        futures, results = deque(client.get(self._graph, needs, sync=False)), []
        try:
            for write, keys in zip(writes, needs, strict=True):
                # One at a time, since each part passes through memory on its way to this disk.
                values = {
                    key: future.result() for key, future in zip(keys, futures[0], strict=True)
                }
                results.append(write(values))
                futures.popleft()
        except BaseException:
            client.cancel(list(futures))
            raise
        finish, arguments = self._finish
        return finish(results, *arguments)

    def __repr__(self) -> str:
        return f"{self._name.partition('-')[0].title()}(to {self._destinations.name!r})"
