"""Fixtures on the local Hadoop. Nothing here needs the yarn extra until a test asks for it."""

import json
import os
import sys
import time
import uuid
from importlib import metadata
from urllib.request import ProxyHandler, build_opener

import fsspec
import pytest
from distributed import Client
from packaging.requirements import Requirement

import daskvid.yarn


def pytest_configure(config):
    # skein compares gRPC's version this way whenever it connects.
    config.addinivalue_line("filterwarnings", "ignore:distutils Version classes")


def unused_files():
    """Patterns for all that daskvid does not need on a node.

    A Hadoop from Maven has no native library, so it runs chmod once for each file that it unpacks.
    """
    needed = set()
    wanted = [Requirement(name) for name in ("daskvid", "hdfs-native", "setuptools", "skein")]
    while wanted:
        requirement = wanted.pop()
        package = metadata.distribution(requirement.name)
        extras = {
            extra for extra in ("", *requirement.extras) if (package.name, extra) not in needed
        }
        needed |= {(package.name, extra) for extra in extras}
        for dependency in map(Requirement, package.requires or ()):
            marker = dependency.marker
            if any(not marker or marker.evaluate({"extra": extra}) for extra in extras):
                wanted.append(dependency)
    folders = [
        f"*/site-packages/{folder}/*"
        for folder, owners in metadata.packages_distributions().items()
        if not any((owner, "") in needed for owner in owners)
    ]
    return [*folders, "*/__pycache__/*", "*/tests/*", "*/include/*", "bin/uv", "bin/ruff"]


class Hadoop:
    """The local Hadoop, seen through its REST interfaces."""

    hdfs = "hdfs://localhost:8020"

    def _get(self, url):
        with build_opener(ProxyHandler({})).open(url) as response:
            return json.load(response)

    def webhdfs(self, path, operation):
        return self._get(f"http://localhost:9870/webhdfs/v1{path}?op={operation}")

    def application(self, name):
        """Return YARN's report on the application with this name or id, or None."""
        listing = self._get("http://localhost:8088/ws/v1/cluster/apps")["apps"] or {"app": []}
        return next((app for app in listing["app"] if name in (app["name"], app["id"])), None)


@pytest.fixture(scope="session")
def hadoop():
    if "DASKVID_LOCAL_HADOOP" not in os.environ:
        pytest.fail("This test needs the local Hadoop: run cluster/local-hadoop/test.")
    return Hadoop()


@pytest.fixture
def hdfs_url(hadoop):
    """The URL of an empty folder in HDFS, where blocks are 1 MiB and have one copy."""
    url = f"{hadoop.hdfs}/tests/{uuid.uuid4().hex}"
    fs, path = fsspec.url_to_fs(url)
    fs.makedirs(path)
    yield url
    fs.rm(path, recursive=True)


@pytest.fixture(scope="session")
def session_cluster(hadoop, tmp_path_factory):
    archive = tmp_path_factory.mktemp("packed") / "my environment.tar"
    daskvid.yarn.pack(archive, exclude=unused_files())
    with daskvid.yarn.YarnCluster(
        archive,
        n_workers=2,
        worker_gpus=1,  # a node has one, so each node gets a worker
        worker_memory="2 gb",
        worker_env={"DASKVID_TEST_SECRET": "it's $(secret) 7f3a"},
        scheduler_memory="1 gb",
    ) as cluster:
        archive.unlink()
        yield cluster


@pytest.fixture
def yarn_cluster(session_cluster):
    """A shared cluster from a packed environment: a remote scheduler, and a worker on each node."""
    session_cluster.scale(2)
    session_cluster.wait_for_workers(2, timeout=120)
    return session_cluster


@pytest.fixture
def yarn_client(yarn_cluster):
    with Client(yarn_cluster) as client:
        yield client


@pytest.fixture
def small(hadoop):
    """Options for a cluster of one's own, which starts quickly and has a unique name."""
    return {
        "environment": f"venv://{sys.prefix}",
        "name": uuid.uuid4().hex,
        "worker_memory": "512 MiB",
        "scheduler_memory": "512 MiB",
        "start_timeout": 120,
    }


@pytest.fixture
def eventually():
    def wait(condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, f"still false after {seconds} s"
            time.sleep(0.1)
        return result

    return wait
