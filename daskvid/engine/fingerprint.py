"""A digest of an analyzer's parameters and code, the same in every process.

Dask's `tokenize` won't do: it misses edits to an imported function, and varies between runs.
"""

import dis
import hashlib
import re
import site
import sys
from collections.abc import Iterator, Mapping, Set
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_MUTATORS = (
    "add",
    "append",
    "appendleft",
    "clear",
    "extend",
    "insert",
    "put",
    "setdefault",
    "update",
)
_CLASS_BOOKKEEPING = re.compile(r"__(?!init__|call__).*__|_abc_impl")
_LIBRARIES = (*site.getsitepackages(), site.getusersitepackages())
_MAX_DEPTH = 100


def fingerprint(value: object) -> str:
    """Digest `value`, and all of the user's own code and data that it refers to.

    Installed libraries count by name and version. What the code itself changes as it runs, such
    as a cache or a counter, is state and not a parameter, so it doesn't count.
    """
    digest = hashlib.sha256()
    for piece in _Walk().pieces(value, 0):
        digest.update(len(piece).to_bytes(8) + piece)
    return digest.hexdigest()


class _Walk:
    def __init__(self) -> None:
        self.open: set[int] = set()
        self.described: set[object] = set()
        self.changing: set[str] = set()

    def pieces(self, value: Any, depth: int) -> Iterator[bytes]:
        if value is None or isinstance(
            value, bool | int | float | complex | str | range | PurePath
        ):
            yield ascii(value).encode()
        elif isinstance(value, bytes | bytearray):
            yield bytes(value)
        elif isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            yield from (f"{value.dtype.str}{value.shape}".encode(), value.tobytes())
        elif id(value) in self.open or depth > _MAX_DEPTH:
            yield b"..."
        else:
            self.open.add(id(value))
            yield type(value).__name__.encode()
            for part in self.parts(value):
                yield from self.pieces(part, depth + 1)
            self.open.remove(id(value))

    def parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, Set):
            yield sorted(map(fingerprint, value))
        elif isinstance(value, Mapping):
            yield from value.items()
        elif isinstance(value, list | tuple):
            yield from value
        elif isinstance(value, CodeType):
            yield from (value.co_code, value.co_names, value.co_consts)
        elif isinstance(value, MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, property | staticmethod | classmethod):
            yield getattr(value, "fget", None) or value.__func__  # type: ignore[union-attr]
        elif isinstance(value, ModuleType):
            yield _release(value.__name__) or value.__name__
        elif isinstance(value, FunctionType | type):
            yield from self.definition(value)
        elif hasattr(type(value), "__call__") and hasattr(value, "__wrapped__"):  # noqa: B004
            yield value.__wrapped__  # Such as a cached or compiled function.
        else:
            yield from self.instance(value)

    def definition(self, value: FunctionType | type) -> Iterator[Any]:
        if release := _release(value.__module__):
            yield from (release, value.__qualname__, getattr(value, "revision", None))
            yield getattr(value, "__wrapped__", None)
        elif value not in self.described:
            self.described.add(value)
            if isinstance(value, type):
                yield value.__bases__
                yield {k: v for k, v in vars(value).items() if not _CLASS_BOOKKEEPING.fullmatch(k)}
            else:
                yield from self.function(value)

    def function(self, function: FunctionType) -> Iterator[Any]:
        code = function.__code__
        yield from (code, function.__defaults__, function.__kwdefaults__)
        names = set(_names_used(code))
        known = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                known[name] = cell.cell_contents
            except ValueError:  # Not yet assigned.
                continue
        modules = {name for name, value in known.items() if isinstance(value, ModuleType)}
        self.changing |= set(_names_changed(code)) - modules
        for name in sorted(known.keys() - self.changing):
            yield (value := known[name])
            if isinstance(value, ModuleType) and not _release(value.__name__):
                yield [vars(value)[used] for used in sorted(names & vars(value).keys())]
        for module in _own_modules_imported(code):
            yield [vars(module)[used] for used in sorted(names & vars(module).keys())]

    def instance(self, value: Any) -> Iterator[Any]:
        yield type(value)
        try:
            recipe = value.__reduce_ex__(4)
        except Exception:  # A lock, a connection or the like: it holds no parameter.
            return
        if isinstance(recipe, str):
            yield recipe
            return
        _, arguments, state, items, pairs = (*recipe, None, None, None)[:5]
        if isinstance(state, dict):
            state = {name: state[name] for name in sorted(state.keys() - self.changing, key=str)}
        yield from (arguments, state, list(items or ()), list(pairs or ()))


@cache
def _release(module_name: str | None) -> str | None:
    """Return the name and version of an installed library, or None for the user's own code."""
    package = (module_name or "__main__").partition(".")[0]
    if package == "daskvid" or package in sys.stdlib_module_names:
        return package  # A built-in analyzer raises its `revision` when its results change.
    module = sys.modules.get(package)
    version = getattr(module, "__version__", None)
    if (
        version
        and package != "__main__"
        and str(getattr(module, "__file__", "")).startswith(_LIBRARIES)
    ):
        return f"{package} {version}"
    return None


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _names_used(code: CodeType) -> Iterator[str]:
    return (name for inner in _with_inner(code) for name in inner.co_names)


def _own_modules_imported(code: CodeType) -> Iterator[ModuleType]:
    """Yield the user's modules that `code` imports as it runs."""
    for step in (step for inner in _with_inner(code) for step in dis.get_instructions(inner)):
        package = step.opname == "IMPORT_NAME" and step.argval.partition(".")[0]
        spec = (
            package and package not in ("daskvid", *sys.stdlib_module_names) and find_spec(package)
        )
        if spec and not str(spec.origin).startswith(_LIBRARIES):
            yield import_module(step.argval)


def _names_changed(code: CodeType) -> Iterator[str]:
    """Yield the outer names that `code` assigns to, stores into, or calls a mutator on."""
    for inner in _with_inner(code):
        steps = list(dis.get_instructions(inner))
        for step, following, third in zip(steps, steps[1:], steps[2:], strict=False):
            is_assigned = step.opname == "STORE_GLOBAL" or (
                step.opname == "STORE_DEREF" and step.argval in code.co_freevars
            )
            is_mutated = step.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR") and (
                (following.opname == "LOAD_ATTR" and following.argval in _MUTATORS)
                or third.opname == "STORE_SUBSCR"
            )
            if is_assigned or is_mutated:
                yield step.argval
