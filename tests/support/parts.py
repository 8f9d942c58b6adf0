"""The real parts and public data that tests need. A missing one skips a test, and fails it in CI."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("PAT_MONITOR_DATA", ROOT.parent / "shared" / "data"))
COMMAND = [sys.executable, "-m", "pat_monitor"]
LONG = bool(os.environ.get("PAT_MONITOR_LONG"))  # `make soak`: the endurance tests at their full length


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def data_file(name):
    if not (DATA / name).exists():
        missing(f"public data {name} is not in {DATA}; PAT_MONITOR_DATA names its folder")
    return DATA / name


def program(name):
    return shutil.which(name) or missing(f"{name} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def pat_monitor(*arguments, check=True, **options):
    """Run the command line as a user does."""
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, done.stderr
    return done
