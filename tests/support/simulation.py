"""The simulator for tests: played with no network, or as a process."""

import contextlib
import subprocess

from pat_simulators.plant import Plant
from pat_simulators.records import Block, LabResult, join
from pat_simulators.simulation import Simulation

from tests.support.parts import COMMAND


def played(scenario, source=None):
    """Return all readings as one block, and the lab results in the order reported."""
    events = list(Simulation(scenario, source or Plant()).events())
    results = [event for event in events if isinstance(event, LabResult)]
    return join(event for event in events if isinstance(event, Block)), results


@contextlib.contextmanager
def running(command, **options):
    """Run a program for the length of a `with`."""
    with subprocess.Popen([str(word) for word in command], text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


@contextlib.contextmanager
def simulator(port, *arguments):
    """Run `simulate`, and return once it listens."""
    command = [*COMMAND, "simulate", "--port", port, *arguments]
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        line = process.stdout.readline()
        assert line.startswith("Serving"), line + process.stdout.read()
        yield process
