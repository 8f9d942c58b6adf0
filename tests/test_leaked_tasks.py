"""The suite's own guard against asyncio tasks that outlive their test."""

import subprocess
import sys
from pathlib import Path

TESTS = """
import asyncio

async def forgotten():
    await asyncio.sleep(60)

async def test_leaks():
    asyncio.create_task(forgotten())

async def test_tidies_up():
    await asyncio.create_task(asyncio.sleep(0))
"""


def test_a_test_that_leaves_a_task_running_fails(tmp_path):
    (tmp_path / "conftest.py").write_text(Path(__file__).with_name("conftest.py").read_text())
    (tmp_path / "test_sample.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "--asyncio-mode=auto", "-rE"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "tasks were left running" in done.stdout and "forgotten()" in done.stdout
    assert "ERROR test_sample.py::test_leaks" in done.stdout and "test_tidies_up" not in done.stdout
