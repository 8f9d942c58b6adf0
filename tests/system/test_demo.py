import contextlib
import json
import os
import re
import signal
import socket
import subprocess
from urllib.parse import urlsplit

import numpy as np
import psutil
from pat_simulators.scenario import load_scenario
from rich.console import Console

from pat_monitor.cli.demo.chart import chart
from pat_monitor.cli.demo.view import Snapshot, View
from tests.support.parts import COMMAND, pat_monitor
from tests.support.simulation import running
from tests.support.site import get, post

LINE = re.compile(r"([\d.]+) h  truth +(\S+)  frozen +(\S+)  corrected +(\S+) .* alarms: (.*)")


@contextlib.contextmanager
def demo(folder, *arguments):
    """Yield the process and its page's address, and check afterwards that nothing is left of it."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "start_new_session": True}
    environment = os.environ | {"TMPDIR": str(folder)}
    with running([*COMMAND, "demo", *arguments], cwd=folder, env=environment, **options) as process:
        address = next(line.split()[-1] for line in process.stdout if line.startswith("Live page"))
        [daemon] = psutil.Process(process.pid).children()
        yield process, urlsplit(address)
        assert process.wait(60) == 0
    assert not daemon.is_running()
    assert list(folder.iterdir()) == []


def test_a_newcomer_sees_the_drift_its_correction_and_the_alarm(tmp_path):
    rows = []
    with demo(tmp_path, "--speed", 6000) as (process, page):
        for line in process.stdout:
            if found := LINE.search(line):
                rows.append([*map(float, found.groups()[:4]), "residual" in found[5].split(", ")])
                if rows[-1][-1] or rows[-1][0] > 18:
                    break
        alarm = {"stream": "reactor", "alarm": "residual", "subject": "reactor"}
        post(page.port, "/api/v1/acknowledge", alarm, page.fragment.removeprefix("token="))
        journal = json.loads(get(page.port, "/api/v1/journal"))
        os.killpg(process.pid, signal.SIGINT)  # as Ctrl-C does
        rest = process.stdout.read()
    hours, truth, frozen, corrected, alarmed = np.array(rows).T
    fouled = (hours >= 11) & (hours < 15)
    assert np.mean(frozen[fouled] - truth[fouled]) > 1
    assert np.mean(abs(corrected[fouled] - truth[fouled])) < 0.3
    assert alarmed[-1]
    assert 15 <= hours[-1] < 18  # at the default speed, 30 to 36 s
    assert re.search(r"Alarms raised: .*residual", rest)
    assert [entry["who"] for entry in journal["entries"] if "acknowledged" in entry["action"]] == ["demo"]
    assert "Traceback" not in rest


def test_it_ends_by_itself(tmp_path):
    with demo(tmp_path, "--seconds", 2) as (process, _):
        assert "Played" in process.stdout.read()


def test_a_closed_terminal_ends_it(tmp_path):
    with demo(tmp_path) as (process, _):
        os.killpg(process.pid, signal.SIGHUP)


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = pat_monitor("demo", "--port", port, check=False)
    assert done.returncode == 1
    assert f"127.0.0.1:{port}" in done.stderr


def test_the_chart_draws_a_line_and_leaves_a_gap():
    hours, values = np.array([0.0, 1, 2, 3, 4]), np.array([1, 1, np.nan, 1, 1.0])
    drawn = chart(hours, [(values, "")], span=(0, 4), width=24, height=2).plain.splitlines()
    assert drawn == ["  1.5 ┤" + " " * 17, "  1.0 ┤ ⣀⣀⣀⣀⡀      ⢀⣀⣀⣀⣀", "      └ 0 h ─────── 4 h "]


def test_the_view_fits_a_small_terminal():
    view = View(load_scenario("demo"), address="http://127.0.0.1:9779/", token="x" * 22)
    for hour in range(40):
        numbers = {"truth": 19, "frozen": 21, "corrected": np.nan, "residual": 12}
        view.add(Snapshot(hours=hour, lab_values=hour, alarms=("residual",), **numbers))
    console = Console(width=80, height=24)
    lines = ["".join(part.text for part in line) for line in console.render_lines(view)]
    assert len(lines) < 24
    assert any("Alarms:  residual" in line for line in lines)
