"""Options and launch specs are understood or refused before anything starts."""

from pathlib import Path

import dask
import pytest

pytest.importorskip("daskvid.yarn.compat", exc_type=ImportError)

from daskvid.yarn import YarnCluster, YarnError
from daskvid.yarn.options import read_spec, resolve
from daskvid.yarn.specification import make_specification

SHARED = {"environment": "venv:///opt/env"}


@pytest.fixture(autouse=True)
def no_hadoop(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.mark.parametrize(
    ("size", "mebibytes"),
    [("4 gb", 3815), ("4GB", 3815), ("4G", 3815), ("4 GiB", 4096), ("4Gi", 4096), ("1.5gib", 1536)],
)
def test_sizes_are_read_as_people_type_them(size, mebibytes):
    spec = make_specification(resolve(SHARED | {"worker_memory": size}))
    assert spec.services["dask.worker"].resources.memory == mebibytes


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"worker_memory": 4096}, "4,096 bytes"),
        ({"worker_memory": "lots"}, "worker_memory must be a size"),
        ({"scheduler_memory": "GB"}, "scheduler_memory must be a size"),
        ({"worker_memory": "-1 GB"}, "must be a size"),
        ({"n_workers": -1}, "n_workers must be a whole number, 0 or more"),
        ({"worker_vcores": 1.5}, "worker_vcores must be a whole number"),
        ({"worker_memroy": "1 GB"}, "the closest is 'worker_memory'"),
        ({"deploy_mode": "cluster"}, "'remote' or 'local'"),
        ({"host": "127.0.0.1"}, "needs deploy_mode='local'"),
        ({"queue": 7}, "queue must be text"),
        ({"start_timeout": "soon"}, "start_timeout must be a positive time"),
        ({"orphan_timeout": "1s"}, "orphan_timeout must be at least"),
        ({"worker_env": ["A=1"]}, "worker_env must be a mapping"),
        ({"worker_options": {"plugins": object()}}, "plain data"),
        ({"principal": "me"}, "both principal and keytab"),
        ({"principal": "me", "keytab": "absent.keytab"}, "no keytab at"),
        ({"environment": None}, "need an environment"),
        ({"environment": "absent.tar.gz"}, "no environment at"),
        ({"environment": "env.zip"}, "ends in .tar.gz"),
        ({"environment": "conda://base"}, "needs an absolute path"),
    ],
)
def test_bad_options_are_refused_with_the_cause(options, cause):
    with pytest.raises((ValueError, FileNotFoundError), match=cause):
        YarnCluster(**SHARED | options)


def test_a_machine_without_hadoop_is_told_so():
    with pytest.raises(YarnError, match="`yarn` command is not on the PATH"):
        YarnCluster(**SHARED)


def test_defaults_come_from_the_dask_configuration():
    with dask.config.set({"yarn.queue": "video", "yarn.worker.vcores": 3}):
        spec = make_specification(resolve(SHARED | {"worker_gpus": 2}))
    resources = spec.services["dask.worker"].resources
    assert (spec.queue, resources.vcores, resources.gpus) == ("video", 3, 2)


def test_each_cluster_has_its_own_credentials():
    first, second = (make_specification(resolve(SHARED)).master.security for _ in range(2))
    assert first.key_bytes != second.key_bytes


def test_files_in_a_spec_are_relative_to_it(tmp_path):
    (tmp_path / "spec.yaml").write_text("environment: env.tar.gz\n")
    assert read_spec(tmp_path / "spec.yaml") == {"environment": str(tmp_path / "env.tar.gz")}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must map option names"),
        ("a: 1\nworker_env: {KEY: 'hunter2}", "not valid YAML at line 2"),
    ],
)
def test_a_bad_spec_is_refused_without_quoting_it(tmp_path, text, cause):
    (tmp_path / "spec.yaml").write_text(text)
    with pytest.raises(ValueError, match=cause) as caught:
        YarnCluster.from_spec(tmp_path / "spec.yaml")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("name", ["cpu", "gpu", "kerberos"])
def test_the_example_specs_are_valid(name, tmp_path):
    spec = read_spec(Path(__file__).parents[2] / "cluster" / "specs" / f"{name}.yaml") | SHARED
    if "keytab" in spec:
        spec["keytab"] = tmp_path / "keytab"
        spec["keytab"].touch()
    assert make_specification(resolve(spec)).services["dask.worker"].instances > 0
