"""Analyse one long video in parallel, with exactly the frames of a sequential decode."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from daskvid.analyzers.detections import Detections
    from daskvid.analyzers.faces import Faces
    from daskvid.analyzers.protocol import Analyzer
    from daskvid.engine.analyze import analyze
    from daskvid.engine.video import Video, open
    from daskvid.errors import DamageError, DamageWarning, VideoError
    from daskvid.media.frame import Frame
    from daskvid.results.stored import read

# Each name is imported on first use: Dask, xarray and Numba take seconds to load.
_HOMES = {
    "Analyzer": "analyzers.protocol",
    "DamageError": "errors",
    "DamageWarning": "errors",
    "Detections": "analyzers.detections",
    "Faces": "analyzers.faces",
    "Frame": "media.frame",
    "Video": "engine.video",
    "VideoError": "errors",
    "analyze": "engine.analyze",
    "open": "engine.video",
    "read": "results.stored",
}

__all__ = [
    "Analyzer",
    "DamageError",
    "DamageWarning",
    "Detections",
    "Faces",
    "Frame",
    "Video",
    "VideoError",
    "analyze",
    "open",
    "read",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'daskvid' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"daskvid.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
