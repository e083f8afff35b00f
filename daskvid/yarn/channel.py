"""What the client and the containers agree on: names, and how the scheduler starts.

They meet in the application master's key-value store, which only holders of the cluster's
credentials can reach. Settings go that way because YARN logs a container's environment.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Scheduler, Security

SCHEDULER_SERVICE = "dask.scheduler"
WORKER_SERVICE = "dask.worker"

READY_KEY = "daskvid.ready"  # the master sets it, which shows that the environment works
HEARTBEAT_KEY = "daskvid.heartbeat"  # the client changes it for as long as it lives
SETTINGS_KEY = "daskvid.settings"  # JSON, for the scheduler and the workers
TROUBLE_KEY = "daskvid.trouble"  # why the latest worker to fail could not start
ADDRESS_KEY = "dask.scheduler"

HEARTBEAT_SECONDS = 1

# Every Dask process opens an HTTP port, even with no dashboard. This one is local and empty.
CLOSED_HTTP_ADDRESS = "127.0.0.1:0"


async def start_scheduler(
    security: Security, host: str, port: int, dashboard_address: str | None
) -> Scheduler:
    """Start a scheduler on the running loop. It serves HTTP only if given `dashboard_address`."""
    import dask
    from distributed import Scheduler

    with dask.config.set({} if dashboard_address else {"distributed.scheduler.http.routes": []}):
        scheduler = Scheduler(
            host=host,
            port=port,
            protocol="tls",
            security=security,
            dashboard=bool(dashboard_address),
            dashboard_address=dashboard_address or CLOSED_HTTP_ADDRESS,
        )
    return await scheduler
