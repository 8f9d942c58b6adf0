"""`predict` beside pandas with a chemotools pipeline, whole process; and how reading grows with the rows.

Both sides apply SNV, a derivative and PLS, compute Q, T2 and leverage, and write CSV.
The tables are written to the temporary folder; the largest takes 0.9 GB.
"""

import os
import pickle
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from chemotools.derivative import SavitzkyGolay
from chemotools.scatter import StandardNormalVariate
from sklearn.cross_decomposition import PLSRegression
from sklearn.pipeline import make_pipeline

from pat_monitor import save_calibration
from pat_monitor.files.importing.pipelines import from_pipeline

AXIS = np.arange(1000, 3000, 2)
RUNS = 5
OURS = [sys.executable, "-m", "pat_monitor"]
PEER = """
import pickle, sys
import pandas as pd
with open(sys.argv[1], "rb") as file:
    pipeline = pickle.load(file)
x = pipeline[:-1].transform(pd.read_csv(sys.argv[2]).to_numpy())
pls = pipeline[-1]
scores = pls.transform(x)
t2 = (scores**2 / pls.x_scores_.var(axis=0, ddof=1)).sum(axis=1)
q = ((x - pls.inverse_transform(scores)) ** 2).sum(axis=1)
n = len(pls.x_scores_)
pd.DataFrame({"y": pls.predict(x), "q": q, "t2": t2, "leverage": 1 / n + t2 / (n - 1)}).to_csv(sys.stdout)
"""
# A child's peak memory starts at its parent's, so a small process stands between.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[2:], stdout=open(sys.argv[1], "wb"), check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def spectra(count, random, foreign=0.0):
    amounts = random.uniform(1, 2, (count, 6))
    bands = np.exp(-(((AXIS - np.linspace(1200, 2800, 7)[:, None]) / 60) ** 2))
    values = 0.1 * np.c_[amounts, np.full(count, foreign)] @ bands + 0.2
    return values + random.normal(0, 1e-4, values.shape), amounts[:, 0]


def write(path, values, rows):
    text = pd.DataFrame(values).to_csv(index=False, header=False, float_format="%.6f")
    with path.open("w") as file:
        file.write(",".join(map(str, AXIS)) + "\n")
        file.writelines([text] * (rows // len(values)))


def measure(commands, runs):
    """Return each command's median CPU seconds and peak MB. The commands take turns."""
    environment, found = os.environ | {"OPENBLAS_NUM_THREADS": "1"}, [[] for _ in commands]
    for _ in range(runs):
        for own, command in zip(found, commands, strict=True):
            printed = subprocess.check_output([sys.executable, "-c", METER, *command], env=environment)
            own.append([float(word) for word in printed.split()])
    return [[statistics.median(column) for column in zip(*own, strict=True)] for own in found]


def main(folder):
    random = np.random.default_rng(0)
    x, y = spectra(200, random)
    steps = StandardNormalVariate(), SavitzkyGolay(15, 2, 1), PLSRegression(6, scale=False)
    pipeline = make_pipeline(*steps).fit(x, y)
    model, pickled, table, ours, theirs = (folder / name for name in ("m.patcal", "m.pkl", "t.csv", "a", "b"))
    save_calibration(from_pipeline(pipeline, axis=AXIS, targets="y", training=x, references=y), model)
    pickled.write_bytes(pickle.dumps(pipeline))
    predict = [ours, *OURS, "predict", model, table]

    for name, foreign in (("normal", 0.0), ("all flagged", 0.2)):
        write(table, spectra(1000, random, foreign)[0], 20_000)
        (our_s, our_mb), (peer_s, peer_mb) = measure(
            [predict, [theirs, sys.executable, "-c", PEER, pickled, table]], RUNS
        )
        for column in ("y", "q", "t2", "leverage"):
            np.testing.assert_allclose(pd.read_csv(ours)[column], pd.read_csv(theirs)[column], rtol=1e-7)
        print(
            f"20,000 x 1,000, {name}: predict {our_s:.2f} s, {our_mb:.0f} MB; "
            f"pandas and chemotools {peer_s:.2f} s, {peer_mb:.0f} MB; {peer_s / our_s:.1f} times faster"
        )
    values = spectra(1000, random)[0]
    for rows in (1000, 10_000, 100_000):
        write(table, values, rows)
        for command in (predict, [ours, *OURS, "convert", table]):
            ((seconds, megabytes),) = measure([command], 3)
            print(f"{rows:,} x 1,000: {command[4]} {seconds:.2f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
