import os

import pytest
from hypothesis import settings

from tests.clips import write_clip

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["SVT_LOG"] = "1"


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keep sidecars out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DASKVID_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """100 frames of open-GOP H.264 at 25 frames a second, with AAC sound."""
    options = {"bf": "3", "x264-params": "open-gop=1:b-adapt=0:scenecut=0"}
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    return write_clip(path, frames=100, options=options, audio="aac")


@pytest.fixture(scope="session")
def cluster():
    """Two real worker processes on loopback."""
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "resources": {"GPU": 1}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    from distributed import Client

    with Client(cluster) as client:
        yield client
