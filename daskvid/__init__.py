"""Analyse one long video in parallel, with exactly the frames of a sequential decode."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from daskvid.analyzers.detections import Detections
    from daskvid.analyzers.faces import Faces
    from daskvid.analyzers.find import Find
    from daskvid.analyzers.loudness import Loudness
    from daskvid.analyzers.motion import Motion
    from daskvid.analyzers.protocol import Analyzer
    from daskvid.analyzers.quality import Quality
    from daskvid.analyzers.scenes import Scenes
    from daskvid.analyzers.text import Text
    from daskvid.engine.analyze import analyze
    from daskvid.engine.extract import extract
    from daskvid.engine.transform import transform
    from daskvid.engine.video import Video, open
    from daskvid.errors import DamageError, DamageWarning, VideoError
    from daskvid.filters.annotate import Annotate
    from daskvid.filters.redact import Redact
    from daskvid.media.frame import Frame
    from daskvid.results.intervals import intervals
    from daskvid.results.show import show
    from daskvid.results.stored import read
    from daskvid.vision.surf import surf

# Each name is imported on first use: Dask, xarray and Numba take seconds to load.
_HOMES = {
    "Analyzer": "analyzers.protocol",
    "Annotate": "filters.annotate",
    "DamageError": "errors",
    "DamageWarning": "errors",
    "Detections": "analyzers.detections",
    "Faces": "analyzers.faces",
    "Find": "analyzers.find",
    "Frame": "media.frame",
    "Loudness": "analyzers.loudness",
    "Motion": "analyzers.motion",
    "Quality": "analyzers.quality",
    "Redact": "filters.redact",
    "Scenes": "analyzers.scenes",
    "Text": "analyzers.text",
    "Video": "engine.video",
    "VideoError": "errors",
    "analyze": "engine.analyze",
    "extract": "engine.extract",
    "intervals": "results.intervals",
    "open": "engine.video",
    "read": "results.stored",
    "show": "results.show",
    "surf": "vision.surf",
    "transform": "engine.transform",
}

__all__ = [
    "Analyzer",
    "Annotate",
    "DamageError",
    "DamageWarning",
    "Detections",
    "Faces",
    "Find",
    "Frame",
    "Loudness",
    "Motion",
    "Quality",
    "Redact",
    "Scenes",
    "Text",
    "Video",
    "VideoError",
    "analyze",
    "extract",
    "intervals",
    "open",
    "read",
    "show",
    "surf",
    "transform",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'daskvid' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"daskvid.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
