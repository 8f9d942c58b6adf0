"""Alarms on default settings: 30 simulated healthy days for each of ten plants, and Tennessee Eastman.

.venv/bin/python benchmarks/alarms.py
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from pat_simulators.scenario import load_scenario

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from pat_monitor import Recipe, fit, read_samples, read_table, save_calibration
from pat_monitor.acquisition.events import Reading
from pat_monitor.files.config_file import load_setup
from tests.support.parts import DATA
from tests.support.rehearsal import annunciated, rehearse
from tests.support.site import START_US

SEEDS = range(101, 111)  # none of them was used to choose the defaults
PERIOD_US, FAULT_ROW = 180_000_000, 160


def tennessee_eastman(folder):
    runs = DATA / "tennessee_eastman"
    calibration = fit(
        read_samples(runs / "d00.csv", targets=None), Recipe(method="pca", components=11, scale=True)
    )
    save_calibration(calibration, folder / "pca.patcal")
    (folder / "te.toml").write_text('[streams.te]\nfolder.path = "."\ncalibrations = ["pca.patcal"]\n')
    setup, delays = load_setup(folder / "te.toml"), []
    print("Tennessee Eastman, 48 h a run, PCA with 11 components. A fault starts after 8 h.")
    for run in range(22):
        table = read_table(runs / f"d{run:02}_te.csv")
        rows = np.column_stack([table.column(tag) for tag in calibration.tags]).tolist()
        readings = [
            Reading("te", START_US + PERIOD_US * n, None, None, tuple(row)) for n, row in enumerate(rows)
        ]
        alarms = [(kind, round(hour * 3.6e9 / PERIOD_US)) for kind, hour in annunciated(setup, [readings])]
        after = [row - FAULT_ROW + 1 for _, row in alarms if run and row >= FAULT_ROW]
        delays += after[:1]
        caught = f", the first after {after[0]} faulty readings" if after else ""
        kinds = dict(Counter(kind for kind, _ in alarms))
        name = f"fault {run}" if run else "normal"
        print(f"  {name:9}{len(alarms) - len(after)} false, {len(after)} true{caught} {kinds}")
    print(f"{len(delays)} of 21 faults were alarmed, after a median of {np.median(delays):.0f} readings")


def main():
    with tempfile.TemporaryDirectory() as name:
        tennessee_eastman(Path(name))
        for seed in SEEDS:
            alarms = rehearse(Path(name), load_scenario("healthy", duration_h=720, seed=seed))
            print(
                f"30 healthy days, plant {seed}: {len(alarms)} alarms",
                *(kind for kind, _ in alarms),
                flush=True,
            )


if __name__ == "__main__":
    main()
