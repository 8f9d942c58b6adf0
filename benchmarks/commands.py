"""Each command that works on files, whole process, on an input and on one ten times as large."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pat_simulators.scenario import load_scenario

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from pat_monitor.acquisition.events import Delivery, Now
from pat_monitor.files.config_file import load_setup
from pat_monitor.station.station import Station
from pat_monitor.store.store import Store
from tests.support.parts import COMMAND, pat_monitor
from tests.support.rehearsal import events_of

HOURS = 24  # of the simulated plant: a 301-point reading each 10 s, and a sample each hour
FIT = "calibrate samples.csv --target product --target reactant --preprocess snv --preprocess savgol:11:2:1"
COMMANDS = [
    "--help",
    f"{FIT} --output fit.patcal",
    f"{FIT} --output fit.patcal --report fit.html",
    "inspect fit.patcal",
    "predict reactor.patcal spectra.csv",
    "convert spectra.csv",
    "replay reactor.patcal spectra.csv --lab lab.csv",
    "replay monitor.toml --report replay.html",
    "refit monitor.toml --output refit.patcal",
    "check monitor.toml --offline",
    "export monitor.toml",
    "export monitor.toml --what labs",
    "export monitor.toml --what spectra",
    "journal monitor.toml --verify",
    "backup monitor.toml copy{run}",
]


def prepare(folder, scale):
    pat_monitor("simulate", "--hours", HOURS * scale, "--write", folder)
    header, *rows = (folder / "calibration.csv").read_text().splitlines()
    (folder / "samples.csv").write_text("\n".join([header, *rows]))
    pat_monitor(*FIT.split(), "--output", "reactor.patcal", cwd=folder)
    (folder / "samples.csv").write_text("\n".join([header, *rows * scale]))
    blocks, labs = events_of(load_scenario("fouling", duration_h=HOURS * scale))
    with Store(folder / "state") as store:
        station = Station(store, load_setup(folder / "monitor.toml"), Now(0, 0.0), recorded_us=[0])
        for block in blocks:
            station.deliver(Delivery(readings=block), Now.at(block[-1].time_us))
        station.deliver(Delivery(lab_values=labs), Now(0, 0.0))
        while station.catch_up(Now(0, 0.0)):
            pass


def seconds(command, folder):
    times = []
    for run in range(3):
        began = time.perf_counter()
        words = [*COMMAND, *command.format(run=run).split()]
        done = subprocess.run(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        if done.returncode:
            sys.exit(f"{command}: {done.stderr}")
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def main():
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        prepare(Path(small), 1)
        prepare(Path(large), 10)
        print(f"Seconds for 120 and 1,200 samples, or {HOURS * 360:,} and {HOURS * 3600:,} readings")
        for command in COMMANDS:
            name = command.replace(FIT, "calibrate")
            print(f"{name:52}{seconds(command, small):6.2f}{seconds(command, large):7.2f}", flush=True)


if __name__ == "__main__":
    main()
