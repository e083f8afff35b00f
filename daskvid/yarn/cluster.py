"""A Dask cluster in YARN containers."""

import asyncio
import json
import logging
import os
import weakref
from collections.abc import Collection
from contextlib import AsyncExitStack
from typing import Any, Self

from distributed import Adaptive
from distributed.comm import get_address_host
from distributed.core import Status, rpc
from distributed.deploy import Cluster
from distributed.utils import format_dashboard_link, get_ip, silence_logging_cmgr

from daskvid.yarn import channel
from daskvid.yarn.application import Application
from daskvid.yarn.options import Options, check_count, read_spec, resolve
from daskvid.yarn.specification import make_specification
from daskvid.yarn.tls import dask_security


class YarnCluster(Cluster):
    """Start a Dask cluster on YARN.

    The scheduler and workers accept only TLS connections with credentials made for this cluster,
    which ``Client(cluster)`` picks up. The YARN application ends with `close`, a ``with`` block,
    a failed or interrupted start, or this process.

    Options that dask-yarn has too take their defaults from the ``yarn`` section of Dask's
    configuration, except `name`, `host` and `dashboard_address`.

    Parameters
    ----------
    environment : str or path
        An archive made by `pack`, on this machine or at an ``hdfs://`` URL. Or an environment that
        every node has: ``venv:///path``, ``conda:///path`` or ``python:///path/bin/python``.
    n_workers : int, default 0
        How many workers to ask for. The cluster returns without waiting for them.
    worker_vcores, scheduler_vcores : int, default 1
        Cores per container. A worker has a thread for each.
    worker_memory, scheduler_memory : str, default "2 GiB"
        Memory per container.
    worker_gpus : int, default 0
        GPUs per worker, which it offers as the Dask resource ``GPU``.
    worker_restarts : int, default -1
        How many dead containers to replace before the application fails; -1 sets no limit.
    worker_env : dict, optional
        Environment variables for the workers. They are sent over TLS and stay out of YARN's logs.
    worker_options : dict, optional
        Arguments for `distributed.Nanny`, as plain data.
    deploy_mode : {"remote", "local"}, default "remote"
        Whether the scheduler runs in a container or in this process.
    host : str, optional
        Where a local scheduler listens. The default is the interface that leads to the nodes.
    port : int, optional
        The scheduler's port. The default is a free one.
    dashboard_address : str, optional
        Where to serve the dashboard, which has no authentication. The default is nowhere.
    name, queue, tags, user : optional
        The application's name, queue and tags, and the user to submit it on behalf of.
    principal, keytab : str, optional
        A Kerberos login. The default is the ticket cache.
    start_timeout : str or float, default "10 minutes"
        How long the upload, the queue and the scheduler's start may take together.
    orphan_timeout : str or float, default "5 minutes"
        How long the application outlives a client that was killed or cut off.

    Attributes
    ----------
    app_id : str
        YARN's name for the application.
    security : distributed.Security
        The credentials, for a client in another process.

    Raises
    ------
    YarnError
        If the start fails or times out. The message has YARN's diagnostics.

    Examples
    --------
    >>> with YarnCluster("env.tar.gz", n_workers=8) as cluster, Client(cluster):  # doctest: +SKIP
    ...     ds = daskvid.analyze("hdfs:///video/talk.mp4").compute()
    """

    scheduler_comm: rpc

    def __init__(self, environment: str | os.PathLike[str] | None = None, **options: Any) -> None:
        self._options = resolve({"environment": environment, **options})
        settings = _settings(self._options)
        spec = make_specification(self._options)
        self.security = dask_security(spec.master.security)
        self._application = Application(spec, self._options)
        self._local_scheduler = AsyncExitStack()
        self._scaling = asyncio.Lock()
        super().__init__()
        self._loop_runner.start()
        weakref.finalize(self, self._application.close)  # which also runs when Python exits
        try:
            self._application.start()
            self.app_id = self.name = self._application.id
            self._application.put(channel.SETTINGS_KEY, settings)
            if self._options.deploy_mode == "local":
                self._application.put(channel.ADDRESS_KEY, self.sync(self._start_local_scheduler))
            self.sync(self._connect, self._application.get(channel.ADDRESS_KEY))
        except BaseException:
            self.close()
            raise

    @classmethod
    def from_spec(cls, path: str | os.PathLike[str], **overrides: Any) -> Self:
        """Start the cluster that a launch spec describes.

        Parameters
        ----------
        path : str or path
            A YAML file of this class's options. The files it names are relative to its folder.
        **overrides
            Options that replace those in the file.
        """
        return cls(**read_spec(path) | overrides)

    @property
    def workers(self) -> frozenset[str]:
        """The names of the workers that are running or asked for."""
        return self._application.workers

    @property
    def dashboard_link(self) -> str:
        """The dashboard's URL, or an empty string if none was asked for."""
        if not (address := self._options.dashboard_address):
            return ""
        host = address.rpartition(":")[0]
        if host in ("", "0.0.0.0"):
            host = get_address_host(self.scheduler_address)
        return format_dashboard_link(host, self.scheduler_info["services"]["dashboard"])

    def scale(self, n: int) -> Any:
        """Ask for `n` workers, and stop adapting. Workers that leave hand over their results."""
        check_count("The number of workers", n, 0)
        if self._adaptive:
            self._adaptive.stop(reason="scaled by hand")
        return self.sync(self._scale, n)

    def adapt(self, **options: Any) -> Adaptive:  # type: ignore[override]
        """Follow the load, with the options of `distributed.Adaptive`, such as `maximum`."""
        return super().adapt(Adaptive=_Adaptive, **options)

    def close(self, timeout: float | None = None) -> Any:
        """End the YARN application, and wait until it has ended."""
        if self.asynchronous:
            return super().close(timeout)
        try:
            return super().close(timeout)
        finally:
            self._application.close()  # also if Ctrl-C or the timeout cut the above short
            self._loop_runner.stop()

    async def _start_local_scheduler(self) -> str:
        options = self._options
        host = options.host or get_ip(self._application.master_host)
        self._local_scheduler.enter_context(silence_logging_cmgr(logging.WARNING))
        scheduler = await channel.start_scheduler(
            self.security, host, options.port, options.dashboard_address
        )
        self._local_scheduler.push_async_callback(scheduler.close)
        return scheduler.address

    async def _connect(self, address: str) -> None:
        connection = self.security.get_connection_args("client")
        self.scheduler_comm = rpc(address, connection_args=connection)
        await self._start()

    async def _scale(self, n: int) -> None:
        if self.status != Status.running:
            raise RuntimeError("The cluster is closed, so it can't be scaled.")
        async with self._scaling:
            workers = await asyncio.to_thread(self._application.grow, n)
            surplus = len(workers) - n
            leaving = sorted(workers - self.observed)[:surplus]  # those not yet started go first
            if len(leaving) < surplus:
                leaving += await self.scheduler_comm.workers_to_close(
                    n=surplus - len(leaving), attribute="name"
                )
            await self._retire(leaving)

    async def _retire(self, workers: Collection[str]) -> None:
        if workers:
            await self.scheduler_comm.retire_workers(names=list(workers), close_workers=True)
            await asyncio.to_thread(self._application.release, workers)

    def _update_worker_status(self, op: str, msg: Any) -> None:
        # wait_for_workers may have dropped the worker first, and a KeyError would end the updates.
        if op != "remove" or msg in self.scheduler_info["workers"]:
            super()._update_worker_status(op, msg)

    async def _close(self) -> None:
        await super()._close()
        await self._local_scheduler.aclose()
        await asyncio.to_thread(self._application.close)


class _Adaptive(Adaptive):
    """Adaptive scaling that bypasses `YarnCluster.scale`, which would stop it."""

    cluster: YarnCluster

    # distributed's base class has these two methods' annotations swapped.
    async def scale_up(self, n: Any) -> None:
        await self.cluster._scale(n)

    async def scale_down(self, workers: Any) -> None:
        await self.cluster._retire(workers)


def _settings(options: Options) -> str:
    """Return what the scheduler and the workers need to know, as JSON."""
    worker_options = dict(options.worker_options)
    if options.worker_gpus:
        resources = worker_options.get("resources", {})
        worker_options["resources"] = {"GPU": options.worker_gpus} | resources
    settings = {
        "port": options.port,
        "dashboard_address": options.dashboard_address,
        "worker_env": options.worker_env,
        "worker_options": worker_options,
    }
    try:
        return json.dumps(settings)
    except TypeError as error:
        raise ValueError(f"worker_options must be plain data: {error}.") from None
