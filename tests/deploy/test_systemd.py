import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.parts import ROOT, program

UNITS = ROOT / "deploy" / "systemd"


def analyze(*arguments):
    return subprocess.run([program("systemd-analyze"), *arguments], capture_output=True, text=True)


@pytest.fixture(params=["pat-monitor.service", "pat-monitor@.service"])
def unit(request, tmp_path):
    """The unit, pointed at this installation, since systemd checks that its program exists."""
    text = (UNITS / request.param).read_text()
    path = tmp_path / request.param.replace("@", "@line1")
    path.write_text(text.replace("/opt/pat-monitor/bin", str(Path(sys.executable).parent)))
    return path


def test_systemd_finds_nothing_wrong(unit):
    done = analyze("verify", unit)
    assert done.returncode == 0, done.stderr
    assert "pat-monitor" not in done.stdout + done.stderr  # a misspelt key is only a warning


def test_the_exposure_is_at_most_two(unit):
    done = analyze("security", "--offline=true", unit)
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", done.stdout)[1]) <= 2.0


def test_the_template_differs_only_in_its_name_and_paths():
    single, template = (
        {line for line in (UNITS / name).read_text().splitlines() if not line.startswith("#")}
        for name in ("pat-monitor.service", "pat-monitor@.service")
    )
    assert {line.split("=")[0] for line in single ^ template} == {
        "Description",
        "ExecStart",
        "StateDirectory",
    }


def test_the_account_file_makes_the_units_user(tmp_path):
    (tmp_path / "etc").mkdir()
    command = [program("systemd-sysusers"), f"--root={tmp_path}", "--dry-run", UNITS / "pat-monitor.conf"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    user = re.search(r"^User=(.+)", (UNITS / "pat-monitor.service").read_text(), re.MULTILINE)[1]
    assert re.search(f"Creating user '?{user}", done.stderr)
