"""The YARN application that a set of options asks for."""

import shlex
from pathlib import Path, PurePosixPath

from daskvid.yarn import channel
from daskvid.yarn.compat import import_dask_yarn, new_credentials, skein
from daskvid.yarn.options import Options
from daskvid.yarn.packing import check_archive_name

_MASTER_MEMORY = "768 MiB"  # skein's JVM, and the Python that watches the client


def make_specification(options: Options) -> skein.ApplicationSpec:
    """Return dask-yarn's specification, running our services with credentials of its own."""
    python, files = _find_python(options.environment)

    def script(*arguments: str) -> str:
        return shlex.join(["exec", python, "-m", "daskvid.yarn.services", *arguments])

    # The workers' environment and options stay out of it: they travel with the settings.
    spec = import_dask_yarn()._make_specification(
        **vars(options) | {"worker_env": {}, "worker_options": {}}
    )
    programs = {channel.SCHEDULER_SERVICE: "scheduler", channel.WORKER_SERVICE: "worker"}
    for name, service in spec.services.items():
        service.script, service.files, service.env = script(programs[name]), files, {}
    spec.master = skein.Master(
        resources=skein.Resources(memory=_MASTER_MEMORY, vcores=1),
        script=script("master", str(options.orphan_timeout)),
        files=files,
        security=new_credentials(),
    )
    spec.acls = skein.ACLs(enable=True)  # only the owner sees the application's pages and logs
    return spec


def _find_python(environment: str) -> tuple[str, dict[str, skein.File]]:
    """Return the interpreter's path in a container, and the files that put it there."""
    scheme, is_url, path = environment.partition("://")
    if is_url and scheme in ("python", "venv", "conda"):
        if not PurePosixPath(path).is_absolute():
            raise ValueError(f"{environment!r} needs an absolute path, as in {scheme}:///opt/env.")
        return (path if scheme == "python" else f"{path}/bin/python"), {}
    check_archive_name(environment)
    if not is_url:
        archive = Path(environment).expanduser().absolute()
        if not archive.is_file():
            raise FileNotFoundError(
                f"There is no environment at {archive}: make one with `daskvid yarn pack`."
            )
        environment = str(archive)
    return "environment/bin/python", {"environment": skein.File(environment, type="archive")}
