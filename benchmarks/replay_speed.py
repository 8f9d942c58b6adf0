"""`replay` of a year from the store: one 700-point spectrum a minute, and a lab value each hour.

The store is laid out as the monitor leaves it, with each reading in a block of its own. It takes 2 GB
of the temporary folder. A tenth of the year is timed too, to show that time and memory grow no faster.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from pat_monitor import Recipe, Samples, save_calibration
from pat_monitor.files.times import time_text
from pat_monitor.lab.versions import Version
from pat_monitor.monitoring.measurements import Admitted, Layout
from pat_monitor.monitoring.results import Results, ResultsBlock, Scored
from pat_monitor.store.store import Store

START_US, MINUTE_US, DAY = 1_767_225_600_000_000, 60_000_000, 1440
AXIS = np.arange(1100.0, 2500.0, 2.0)
CONFIG = """
[servers.plant]
url = "opc.tcp://127.0.0.1:4840"
security = "none"

[streams.reactor]
server = "plant"
spectrum = "ns=2;s=Spectrum"
calibrations = ["assay.patcal"]
lab.mode = "automatic"
properties.assay = { low = 0.0, high = 1.0 }
"""


def write_site(folder: Path, days: int) -> None:
    """Twelve overlapping bands. The lab drifts away from the first one's height, and takes half an hour."""
    from pat_monitor import fit

    random = np.random.default_rng(0)
    bands = np.exp(-(((AXIS - random.uniform(1100, 2500, (12, 1))) / 60) ** 2))

    def measure(rows: int, spread: float) -> tuple[np.ndarray, np.ndarray]:
        amounts = random.normal(0.5, spread, (rows, len(bands)))
        spectra = amounts @ bands + random.normal(0, 0.002, (rows, len(AXIS)))
        return spectra, amounts[:, 0] + random.normal(0, 0.005, rows)

    spectra, assay = measure(200, 0.05)
    samples = Samples(axis=AXIS, spectra=spectra, targets=("assay",), references=assay)
    calibration = fit(samples, Recipe(components=10, preprocess=("snv", "savgol:15:2:1")))
    save_calibration(calibration, folder / "assay.patcal")
    (folder / "monitor.toml").write_text(CONFIG)
    blank = Results.blank(np.zeros(1, np.int64), np.zeros(1, np.int64), 1)
    blocks = [ResultsBlock(results=blank, readings=[0], calibrations=[calibration.id], shadow=[False])]
    layout = Layout("<f4", len(AXIS), AXIS.tobytes(), ())
    with Store(folder / "state") as store, store.records.transaction():
        for day in range(days):
            spectra, assay = measure(DAY, 0.04)
            for minute, spectrum in enumerate(spectra.astype("<f4"), day * DAY):
                time_us = START_US + minute * MINUTE_US
                reading = Admitted("reactor", time_us, None, 0, layout, spectrum.tobytes())
                store.readings.append(Scored(readings=[reading], blocks=blocks), time_us)
                if minute % 60 == 0:
                    value, known_us = assay[minute % DAY] + 0.03 * np.sin(day / 9), time_us + 30 * MINUTE_US
                    version = Version(
                        origin="node", value=value, text="", unit="", withdrawn=False,
                        first_us=known_us, last_us=known_us, serial=minute + 1,
                    )  # fmt: skip
                    store.labs.put_version("reactor", "assay", time_us, version)


def replay(folder: Path, days: int) -> tuple[float, float, float]:
    """The whole command's seconds of CPU and of the clock, and its peak memory in MB."""
    output, end = folder / "replay.csv", time_text(START_US + days * DAY * MINUTE_US)
    command = [
        sys.executable,
        "-m",
        "pat_monitor",
        "replay",
        folder / "monitor.toml",
        "--to",
        end,
        "-o",
        output,
    ]
    start = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        summary = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    elapsed = time.perf_counter() - start
    assert status == 0, summary
    with output.open("rb") as file:
        assert sum(1 for _ in file) == days * DAY + 1
    return usage.ru_utime + usage.ru_stime, elapsed, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        with ProcessPoolExecutor(1) as apart:  # or our own peak of memory would count as each command's
            apart.submit(write_site, Path(name), arguments.days).result()
        print(f"{'days':>5} {'readings':>9} {'CPU, s':>8} {'clock, s':>9} {'memory, MB':>11}")
        for days in (max(arguments.days // 10, 1), arguments.days):
            runs = [replay(Path(name), days) for _ in range(arguments.runs)]
            cpu_s, clock_s, memory_mb = map(statistics.median, zip(*runs, strict=True))
            print(f"{days:5} {days * DAY:9} {cpu_s:8.1f} {clock_s:9.1f} {memory_mb:11.0f}")


if __name__ == "__main__":
    main()
