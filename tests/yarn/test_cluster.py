"""A running cluster: its environment, its defences, and its changes of size."""

import os
import signal
import socket
import subprocess
import sys
import time
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from distributed import Client, Event, Security, wait

import daskvid.yarn

pytestmark = pytest.mark.yarn


def http_status(port, path):
    try:
        return build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}").status
    except HTTPError as error:
        return error.code


def test_workers_run_the_packed_environment(yarn_client):
    def origins():
        import daskvid

        return sys.prefix, daskvid.__file__

    for prefix, package in yarn_client.run(origins).values():
        assert prefix.endswith("/environment")
        assert package.startswith(prefix)


def test_workers_fill_their_containers(yarn_client):
    workers = yarn_client.scheduler_info()["workers"].values()
    assert {worker["host"] for worker in workers} == {"127.0.0.2", "127.0.0.3"}
    assert {worker["memory_limit"] for worker in workers} == {1908 * 2**20}
    assert [worker["resources"] for worker in workers] == [{"GPU": 1}] * 2
    assert yarn_client.submit(abs, -1, resources={"GPU": 1}).result() == 1


def test_a_task_can_be_placed_by_the_address_of_a_node(yarn_client):
    node = yarn_client.submit(lambda: os.environ["NM_HOST"], workers=["127.0.0.3"], pure=False)
    assert node.result(timeout=30) == "node3"


def test_secrets_reach_the_workers_and_no_log(yarn_cluster, yarn_client):
    secrets = yarn_client.run(lambda: os.environ["DASKVID_TEST_SECRET"])
    assert set(secrets.values()) == {"it's $(secret) 7f3a"}

    command = ["yarn", "logs", "-applicationId", yarn_cluster.app_id]
    logs = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Start Nanny at" in logs
    assert "launch_container.sh" in logs
    assert "(secret)" not in logs
    assert yarn_cluster.security.tls_client_key.splitlines()[1] not in logs


@pytest.mark.parametrize("credentials", ["none", "others"])
def test_a_client_without_the_credentials_is_refused(yarn_cluster, credentials):
    address, security = yarn_cluster.scheduler_address, None
    if credentials == "none":
        address = address.replace("tls://", "tcp://")
    else:  # it trusts the scheduler, so only the scheduler can be the one to refuse
        security = Security.temporary()
        security.tls_ca_file = yarn_cluster.security.tls_ca_file
    with pytest.raises(OSError, match=r"Timed out|closed|TLS|SSL"):
        Client(address, security=security, timeout=2)
    with Client(yarn_cluster.scheduler_address, security=yarn_cluster.security) as client:
        assert client.submit(abs, -2).result() == 2


def test_no_dashboard_is_served_by_default(yarn_cluster, yarn_client):
    def worker_http(dask_worker):
        return dask_worker.http_server.address, dask_worker.http_server.port

    def scheduler_http(dask_scheduler):
        return dask_scheduler.http_server.address, dask_scheduler.http_server.port

    assert yarn_cluster.dashboard_link == ""
    servers = [yarn_client.run_on_scheduler(scheduler_http), *yarn_client.run(worker_http).values()]
    for host, port in servers:
        assert host == "127.0.0.1"
        assert http_status(port, "/health") == 404


def test_a_container_killed_mid_job_is_replaced(yarn_cluster, yarn_client, eventually):
    def square_when_told(n):
        Event("go").wait()
        return n * n

    before = yarn_cluster.workers
    futures = yarn_client.map(square_when_told, range(8))
    eventually(lambda: all(yarn_client.processing().values()))
    group, _ = yarn_client.run(os.getpgrp).values()
    os.killpg(group, signal.SIGKILL)
    Event("go").set()

    assert yarn_client.gather(futures) == [n * n for n in range(8)]
    eventually(lambda: yarn_cluster.observed == yarn_cluster.workers != before)
    assert len(yarn_cluster.workers) == 2
    assert len(yarn_cluster.workers & before) == 1


def test_a_local_scheduler_scales_and_adapts(small, hadoop, eventually, tmp_path):
    spec = tmp_path / "spec.yaml"
    spec.write_text("deploy_mode: local\ndashboard_address: 127.0.0.1:0\nn_workers: 1\n")

    with daskvid.yarn.YarnCluster.from_spec(spec, **small) as cluster, Client(cluster) as client:
        assert client.run_on_scheduler(os.getpid) == os.getpid()
        assert cluster.scheduler_address.startswith("tls://127.0.0.")
        port = cluster.scheduler_info["services"]["dashboard"]
        assert cluster.dashboard_link == f"http://127.0.0.1:{port}/status"
        assert http_status(port, "/health") == 200

        cluster.scale(2)
        cluster.wait_for_workers(2, timeout=90)
        held = [client.scatter(name, workers=[name]) for name in sorted(cluster.workers)]
        names = client.gather(held)
        cluster.scale(1)
        assert len(cluster.workers) == 1
        assert client.gather(held) == names  # scattered data can't be recomputed, so it was moved
        del held

        cluster.scale(0)
        eventually(lambda: hadoop.application(cluster.app_id)["runningContainers"] == 1)
        assert not cluster.workers

        adaptive = cluster.adapt(maximum=2, interval="200ms")
        futures = client.map(lambda n: time.sleep(0.2) or n, range(10))
        wait(futures, timeout=90)
        assert 1 <= len(cluster.workers) <= 2
        del futures
        eventually(lambda: not cluster.workers)
        cluster.scale(0)
        assert adaptive.state == "stopped"

    assert hadoop.application(cluster.app_id)["finalStatus"] == "SUCCEEDED"
    with pytest.raises(RuntimeError, match="closed"):
        cluster.scale(1)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_the_kerberos_login_reaches_the_hadoop_client(small, tmp_path):
    # This Hadoop has no Kerberos, so it ignores the login.
    keytab = tmp_path / "me.keytab"
    keytab.touch()
    login = ["--keytab", str(keytab), "--principal", "me@EXAMPLE.ORG"]
    with daskvid.yarn.YarnCluster(
        **small, deploy_mode="local", principal="me@EXAMPLE.ORG", keytab=keytab
    ):
        assert login in [child.cmdline()[-4:] for child in psutil.Process().children()]
