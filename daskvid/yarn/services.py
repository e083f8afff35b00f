"""The programs that run in the containers: ``python -m daskvid.yarn.services NAME``."""

import asyncio
import json
import os
import sys
import time
from pathlib import Path

from daskvid.yarn import channel
from daskvid.yarn.compat import skein


def watch_client(app: skein.ApplicationClient, patience_seconds: float) -> None:
    """Keep the application alive, even with no workers, until its client falls silent."""
    app.kv[channel.READY_KEY] = b"yes"
    last_beat, heard_at = None, time.monotonic()
    while time.monotonic() - heard_at < patience_seconds:
        time.sleep(channel.HEARTBEAT_SECONDS)
        if (beat := app.kv.get(channel.HEARTBEAT_KEY)) != last_beat:
            last_beat, heard_at = beat, time.monotonic()
    app.shutdown("FAILED", f"The client was silent for {patience_seconds:g} s.")


async def run_scheduler(app: skein.ApplicationClient) -> None:
    """Run the scheduler, and end the application with it."""
    from daskvid.yarn.tls import dask_security  # not at the top: the master has no use for Dask

    settings = json.loads(app.kv.wait(channel.SETTINGS_KEY))
    scheduler = await channel.start_scheduler(
        dask_security(app.security),
        os.environ["NM_HOST"],
        settings["port"],
        settings["dashboard_address"],
    )
    app.kv[channel.ADDRESS_KEY] = scheduler.address.encode()
    await scheduler.finished()
    app.shutdown()


async def run_worker(app: skein.ApplicationClient) -> None:
    """Run a worker that fills the container.

    Signals keep their default action, so a container that is killed fails and is replaced. One
    whose worker was retired succeeds, and is not.
    """
    settings = json.loads(app.kv.wait(channel.SETTINGS_KEY))
    os.environ.update(settings["worker_env"])
    import dask  # only now, since it reads its configuration from the environment
    from distributed import Nanny

    from daskvid.yarn.tls import dask_security

    dask.config.set({"distributed.worker.http.routes": []})
    container = skein.properties.container_resources
    options = {
        "name": skein.properties.container_id,
        "host": os.environ["NM_HOST"],
        "nthreads": container.vcores,
        "memory_limit": container.memory * 2**20,
        "local_directory": str(Path.cwd()),
        "dashboard": False,
        "dashboard_address": channel.CLOSED_HTTP_ADDRESS,
    } | settings["worker_options"]
    address = app.kv.wait(channel.ADDRESS_KEY).decode()
    security = dask_security(app.security)
    try:
        nanny = await Nanny(address, protocol="tls", security=security, **options)
    except Exception as error:
        # Its replacements will fail the same way, and the client would wait for them in silence.
        while isinstance(error.__cause__, Exception):
            error = error.__cause__
        app.kv[channel.TROUBLE_KEY] = f"A worker did not start: {error!r}".encode()
        raise
    await nanny.finished()


if __name__ == "__main__":
    current = skein.ApplicationClient.from_current()
    match sys.argv[1:]:
        case ["master", patience]:
            watch_client(current, float(patience))
        case ["scheduler"]:
            asyncio.run(run_scheduler(current))
        case ["worker"]:
            asyncio.run(run_worker(current))
        case unknown:
            sys.exit(f"There is no service {unknown}.")
