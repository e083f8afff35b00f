"""Everything that dask-yarn 0.9 and skein 0.8 need to run today. Neither is maintained.

dask-yarn supplies the application's specification and the ``yarn`` section of Dask's
configuration. Its cluster class and service commands call parts of distributed that are gone and
cannot use TLS, so `cluster` and `services` take their place. skein does all the talking to YARN.
"""

import hashlib
import io
import tempfile
import warnings
import zipfile
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import platformdirs

from daskvid.extras import needs_extra

with needs_extra("yarn", "A YARN cluster"), warnings.catch_warnings(action="ignore"):
    import setuptools  # noqa: F401 - it supplies the distutils that skein imports
    import skein

__all__ = ["Driver", "import_dask_yarn", "new_credentials", "skein"]

_TLS_CLASSES = {"com/anaconda/skein/Driver.class", "com/anaconda/skein/ApplicationMaster.class"}
# Entries in a class file's constant pool: the tag for text, a length and the text.
_OPENSSL, _JDK = b"\x01\x00\x07OPENSSL", b"\x01\x00\x03JDK"


def import_dask_yarn() -> ModuleType:
    """Import ``dask_yarn.core``, lending it two names that moved and letting it write no file."""
    import dask.utils

    with (
        needs_extra("yarn", "A YARN cluster"),
        patch("distributed.utils.format_bytes", dask.utils.format_bytes, create=True),
        patch("distributed.utils.parse_timedelta", dask.utils.parse_timedelta, create=True),
        patch("dask.config.ensure_file"),
    ):
        import dask_yarn.core

    return dask_yarn.core


def new_credentials() -> skein.Security:
    """Make a key and certificate, without the warning about skein's use of ``utcnow``."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return skein.Security.new_credentials()


class Driver(skein.Client):
    """skein's Java driver, started from a jar that works on any processor."""

    def __init__(self, **options: Any) -> None:
        self._proc = None  # skein's __del__ reads it, also after a failed start
        with patch("skein.core._SKEIN_JAR", str(_portable_jar())):
            super().__init__(**options)


def _portable_jar() -> Path:
    """Return a cached copy of skein's jar that uses the JDK's TLS.

    The original asks for OpenSSL by name, and bundles it for x86-64 only. The bundled library
    has to go too: where it loads, gRPC picks settings that the JDK refuses.
    """
    original = (Path(skein.__file__).parent / "java" / "skein.jar").read_bytes()
    cache = platformdirs.user_cache_path("daskvid", ensure_exists=True)
    jar = cache / f"skein-{hashlib.sha256(original).hexdigest()[:16]}.jar"
    if not jar.exists():
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            draft = Path(folder, jar.name)
            with zipfile.ZipFile(io.BytesIO(original)) as old, zipfile.ZipFile(draft, "w") as new:
                for entry in old.infolist():
                    if entry.filename.startswith("META-INF/native/"):
                        continue
                    data = old.read(entry)
                    if entry.filename in _TLS_CLASSES:
                        data = data.replace(_OPENSSL, _JDK)
                    new.writestr(entry, data)
            draft.replace(jar)
    return jar
