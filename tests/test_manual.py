"""The manual stays true: its tutorial runs, its links lead somewhere, and its lists are whole."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import click
import pytest

from pat_monitor import Status
from pat_monitor.cli import group
from pat_monitor.monitoring.alarm_kinds import KINDS
from pat_monitor.web.metric_names import LATENCY, METRICS
from tests.support.parts import ROOT, free_port

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def test_the_tutorial_runs(tmp_path):
    script = "\n".join(re.findall(r"```sh\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.DOTALL))
    opcua_port = free_port()
    for old, new in {
        "4840": str(opcua_port),
        "9779": str(free_port()),
        "--wait &": f"--wait --port {opcua_port} &",
        # A reader can wait for longer on a busy machine.
        "sleep 5": f"until (: </dev/tcp/127.0.0.1/{opcua_port}) 2>/dev/null; do sleep 0.2; done",
        "sleep 20": "until pat-monitor alarms monitor.toml 2>&1 | grep -q residual; do sleep 1; done",
    }.items():
        assert old in script
        script = script.replace(old, new)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "start_new_session": True}
    with (tmp_path / "output").open("w") as file:
        shell = subprocess.Popen(["bash", "-e", "-c", f"{script}\nwait"], stdout=file, stderr=file, **options)
        try:
            shell.wait(200)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    output = (tmp_path / "output").read_text()
    assert shell.returncode == 0 and "Traceback" not in output, output
    assert ",used," in output and "The journal is whole" in output
    assert "high_residual" in (tmp_path / "results.csv").read_text()


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("commands.md", group.list_commands(click.Context(group))),
        ("commands.md", [flag.name.lower() for flag in Status]),
        ("alarms.md", KINDS),
        ("metrics.md", [*METRICS, LATENCY[0]]),
    ],
)
def test_a_page_names_all_that_there_is(page, names):
    text = (DOCS / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings], (
                target
            )


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
