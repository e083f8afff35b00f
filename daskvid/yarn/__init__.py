"""Run daskvid on a Hadoop YARN cluster. This needs the ``yarn`` extra."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from daskvid.yarn.application import YarnError
    from daskvid.yarn.cluster import YarnCluster
    from daskvid.yarn.packing import pack

# Each name is imported on first use, so that a container loads only what its service needs.
_HOMES = {"YarnCluster": "cluster", "YarnError": "application", "pack": "packing"}

__all__ = ["YarnCluster", "YarnError", "pack"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'daskvid.yarn' has no attribute {name!r}")
    return getattr(import_module(f"daskvid.yarn.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
