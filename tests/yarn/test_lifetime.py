"""However a cluster ends or fails to start, it says why and leaves nothing behind."""

import json
import os
import signal
import subprocess
import sys

import fsspec
import psutil
import pytest
from distributed import Client

import daskvid.yarn

pytestmark = pytest.mark.yarn

SCRIPT = """
import json, signal, sys
from daskvid.yarn import YarnCluster
signal.signal(signal.SIGINT, signal.default_int_handler)
cluster = YarnCluster(**json.loads(sys.argv[1]))
print("started", flush=True)
sys.stdin.read()
"""


@pytest.fixture
def ended(hadoop, small):
    """Return the final status of the test's application, and check that it left nothing."""
    children = set(psutil.Process().children())

    def check():
        application = hadoop.application(small["name"])
        assert application["state"] in ("FINISHED", "FAILED", "KILLED")
        assert set(psutil.Process().children()) <= children
        fs, _ = fsspec.url_to_fs(hadoop.hdfs)
        assert not fs.glob(f"/user/*/.skein/{application['id']}")
        return application["finalStatus"]

    return check


@pytest.fixture
def start_script(small):
    scripts = []

    def start(**options):
        command = [sys.executable, "-c", SCRIPT, json.dumps(small | options)]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        scripts.append(subprocess.Popen(command, text=True, **pipes))
        return scripts[-1]

    yield start
    for script in scripts:
        with script:
            script.kill()


def test_an_error_in_the_block_ends_the_application(small, ended, caplog, eventually):
    broken = small | {"n_workers": 1, "worker_options": {"nthreds": 2}}
    with pytest.raises(ZeroDivisionError), daskvid.yarn.YarnCluster(**broken) as cluster:
        eventually(lambda: "A worker did not start" in caplog.text)
        raise ZeroDivisionError
    assert "nthreds" in caplog.text
    assert ended() == "SUCCEEDED"
    cluster.close()


def test_a_dead_scheduler_ends_the_application_with_a_warning(small, ended, caplog, eventually):
    with daskvid.yarn.YarnCluster(**small) as cluster:
        with Client(cluster) as client:
            scheduler = client.run_on_scheduler(os.getpid)
        os.kill(scheduler, signal.SIGKILL)
        eventually(lambda: f"{cluster.app_id} has ended" in caplog.text)
    assert "dask.scheduler" in caplog.text
    assert ended() == "FAILED"


def test_a_script_that_never_closes_ends_the_application(start_script, ended):
    script = start_script(deploy_mode="local")
    output, errors = script.communicate(timeout=120)
    assert (script.returncode, output) == (0, "started\n")
    assert "Traceback" not in errors
    assert ended() == "SUCCEEDED"


def test_ctrl_c_in_the_queue_ends_the_application(start_script, ended, hadoop, small, eventually):
    script = start_script(queue="stalled")
    eventually(lambda: hadoop.application(small["name"]))
    script.send_signal(signal.SIGINT)
    _, errors = script.communicate(timeout=60)
    assert errors.endswith("KeyboardInterrupt\n")
    assert ended() == "KILLED"


def test_a_killed_client_ends_the_application(start_script, hadoop, small, eventually):
    script = start_script(deploy_mode="local", orphan_timeout="4s")
    assert script.stdout.readline() == "started\n"
    script.kill()
    eventually(lambda: hadoop.application(small["name"])["finalStatus"] == "FAILED")
    assert "The client was silent" in hadoop.application(small["name"])["diagnostics"]


def test_a_start_that_times_out_has_the_diagnostics(small, ended):
    with pytest.raises(daskvid.yarn.YarnError, match="did not start within 15 s") as caught:
        daskvid.yarn.YarnCluster(**small | {"queue": "stalled", "start_timeout": 15})
    assert "state ACCEPTED" in str(caught.value)
    assert "Queue's Absolute capacity = 0.0" in str(caught.value)
    assert ended() == "KILLED"


def test_a_broken_environment_has_the_diagnostics(small, ended, tmp_path):
    marker = tmp_path / "ran"
    environment = f"python:///no/python; touch {marker}; $(touch {marker})"
    with pytest.raises(daskvid.yarn.YarnError, match="exit code 127") as caught:
        daskvid.yarn.YarnCluster(**small | {"environment": environment, "deploy_mode": "local"})
    assert "yarn logs -applicationId application_" in str(caught.value)
    assert not marker.exists()
    assert ended() == "FAILED"


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"queue": "nowhere"}, "unknown queue"), ({"scheduler_memory": "1 TB"}, "maximum allowed")],
)
def test_what_yarn_refuses_is_explained(small, options, cause):
    with pytest.raises(daskvid.yarn.YarnError, match=cause):
        daskvid.yarn.YarnCluster(**small | options)
