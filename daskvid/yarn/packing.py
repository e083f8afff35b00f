"""Pack the running Python environment into an archive that YARN unpacks on the nodes."""

import importlib.metadata
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any
from unittest.mock import patch

from daskvid.extras import needs_extra

_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar")


def pack(
    output: str | os.PathLike[str] = "environment.tar.gz",
    *,
    exclude: Iterable[str] = (),
    overwrite: bool = False,
) -> Path:
    """Pack the running environment for `YarnCluster`.

    A conda environment brings its own Python. A virtual environment does not, so the nodes need
    the same Python at the same path. Editable installs are packed as their source stands now.

    Parameters
    ----------
    output : str or path
        The archive to write: ``.tar.gz``, ``.tgz`` or ``.tar``.
    exclude : iterable of str
        Patterns of paths in the environment to leave out, such as ``"*/site-packages/torch/*"``.
    overwrite : bool
        Whether to replace an existing `output`.

    Returns
    -------
    pathlib.Path
        The archive.
    """
    output = Path(output).expanduser()
    check_archive_name(str(output))
    if output.exists() and not overwrite:
        raise FileExistsError(f"{output} already exists, and overwriting it was not asked for.")
    if not output.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {output.parent} to write the archive in.")
    patterns = [exclude] if isinstance(exclude, str) else list(exclude)

    environment, packed_file = _load_environment()
    site = Path(sysconfig.get_path("purelib")).relative_to(sys.prefix)
    for distribution in filter(_is_editable, importlib.metadata.distributions()):
        # Its hooks point at the source tree, which the nodes don't have.
        hooks = [
            f for f in distribution.files or () if f.suffix == ".pth" or "__editable" in f.name
        ]
        patterns += [str(site / hook) for hook in hooks]
        for source, target in _source_files(distribution):
            environment.files.append(packed_file(str(source), str(site / target)))
    environment.files = [
        file
        for file in environment.files
        if not any(fnmatch(file.target, pattern) for pattern in patterns)
    ]
    environment.pack(output=str(output), force=True)
    return output


def check_archive_name(name: str) -> None:
    """Refuse a name that YARN would not unpack with its links and permissions."""
    if not name.endswith(_ARCHIVE_SUFFIXES):
        suffixes = " or ".join(_ARCHIVE_SUFFIXES)
        raise ValueError(f"A packed environment's name ends in {suffixes}, unlike {name!r}.")


def _load_environment() -> tuple[Any, Any]:
    """Return the packer's view of this environment, and its constructor for one more file."""
    with needs_extra("yarn", "Packing an environment"):
        import conda_pack
        import venv_pack

    if Path(sys.prefix, "conda-meta").is_dir():
        environment = conda_pack.CondaEnv.from_prefix(sys.prefix, ignore_editable_packages=True)
        return environment, lambda source, target: conda_pack.File(source, target, is_conda=False)
    if sys.prefix == sys.base_prefix:
        raise ValueError(f"{sys.prefix} can't be packed: it is no virtual or conda environment.")
    with patch("venv_pack.core.check_no_editable_packages"):  # venv-pack has no option for this
        return venv_pack.Env(sys.prefix), venv_pack.File


def _is_editable(distribution: importlib.metadata.Distribution) -> bool:
    folder = getattr(distribution.origin, "dir_info", None)
    return getattr(folder, "editable", False)


def _source_files(distribution: importlib.metadata.Distribution) -> Iterator[tuple[Path, Path]]:
    """Yield each file of an editable install, with its path under site-packages."""
    # Only setuptools lists a project's packages. Other build tools default to the project's name.
    names = distribution.read_text("top_level.txt") or distribution.name.lower().replace("-", "_")
    for name in names.split():
        spec = importlib.util.find_spec(name)
        if spec is None:
            raise ValueError(
                f"The editable install of {distribution.name} has no package {name!r} to pack: "
                "install it without -e."
            )
        if spec.submodule_search_locations is None:
            module = Path(str(spec.origin))
            yield module, Path(module.name)
        for folder in map(Path, spec.submodule_search_locations or ()):
            for file in folder.rglob("*"):
                if file.is_file() and "__pycache__" not in file.parts:
                    yield file.resolve(), name / file.relative_to(folder)
