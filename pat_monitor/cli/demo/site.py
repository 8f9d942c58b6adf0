"""The demo's calibration and configuration, and the real daemon run on them."""

import asyncio
import contextlib
import socket
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from pat_simulators import plant
from pat_simulators.configuration import CALIBRATION_FILE, configuration
from pat_simulators.simulation import Simulation

from pat_monitor.chemometrics.fitting.fit import fit
from pat_monitor.chemometrics.recipe import Recipe
from pat_monitor.cli.simulate.actions import CONFIGURATION_FILE, SAMPLES_FILE
from pat_monitor.cli.simulate.tables import write_samples
from pat_monitor.files.calibration_file import save_calibration
from pat_monitor.files.samples import read_samples
from pat_monitor.web.access import token_hash

_KEPT_GB = 0.1  # a demo that is left running stores gigabytes a day


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def calibrate(folder: Path, simulation: Simulation) -> None:
    write_samples(folder / SAMPLES_FILE, plant.calibration_samples(simulation.scenario))
    samples = read_samples(folder / SAMPLES_FILE, targets=plant.PROPERTIES)
    recipe = Recipe(preprocess=plant.PREPROCESSING, units=dict.fromkeys(plant.PROPERTIES, plant.UNIT))
    save_calibration(fit(samples, recipe), folder / CALIBRATION_FILE)


def configure(folder: Path, simulation: Simulation, *, port: int, http_port: int, token: str) -> None:
    text = configuration(simulation, port=port, http_port=http_port)
    text += f'\n[http.tokens]\ndemo = "{token_hash(token)}"\n'
    text += f"\n[retention]\nspectra_gb = {_KEPT_GB}\nresults_gb = {_KEPT_GB}\n"
    (folder / CONFIGURATION_FILE).write_text(text, encoding="utf-8")


@contextlib.asynccontextmanager
async def daemon(folder: Path, log: Path) -> AsyncIterator[asyncio.subprocess.Process]:
    """Keep `pat-monitor run` going for the length of the block."""
    command = sys.executable, "-P", "-m", "pat_monitor", "run", folder / CONFIGURATION_FILE
    with log.open("wb") as output:
        process = await asyncio.create_subprocess_exec(
            *command, stdin=asyncio.subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
