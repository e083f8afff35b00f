"""One YARN application, from its submission to its end."""

import itertools
import logging
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path

from daskvid.yarn import channel
from daskvid.yarn.compat import Driver, skein
from daskvid.yarn.options import Options

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_GRACE_SECONDS = 10  # for a submission to finish, or the application to end, before it is cut off
_ENDED = ("FINISHED", "FAILED", "KILLED")


class YarnError(RuntimeError):
    """A YARN cluster did not start. The message has YARN's diagnostics."""


class Application:
    """A skein application and the Java driver that submits it. Every method blocks.

    Attributes
    ----------
    id : str
        YARN's name for it, or empty before YARN has accepted it.
    workers : frozenset of str
        The worker containers that are running or asked for, as the master last listed them.
    """

    def __init__(self, spec: skein.ApplicationSpec, options: Options) -> None:
        self.id = ""
        self.workers: frozenset[str] = frozenset()
        self._spec = spec
        self._options = options
        self._deadline = time.monotonic() + options.start_timeout
        self._cleanup = ExitStack()
        self._closing = threading.Event()
        self._workers_lock = threading.Lock()
        self._master: skein.ApplicationClient = None

    def start(self) -> None:
        """Submit the application, and wait until its environment has run on a node."""
        self._start_driver()
        self._submit()
        self._wait_for(lambda: self._driver.application_report(self.id).state == "RUNNING")
        self._master = self._wait_for(lambda: self._driver.connect(self.id, wait=False))
        threading.Thread(target=self._keep_in_touch, name="yarn-heartbeat", daemon=True).start()
        self.get(channel.READY_KEY)
        self._list_workers()

    @property
    def master_host(self) -> str:
        """The node that the application master runs on."""
        return self._master.address.rpartition(":")[0]

    def get(self, key: str) -> str:
        """Wait, within the time allowed for the start, for a container to publish `key`."""
        return self._wait_for(lambda: self._master.kv.get(key)).decode()

    def put(self, key: str, value: str) -> None:
        """Publish `value` to the containers."""
        self._master.kv[key] = value.encode()

    def grow(self, count: int) -> frozenset[str]:
        """Ask for worker containers until there are at least `count`, and return them all."""
        if count > len(self._list_workers()):
            self._master.scale(channel.WORKER_SERVICE, count)
        return self._list_workers()

    def release(self, workers: Iterable[str]) -> None:
        """Give worker containers back to YARN. They are not replaced."""
        for worker in workers:
            self._master.kill_container(worker)
        self._list_workers()

    def close(self) -> None:
        """End the application, however far it got, and then the driver."""
        self._closing.set()
        self._cleanup.close()

    def _start_driver(self) -> None:
        if not shutil.which("yarn"):
            raise YarnError("Hadoop's `yarn` command is not on the PATH: start from an edge node.")
        log = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()), "driver.log")
        try:
            self._driver = Driver(
                security=self._spec.master.security,
                principal=self._options.principal,
                keytab=self._options.keytab,
                log=log,
            )
        except skein.DriverError as error:
            raise YarnError(f"The Hadoop client did not start:\n{log.read_text()}") from error
        self._cleanup.callback(self._driver.close)

    def _submit(self) -> None:
        # In a thread, so that the application's id arrives even if Ctrl-C ends the wait for it.
        pool = ThreadPoolExecutor(1)
        submission = pool.submit(self._driver.submit, self._spec)
        self._cleanup.callback(self._end, submission)
        pool.shutdown(wait=False)
        if not wait([submission], self._deadline - time.monotonic()).done:
            raise YarnError(
                f"The application was not submitted within {self._options.start_timeout:g} s: "
                "Hadoop does not answer, or the environment is still uploading."
            )
        try:
            self.id = submission.result()
        except skein.DriverError as error:
            raise YarnError(f"YARN refused the application: {error}") from error

    def _wait_for[T](self, attempt: Callable[[], T | None]) -> T:
        while True:
            # A master that can't be reached has failed or is about to, and YARN will say why.
            with suppress(skein.SkeinError):
                if result := attempt():
                    return result
            report = self._driver.application_report(self.id)
            if report.state in _ENDED:
                raise YarnError(_explain(report, "ended before the cluster started"))
            if time.monotonic() > self._deadline:
                allowed = f"{self._options.start_timeout:g} s"
                raise YarnError(_explain(report, f"did not start within {allowed}"))
            time.sleep(_POLL_SECONDS)

    def _list_workers(self) -> frozenset[str]:
        with self._workers_lock:  # or an older listing could overwrite a newer one
            containers = self._master.get_containers(services=[channel.WORKER_SERVICE])
            self.workers = frozenset(container.id for container in containers)
            return self.workers

    def _keep_in_touch(self) -> None:
        """Tell the master that the client lives, and hear what became of the containers."""
        reported = {None}
        for beat in itertools.count():
            if self._closing.wait(channel.HEARTBEAT_SECONDS):
                return
            try:
                self.put(channel.HEARTBEAT_KEY, str(beat))
                self._list_workers()
                if (trouble := self._master.kv.get(channel.TROUBLE_KEY)) not in reported:
                    reported.add(trouble)
                    logger.warning("%s: %s", self.id, trouble.decode())
            except skein.SkeinError:
                if self._closing.is_set() or self._notice_end():
                    return

    def _notice_end(self) -> bool:
        """Ask YARN whether a master that does not answer has ended, and warn if it failed."""
        try:
            report = self._driver.application_report(self.id)
        except skein.SkeinError:
            return False  # YARN is out of reach too, perhaps only for a while
        if report.state not in _ENDED:
            return False
        self.workers = frozenset()
        if report.final_status != "SUCCEEDED":
            logger.warning("%s", _explain(report, "has ended"))
        return True

    def _end(self, submission: Future[str]) -> None:
        if not wait([submission], _GRACE_SECONDS).done or submission.exception():
            return  # YARN has nothing yet, and the upload stops with the driver
        app_id = submission.result()
        grace_ends = time.monotonic()
        if self._master:
            with suppress(skein.SkeinError):  # a master that is gone can't be asked
                self._master.shutdown()
                grace_ends += _GRACE_SECONDS
        while self._driver.application_report(app_id).state not in _ENDED:
            if time.monotonic() >= grace_ends:
                self._driver.kill_application(app_id)
            time.sleep(_POLL_SECONDS)


def _explain(report: skein.model.ApplicationReport, what: str) -> str:
    return (
        f"{report.id} {what} (state {report.state}).\n"
        f"YARN's diagnostics: {report.diagnostics.strip() or 'none'}\n"
        f"For the containers' output, run: yarn logs -applicationId {report.id}"
    )
