"""The daemon against node-opcua, encrypted, on corn spectra: CPU and memory beside two scripts, and latency.

.venv/bin/python benchmarks/live.py [--runs N] [SUBJECT...]
"""

import argparse
import contextlib
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from pat_monitor import Recipe, fit, read_samples, save_calibration
from pat_monitor.files.times import time_text
from pat_monitor.web.access import token_hash
from tests.support.node_server import NodeServer, node
from tests.support.parts import COMMAND, DATA, free_port
from tests.support.simulation import running
from tests.support.site import get, post, scrape, until

SPECTRA, PROPERTIES = DATA / "corn" / "m5.csv", DATA / "corn" / "properties.csv"
STREAMS, SECONDS, TOKEN = 100, 15, "benchmark"
SUBJECTS = {
    "numpy": "the numpy script",
    "plant": "ours, as a plant runs it",
    "usual": "the same, at our default interval",
    "shared": "ours, one calibration and no lab",
    "chemotools": "the chemotools script",
}
SCRIPTS, CORRECTED = ("numpy", "chemotools"), ("plant", "usual", "many")


def configure(folder, url, port, subject, streams):
    samples = read_samples(SPECTRA, PROPERTIES, targets=["protein"])
    recipe = Recipe(components=8, preprocess=("snv", "savgol:15:2:1"))
    text = f'http = {{ listen = "127.0.0.1:{port}", tokens.me = "{token_hash(TOKEN)}" }}\n'
    text += f'[servers.plant]\nurl = "{url}"\n' + "publish_interval_s = 0.1\n" * (subject == "plant")
    for k in range(streams):
        name = f"{k if subject in ('plant', 'usual') else 0}.patcal"
        if not (folder / name).exists():
            rows = np.random.default_rng(k).permutation(len(samples))[: 76 if k else None]
            save_calibration(fit(samples.take(np.sort(rows)), recipe), folder / name)
        text += f'[streams.s{k}]\nserver = "plant"\ncalibrations = ["{name}"]\n'
        text += f'spectrum = "{node(f"Stream{k}.Spectrum")}"\naxis = "{node(f"Stream{k}.Axis")}"\n'
        text += 'lab.mode = "automatic"\n' * (subject in CORRECTED)
    config = folder / "monitor.toml"
    config.write_text(text)
    for command in (["certificate", config], ["trust", config, "plant"]):
        subprocess.run([*COMMAND, *command], input="y\n", text=True, check=True, capture_output=True)
    return config


@contextlib.contextmanager
def started(subject, streams=STREAMS, rate=10):
    port = free_port()
    with (
        tempfile.TemporaryDirectory() as folder,
        NodeServer(csv=SPECTRA, streams=streams, rate=rate, secure=True) as server,
    ):
        if subject in SCRIPTS:
            peer = Path(__file__).with_name("script_peer.py")
            command = [sys.executable, peer, subject, server.url, port, streams, SPECTRA, PROPERTIES, folder]
        else:
            command = [*COMMAND, "run", configure(Path(folder), server.url, port, subject, streams)]
        with running(command, stderr=subprocess.DEVNULL) as process:
            until(lambda: scrape(port)("pat_readings_total"))
            time.sleep(3 + 6 / rate)
            for k in range(streams * (subject in CORRECTED)):
                times = [time_text(round(1e6 * (time.time() - step / rate))) for step in range(2, 7)]
                values = [{"property": "protein", "sampled": when, "value": 8.7} for when in times]
                post(port, "/api/v1/lab/add", {"stream": f"s{k}", "values": values}, TOKEN)
            time.sleep(2)
            yield psutil.Process(process.pid), port


def cost(subject):
    """Microseconds of CPU a reading, and megabytes. The time includes one scrape."""
    with started(subject) as (process, port):
        count, cpu_s = scrape(port)("pat_readings_total"), sum(process.cpu_times()[:2])
        time.sleep(SECONDS)
        count, cpu_s = scrape(port)("pat_readings_total") - count, sum(process.cpu_times()[:2]) - cpu_s
        return 1e6 * cpu_s / count, process.memory_info().rss / 1e6


def latency():
    """The shares of readings published within 10 and 25 ms, under a scrape and a page's queries a second."""
    with started("shared") as (_, port):
        done = threading.Event()

        def poll(path):
            while not done.wait(1):
                get(port, path)

        page = ["status", *(f"{query}?stream=s0" for query in ("stream", "trend", "reading"))]
        paths = ["/metrics", *(f"/api/v1/{query}" for query in page)]
        threads = [threading.Thread(target=poll, args=[path]) for path in paths]
        before = scrape(port)
        for thread in threads:
            thread.start()
        time.sleep(2 * SECONDS)
        done.set()
        for thread in threads:
            thread.join()
        after = scrape(port)
    within = [
        after("pat_latency_seconds_bucket", le=le) - before("pat_latency_seconds_bucket", le=le)
        for le in ("0.01", "0.025", "+Inf")
    ]
    return within[0] / within[2], within[1] / within[2]


def scrape_seconds(streams):
    with started("shared", streams, rate=1) as (_, port):
        times = []
        for _ in range(9):
            began = time.perf_counter()
            get(port, "/metrics")
            times.append(time.perf_counter() - began)
        return statistics.median(times)


def many_streams(streams=2000):
    """Megabytes with a correction in force on each stream, and the most during a reload."""
    with started("many", streams, rate=0.5) as (process, port):
        assert scrape(port)("pat_correction_pairs") >= streams
        running_mb = most_mb = process.memory_info().rss / 1e6
        process.send_signal(signal.SIGHUP)
        for _ in range(100 * SECONDS):
            most_mb = max(most_mb, process.memory_info().rss / 1e6)
            time.sleep(0.01)
        assert scrape(port)("pat_reloads_total", outcome="done") == 1
        return running_mb, most_mb


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="*", default=[*SUBJECTS, "latency", "scrape", "many"])
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    subjects = [subject for subject in SUBJECTS if subject in arguments.subjects]
    runs = [
        [cost(subject) for subject in subjects] for _ in range(arguments.runs)
    ]  # in turn, to share any noise
    medians = dict(zip(subjects, np.median(runs, axis=0), strict=True))
    for subject, (cpu_us, megabytes) in medians.items():
        ratios = (
            "  {:.2f} and {:.2f} of numpy's".format(*medians[subject] / medians["numpy"])
            if "numpy" in medians
            else ""
        )
        print(f"{SUBJECTS[subject]:36}{cpu_us:7.0f} us a reading{megabytes:6.0f} MB{ratios}", flush=True)
    if "latency" in arguments.subjects:
        shares = np.median([latency() for _ in range(arguments.runs)], axis=0)
        print("published within 10 ms: {:.1%}; within 25 ms: {:.1%}".format(*shares), flush=True)
    for streams in (50, 500) if "scrape" in arguments.subjects else ():
        print(f"a scrape of {streams} streams: {scrape_seconds(streams):.3f} s")
    if "many" in arguments.subjects:
        print("2,000 corrected streams: {:.0f} MB; during a reload: {:.0f} MB".format(*many_streams()))


if __name__ == "__main__":
    main()
