"""The graph under every job: a sidecar and a plan for each file, and a task for each split."""

import math
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Any

from dask.callbacks import Callback
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, Task, TaskRef
from dask.typing import Key

from daskvid.engine.placement import is_placed, place
from daskvid.engine.watch import Watch, start_watch
from daskvid.engine.work import FILE_ERRORS, Descriptor, Reading, Work
from daskvid.media.listing import Member
from daskvid.media.sidecar import Estimate, Sidecar, load_sidecar, look_at
from daskvid.media.source import Source
from daskvid.plan.selection import Selection
from daskvid.plan.splits import Plan, SplitRule


def sidecar_task(source: Source, stream: int | None) -> Task:
    """Return the task that indexes a file. Jobs on the same file share its key."""
    return Task(f"sidecar-{source.identity}-{stream}", load_sidecar, source, stream)


class Graph:
    """Builds a job's graph. No file is scanned for it.

    Parameters
    ----------
    selections
        Each node's own selection, in place of the reading's. One file is read once for each.

    Attributes
    ----------
    name
        Unique to this job, since no token can tell whether a user's function has changed.
    splits
        The descriptors, by file and then in order.
    """

    def __init__(
        self,
        kind: str,
        files: Source | Sequence[Member],
        reading: Reading,
        rule: SplitRule,
        *,
        resources: Mapping[str, float] | None = None,
        selections: Mapping[str, Selection] | None = None,
    ) -> None:
        self.token = uuid.uuid4().hex
        self.name = f"{kind}-{self.token}"
        self.reading, self.resources = reading, dict(resources or {})
        self.layers: dict[str, MaterializedLayer] = {}
        self.dependencies: dict[str, set[str]] = {}
        self.splits: list[Descriptor] = []
        #: About how many frames each split has.
        self.split_frames: list[float] = []
        #: The path and the bytes that each split reads, where tasks are placed by them.
        self._reads: list[tuple[str, range]] = []
        systems = {files.fs} if isinstance(files, Source) else {member.fs for member in files}
        self._fs = systems.pop()
        # A loose hint would loosen the resources too, and send a task where it can't run.
        self._is_placed = not (systems or self.resources) and is_placed(self._fs)
        #: The keys of each file's sidecar and plan, by node.
        self.file_keys: dict[str, tuple[Key, Key]] = {}

        self.watch = self.share("watch", Task(None, start_watch, self.name, self.resources))
        self._reading = self.share("reading", reading)
        tasks: Iterable[Task]
        if isinstance(files, Source):
            only = {PurePosixPath(files.name).name: reading.selection}
            tasks = self._one_file(files, rule, selections or only)
        else:
            tasks = self._archive(files, rule, selections or {})
        self.add(f"index-{self.token}", tasks)
        # A partition for each descriptor, never inlined: that would pile tasks beside the sidecar.
        self.bag_name = f"splits-{self.token}"
        partitions = (DataNode((self.bag_name, i), [d]) for i, d in enumerate(self.splits))
        # A scheduler hands these out as workers come free, so their order is that of the splits.
        self._order: dict[str, Any] = {} if reading.is_archive else {"priority": _priority}
        self.add(self.bag_name, partitions, **self._order)

    def _one_file(
        self, source: Source, rule: SplitRule, selections: Mapping[str, Selection]
    ) -> Iterator[Task]:
        known = look_at(source, self.reading.stream)
        yield (sidecar := sidecar_task(source, self.reading.stream))
        own = replace(rule, workers=math.ceil(rule.workers / len(selections)))
        for node, selection in selections.items():
            if isinstance(known, Sidecar):
                selection.check_against(known)
                plan = own.plan(known, selection)
                count, frames = len(plan), float(len(plan.frames))
                reads: Iterable[range] = map(partial(plan.bytes_read, known), range(count))
                fixed = own
            else:
                count = own.count_for(source.size, selection, known)
                frames = known.frames * selection.share(known.frames)
                reads, fixed = own.guess_bytes(source.size, count), replace(own, count=count)
            self._add_splits(source, node, count, frames, reads)
            yield self._plan_task(node, sidecar, fixed, selection)

    def _archive(
        self, members: Sequence[Member], rule: SplitRule, selections: Mapping[str, Selection]
    ) -> Iterator[Task]:
        total = sum(member.size for member in members) or 1
        for i, member in enumerate(members):
            selection = selections.get(member.node, self.reading.selection)
            # A file gets workers by its share of the bytes, and twice over to leave small gaps.
            workers = min(rule.workers, math.ceil(2 * rule.workers * member.size / total)) or 1
            own = replace(rule, workers=workers)
            count = own.count_for(member.size, selection) or 1
            frames = Estimate.by_size(member.size).frames
            reads = own.guess_bytes(member.size, count) if self._is_placed else ()
            self._add_splits(member, member.node, count, frames * selection.share(frames), reads)
            key = (f"sidecar-{self.token}", i)
            yield (sidecar := Task(key, _load_member, DataNode(None, member), self._reading))
            yield self._plan_task(member.node, sidecar, replace(own, count=count), selection)

    def _add_splits(
        self, file: Source | Member, node: str, count: int, frames: float, reads: Iterable[range]
    ) -> None:
        self.splits += [Descriptor(file.name, node, number) for number in range(count)]
        self.split_frames += [frames / count] * count
        if self._is_placed:
            self._reads += [(file.path, read) for read in reads]

    def _plan_task(self, node: str, sidecar: Task, rule: SplitRule, selection: Selection) -> Task:
        key = (f"plan-{self.token}", len(self.file_keys))
        self.file_keys[node] = (sidecar.key, key)
        own = None if selection is self.reading.selection else selection
        return Task(key, _make_plan, sidecar.ref(), rule, own, self._reading, self.watch)

    def add(self, name: str, tasks: Iterable[Any], **annotations: Any) -> list[Key]:
        """Add a layer on top of all earlier ones, and return its keys."""
        layer = {task.key: task for task in tasks}
        self.dependencies[name] = set(self.layers)
        self.layers[name] = MaterializedLayer(layer, annotations=annotations or None)
        return list(layer)

    def share(self, kind: str, value: Any) -> TaskRef:
        """Add a value, or a task without a key, that reaches each worker once."""
        key = f"{kind}-{self.token}"
        if isinstance(value, Task):
            self.add(key, [Task(key, value.func, *value.args)])
        else:
            self.add(key, [DataNode(key, value)])
        return TaskRef(key)

    def map_files(
        self,
        kind: str,
        function: Callable[..., Any],
        *shared: TaskRef,
        uses_resources: bool = False,
    ) -> dict[str, Key]:
        """Add ``function(work, *shared)`` for each node's first split. Return the keys by node."""
        name = f"{kind}-{self.token}"
        tasks = {
            split.node: self._split_task((name, i), function, shared)
            for i, split in enumerate(self.splits)
            if split.number == 0
        }
        wanted = {"resources": self.resources} if uses_resources and self.resources else {}
        return dict(zip(tasks, self.add(name, tasks.values(), **wanted), strict=True))

    def _split_task(
        self, key: tuple[str, int], function: Callable[..., Any], further: Iterable[TaskRef]
    ) -> Task:
        own = map(TaskRef, [(self.bag_name, key[1]), *self.file_keys[self.splits[key[1]].node]])
        return Task(key, _run_split, function, self._reading, self.watch, *own, *further)

    def map(
        self,
        function: Callable[..., Any],
        *shared: TaskRef,
        per_file: Sequence[Mapping[str, Key]] = (),
    ) -> list[Key]:
        """Add ``function(work, *shared)`` for each split, and return the keys.

        Each of `per_file` gives a further argument: the value of its key for the split's node.
        """
        further = {
            node: [*shared, *(TaskRef(keys[node]) for keys in per_file)] for node in self.file_keys
        }
        tasks = [
            self._split_task((self.name, i), function, further[split.node])
            for i, split in enumerate(self.splits)
        ]
        annotations: dict[str, Any] = {"resources": self.resources} if self.resources else {}
        if self._is_placed and (hosts := place(self._fs, self._reads)):
            preferred = {task.key: [host] for task, host in zip(tasks, hosts, strict=True)}
            annotations = {"workers": preferred.get, "allow_other_workers": True}
        return self.add(self.name, tasks, **annotations, **self._order)

    def build(self) -> HighLevelGraph:
        return HighLevelGraph(dict(self.layers), dict(self.dependencies))


def _priority(key: tuple[str, int]) -> int:
    """A file's splits shrink towards its end, so they must start in order."""
    return -key[1]


def _start_in_order(key: Key, _: object, graph: Any, state: dict[str, Any], __: object) -> None:
    """Apply `_priority` on Dask's local schedulers, which take ready tasks from a stack."""
    ready, released = state["ready"], state["dependents"][key]
    fresh = takewhile(
        lambda task: task in released and getattr(graph[task], "func", None) is _run_split,
        reversed(ready),
    )
    if splits := sorted(fresh, key=_priority):
        ready[-len(splits) :] = splits


Callback(posttask=_start_in_order).register()


def _load_member(member: Member, reading: Reading) -> Sidecar | str:
    """Return a file's sidecar, or why it has none."""
    try:
        return load_sidecar(Source.at(member.fs, member.path), reading.stream)
    except FILE_ERRORS as error:
        if reading.raises:
            raise
        return str(error)


def _make_plan(
    sidecar: Sidecar | str,
    rule: SplitRule,
    selection: Selection | None,
    reading: Reading,
    watch: Watch,
) -> Plan | None:
    if isinstance(sidecar, str):
        return None
    selection = selection or reading.selection
    if not reading.is_archive:
        selection.check_against(sidecar)
    plan = rule.plan(sidecar, selection)
    watch.expect(len(plan.frames))
    return plan


def _run_split(
    function: Callable[..., Any],
    reading: Reading,
    watch: Watch,
    partition: list[Descriptor],
    sidecar: Sidecar | str,
    plan: Plan | None,
    *shared: Any,
) -> Any:
    return function(Work(partition[0], reading, watch, sidecar, plan), *shared)
