"""How the command starts, fails and stops."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import dask
import pytest

from daskvid.cli import main
from daskvid.cli.options import parse_frames, parse_region

COMMAND = (sys.executable, "-m", "daskvid")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


@pytest.mark.parametrize("command", [[], ["analyze"]])
def test_help_imports_nothing_heavy(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "daskvid", *command, "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}
    heavy = {"PIL", "av", "cv2", "dask", "distributed", "fsspec", "jinja2", "numba", "numpy"}
    assert "click" in loaded
    assert not loaded & {*heavy, "pandas", "pyarrow", "skein", "tqdm", "xarray", "yaml"}
    assert done.stdout.startswith("Usage: daskvid")


@pytest.mark.parametrize("command", main.commands)
def test_every_command_has_help(run, command):
    assert f"daskvid {command}" in run(command, "-h").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("analyse clip.mp4", "analyze"),
        ("--fast", "--fast"),
        ("analyze", "VIDEO"),
        ("analyze absent.mp4", "absent.mp4 does not exist"),
        ("analyze probes.py", "is a text file"),
        ("analyze clip.mp4 -a cats", "no analyzer 'cats'"),
        ("analyze clip.mp4 -a probes:absent", "defines no 'absent'"),
        ("analyze clip.mp4 -a absent.py:f", "absent.py does not exist"),
        ("analyze clip.mp4 -a no_such_module:f", "no_such_module"),
        ("analyze clip.mp4 -a faces(size=3)", "size"),
        ("analyze clip.mp4 -a faces(min_size=big)", "named literals"),
        (
            "analyze clip.mp4 -a probes:broken",
            "ZeroDivisionError: division by zero (in broken, at frame 7",
        ),
        ("analyze clip.mp4 -a probes:brightness --region 0,0,9,9", "takes no --region"),
        ("analyze clip.mp4 --find absent.png", "absent.png"),
        ("analyze clip.mp4 --every 0.5", "every must be"),
        ("analyze clip.mp4 --start 1h", "past the end"),
        ("analyze clip.mp4 --frames 1,000", "not frame numbers"),
        ("analyze clip.mp4 --frames 100", "no frame 100"),
        ("analyze clip.mp4 --split big", "must be a size"),
        ("analyze clip.mp4 -o out.xlsx", "must end in"),
        ("analyze clip.mp4 -o clip.mp4/out.csv", "not a writable folder"),
        ("analyze . -o out.jpg", "only one video"),
        ("analyze clip.mp4 --scheduler a --yarn b", "not both"),
        ("analyze clip.mp4 --scheduler=", "needs an address"),
        ("check clip.mp4 --min-duration long", "--min-duration must be"),
        ("info .", "is a folder"),
    ],
)
def test_a_mistake_gives_one_line(run, arguments, cause):
    result = run(*arguments.split(), status=2)
    (line,) = result.stderr.splitlines()
    assert line.startswith("Error: ")
    assert cause in line
    assert sorted(path.name for path in Path().iterdir()) == ["clip.mp4", "probes.py"]


def test_traceback_on_request(run):
    with pytest.raises(ZeroDivisionError):
        run("--traceback", "analyze", "clip.mp4", "-a", "probes:broken")


def test_errors_hold_no_credentials_or_control_characters(run):
    result = run("info", "clip.mp4", "https://ann:secret@127.0.0.1/a?key=secret", status=2)
    assert "secret" not in result.output
    assert "\\x1b[2J.mp4 does not exist" in run("info", "\x1b[2J.mp4", status=2).stderr


def test_a_scheduler_that_is_not_there(run):
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        (line,) = run("info", "clip.mp4", "--scheduler", address, status=2).stderr.splitlines()
    assert address in line


def test_a_mistake_in_a_launch_spec(run):
    pytest.importorskip("skein")
    Path("spec.yaml").write_text("n_wokers: 2\n")
    assert "'n_workers'" in run("check", "clip.mp4", "--yarn", "spec.yaml", status=2).stderr


@posix_only
@pytest.mark.parametrize("on_cluster", [False, True])
def test_ctrl_c_ends_quietly_without_waiting_for_an_analyzer(run, cluster, on_cluster):
    analyzer = f"probes:stuck(flag={str(Path('started').absolute())!r})"
    arguments = [*COMMAND, "analyze", "clip.mp4", "-a", analyzer, "-o", "out.csv"]
    arguments += ["--scheduler", cluster.scheduler_address] * on_cluster
    # A shell's background jobs inherit an ignored SIGINT.
    listen = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, **listen) as process:
        try:
            while not Path("started").exists() and process.poll() is None:
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=120)[1] == b""
        finally:
            process.kill()
            Path("started.over").touch()
    assert process.returncode == 130
    assert not Path("out.csv").exists()


@posix_only
def test_progress_shows_on_a_terminal_only(run):
    import termios

    arguments = ["analyze", "clip.mp4", "-a", "probes:brightness"]
    assert run(*arguments).stderr == ""
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    subprocess.run([*COMMAND, *arguments], stderr=terminal, check=True)
    shown = os.read(screen, 65536)
    os.close(terminal)
    os.close(screen)
    assert b"100/100" in shown
    assert b"frames/s" in shown


@pytest.mark.parametrize(
    ("text", "frames"),
    [
        ("7", [7]),
        (" 10, 250 ", [10, 250]),
        ("[0 5;-1]", [0, 5, -1]),
        ("1,4 - 6", [1, 4, 5, 6]),
        ("0:500:5", slice(0, 500, 5)),
        ("-10:", slice(-10, None)),
    ],
)
def test_frames_as_people_type_them(text, frames):
    assert parse_frames(text) == frames


@pytest.mark.parametrize("text", ["", "9-3", "1.5", "ten", "0-99999999999", "::0", "1:02"])
def test_unclear_frames_are_refused(text):
    with pytest.raises(ValueError, match=r"frame"):
        parse_frames(text)


def test_region():
    assert parse_region("(0, 620, 1280 100)") == (0, 620, 1280, 100)
    with pytest.raises(ValueError, match="x,y,width,height"):
        parse_region("1280x100")
