"""The options of a YARN cluster: read, checked and put in plain units."""

import difflib
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

import dask
import yaml
from dask.utils import parse_bytes, parse_timedelta

from daskvid.yarn.channel import HEARTBEAT_SECONDS
from daskvid.yarn.compat import import_dask_yarn

# The options that take their defaults from dask-yarn's section of the Dask configuration.
_CONFIGURED = {
    "environment": "yarn.environment",
    "n_workers": "yarn.worker.count",
    "worker_vcores": "yarn.worker.vcores",
    "worker_memory": "yarn.worker.memory",
    "worker_gpus": "yarn.worker.gpus",
    "worker_restarts": "yarn.worker.restarts",
    "worker_env": "yarn.worker.env",
    "worker_options": "yarn.worker.worker_options",
    "scheduler_vcores": "yarn.scheduler.vcores",
    "scheduler_memory": "yarn.scheduler.memory",
    "deploy_mode": "yarn.deploy-mode",
    "queue": "yarn.queue",
    "tags": "yarn.tags",
    "user": "yarn.user",
    "port": "yarn.port",
}
_LEAST = {
    "n_workers": 0,
    "worker_vcores": 1,
    "worker_gpus": 0,
    "worker_restarts": -1,
    "scheduler_vcores": 1,
    "port": 0,
}
_TEXT = ("environment", "name", "queue", "user", "host", "dashboard_address", "principal", "keytab")
_LEAST_MEMORY = "128 MiB"


@dataclass(kw_only=True)
class Options:
    """The arguments of `YarnCluster`, with memory in bytes and times in seconds."""

    environment: str
    n_workers: int
    worker_vcores: int
    worker_memory: int
    worker_gpus: int
    worker_restarts: int
    worker_env: dict[str, str] = field(repr=False)
    worker_options: dict[str, Any] = field(repr=False)
    scheduler_vcores: int
    scheduler_memory: int
    deploy_mode: Literal["remote", "local"]
    queue: str
    tags: list[str]
    user: str
    port: int
    name: str = "daskvid"
    host: str | None = None
    dashboard_address: str | None = None
    principal: str | None = None
    keytab: str | None = None
    start_timeout: float = 600
    orphan_timeout: float = 300

    def __post_init__(self) -> None:
        if not self.environment:
            raise ValueError("The nodes need an environment: make one with `daskvid yarn pack`.")
        for name in _TEXT:
            if isinstance(value := getattr(self, name), os.PathLike):
                setattr(self, name, os.fspath(value))
            elif not isinstance(value, str | None):
                raise ValueError(f"{name} must be text, not {value!r}.")
        for name, least in _LEAST.items():
            if isinstance(value := getattr(self, name), str) and value.strip().isdecimal():
                setattr(self, name, int(value))
            check_count(name, getattr(self, name), least)
        for name in ("worker_memory", "scheduler_memory"):
            setattr(self, name, _bytes(name, getattr(self, name)))
        for name in ("start_timeout", "orphan_timeout"):
            setattr(self, name, _seconds(name, getattr(self, name)))
        if self.orphan_timeout < (least := 3 * HEARTBEAT_SECONDS):
            raise ValueError(
                f"orphan_timeout must be at least {least} s, or a live client trips it."
            )
        for name in ("worker_env", "worker_options"):
            if not isinstance(getattr(self, name), Mapping):
                raise ValueError(f"{name} must be a mapping of names to values.")
        self.worker_env = {name: str(value) for name, value in self.worker_env.items()}
        self.tags = [self.tags] if isinstance(self.tags, str) else list(self.tags)
        if self.deploy_mode not in ("remote", "local"):
            raise ValueError(f"deploy_mode must be 'remote' or 'local', not {self.deploy_mode!r}.")
        if self.host and self.deploy_mode == "remote":
            raise ValueError(
                "host needs deploy_mode='local', since YARN places a remote scheduler."
            )
        if (self.principal is None) != (self.keytab is None):
            raise ValueError("A Kerberos login needs both principal and keytab.")
        if self.keytab and not Path(self.keytab).is_file():
            raise FileNotFoundError(f"There is no keytab at {self.keytab}.")


def resolve(given: Mapping[str, Any]) -> Options:
    """Check the `given` options, and fill in those that are absent or None."""
    known = [option.name for option in fields(Options)]
    for name in given:
        if name not in known:
            (closest,) = difflib.get_close_matches(name, known, n=1, cutoff=0)
            raise ValueError(f"A YARN cluster has no option {name!r}: the closest is {closest!r}.")
    import_dask_yarn()  # which adds its defaults to the configuration
    defaults = {name: dask.config.get(key) for name, key in _CONFIGURED.items()}
    return Options(**defaults | {name: value for name, value in given.items() if value is not None})


def read_spec(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a launch spec. The files that it names are relative to its own folder."""
    path = Path(path).absolute()
    try:
        spec = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise ValueError(f"The launch spec {path} is not valid YAML{where}.") from None
    if not isinstance(spec, dict):
        raise ValueError(f"The launch spec {path} must map option names to values.")
    for name in ("environment", "keytab"):
        if isinstance(file := spec.get(name), str) and "://" not in file:
            spec[name] = str(path.parent / Path(file).expanduser())
    return {str(name): value for name, value in spec.items()}


def check_count(name: str, value: object, least: int) -> None:
    """Refuse a `value` that is not a whole number of at least `least`."""
    if type(value) is not int or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def _bytes(name: str, size: object) -> int:
    # parse_bytes alone would take "GB" for one gigabyte, and "1 5 GB" for fifteen.
    if not re.fullmatch(r"\s*\d+(\.\d+)?\s*([kmgt]i?b?|b)?\s*", str(size), re.IGNORECASE):
        raise ValueError(f"{name} must be a size such as '4 GiB', not {size!r}.")
    count = parse_bytes(str(size).strip())
    if count < parse_bytes(_LEAST_MEMORY):
        raise ValueError(
            f"{name}={size!r} is {count:,} bytes: give {_LEAST_MEMORY} or more, with a unit."
        )
    return count


def _seconds(name: str, duration: Any) -> float:
    try:
        seconds = float(parse_timedelta(duration))
    except IndexError, KeyError, TypeError, ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise ValueError(f"{name} must be a positive time such as '5 minutes', not {duration!r}.")
    return seconds
