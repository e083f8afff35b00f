"""The lazy object that `analyze` and its kin return."""

import copy
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Self

import dask.threaded
from dask.base import DaskMethodsMixin
from dask.highlevelgraph import HighLevelGraph
from dask.typing import Key

from daskvid.engine.watch import progress_bar
from daskvid.results.text import html_card


class Job(DaskMethodsMixin):
    """Work that has been planned but not done: a Dask collection.

    Parameters
    ----------
    name
        The name that the job's `Watch` reports under.
    finish
        Makes the result from the values of `keys`, and `arguments`.
    """

    __dask_optimize__ = None  # Fusing would drop resources, and pile tasks on one worker.
    __dask_scheduler__ = staticmethod(dask.threaded.get)

    def __init__(
        self,
        name: str,
        graph: HighLevelGraph,
        keys: Sequence[Key],
        finish: Callable[..., Any],
        *arguments: Any,
    ) -> None:
        self._name, self._graph, self._keys = name, graph, list(keys)
        self._finish = (finish, arguments)

    def compute(self, *, progress: bool | None = False, **kwargs: Any) -> Any:
        """Do the work and return its result.

        Parameters
        ----------
        progress : bool or None
            Whether to show frames done, speed and time left. None shows them on a terminal only.
        **kwargs
            For `dask.compute`.
        """
        if "distributed" not in sys.modules and not dask.config.get("scheduler", None):
            # There is no Client, and Dask would import all of distributed to look for one.
            kwargs.setdefault("scheduler", dask.threaded.get)
        bar = progress_bar(self._name, disable=None if progress is None else False)
        with nullcontext() if progress is False else bar:
            return self._compute(**kwargs)

    def _compute(self, **kwargs: Any) -> Any:
        return super().compute(**kwargs)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._name.rpartition('-')[0]})"

    def _repr_html_(self) -> str:
        facts = {"Tasks": f"{len(self._graph):,}", "State": "lazy: compute() gives the result"}
        return html_card(repr(self), facts)

    def __dask_graph__(self) -> Mapping[Key, Any]:
        return self._graph

    def __dask_keys__(self) -> list[Any]:
        return self._keys

    def __dask_layers__(self) -> tuple[str, ...]:
        return tuple(name for name, above in self._graph.dependents.items() if not above)

    def __dask_tokenize__(self) -> object:
        return self._keys[0], len(self._keys)

    def __dask_postcompute__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return self._finish

    def __dask_postpersist__(self) -> tuple[Callable[..., Self], tuple[()]]:
        return self._rebuild, ()

    def _rebuild(self, graph: Mapping[Key, Any], *, rename: object = None) -> Self:
        twin = copy.copy(self)
        if not isinstance(graph, HighLevelGraph):
            graph = HighLevelGraph.from_collections(self.__dask_layers__()[0], graph)
        twin._graph = graph
        return twin
