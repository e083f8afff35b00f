"""Packing an environment, and the command for it."""

import importlib.metadata
import subprocess
import sys
import tarfile

import pytest
from click.testing import CliRunner

from daskvid.cli.yarn import yarn


@pytest.fixture
def packable():
    pytest.importorskip("venv_pack")
    if sys.prefix == sys.base_prefix:
        pytest.skip("not in a virtual environment")


def test_the_archive_runs_elsewhere_and_holds_daskvid(packable, tmp_path):
    packages = importlib.metadata.packages_distributions().keys() - {"daskvid", "click"}
    exclude = [f"--exclude=*/site-packages/{name}[/.]*" for name in packages if name.isidentifier()]
    archive = tmp_path / "env.tar"
    archive.write_text("old")
    result = CliRunner().invoke(yarn, ["pack", str(archive), "--overwrite", *exclude])
    assert result.output.startswith(f"Wrote {archive} (")

    node = tmp_path / "node"
    with tarfile.open(archive) as tar:
        tar.extractall(node, filter="tar")
    script = "import daskvid.cli.console as m, sys; print(m.__file__, *sys.path, sep='\\n')"
    paths = subprocess.check_output([node / "bin/python", "-I", "-c", script], text=True)
    module, *search_path = paths.splitlines()
    assert module.startswith(str(node))
    assert all(path.startswith((str(node), sys.base_prefix)) for path in search_path)
    assert not list(node.glob("lib/*/site-packages/numpy/*"))


@pytest.mark.parametrize(
    ("name", "cause"),
    [("old.tar.gz", "already exists"), ("env.zip", "ends in .tar.gz"), ("no/env.tar", "no folder")],
)
def test_a_bad_output_is_refused(tmp_path, name, cause):
    (tmp_path / "old.tar.gz").write_text("old")
    result = CliRunner().invoke(yarn, ["pack", str(tmp_path / name)])
    assert result.exit_code == 1
    assert cause in result.output
    assert (tmp_path / "old.tar.gz").read_text() == "old"
