"""Lab nodes on a real server, through the daemon and `export`: what is learned, held back and recovered."""

import contextlib
import csv
import io
import time

import numpy as np
import pytest

from pat_monitor import save_calibration
from tests.support.node_server import NodeServer, node, value
from tests.support.parts import free_port, pat_monitor
from tests.support.site import AXIS, daemon, scrape, spectrum, toy_calibration, until

WAYS = {
    "sampled_at": 'sampled_at = "{}"',
    "sample_taken": 'sample_taken = "{}"',
    "stamped": "timestamp_is_sampling_time = true",
}


def now_ms():
    return int(time.time() * 1000)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    path, random = tmp_path_factory.mktemp("plant") / "spectra.csv", np.random.default_rng(0)
    np.savetxt(path, [AXIS, *(spectrum(10.0, random) for _ in range(97))], delimiter=",")
    with NodeServer(csv=path, streams=1, rate=10) as running:
        time.sleep(5)  # what is written as a server starts counts as its defaults
        yield running


class Plant:
    """A stream for each way to give the sampling time, named after it. Its lab nodes hold defaults."""

    def __init__(self, server, folder, ways, **settings):
        self.server, self.port, self.config = server, free_port(), folder / "monitor.toml"
        self._prefix = folder.name
        save_calibration(toy_calibration(), folder / "assay.patcal")
        text = f'[http]\nlisten = "127.0.0.1:{self.port}"\n'
        text += f'[servers.plant]\nurl = "{server.url}"\nsecurity = "none"\n'
        made_ms = now_ms() - 60_000
        for way in ways:
            idle = (False, "Boolean") if way == "sample_taken" else (made_ms, "DateTime")
            server.set_all(
                value(self.name(way, "time"), *idle, time_ms=made_ms, **settings),
                value(self.name(way, "assay"), 0.0, time_ms=made_ms, **settings),
            )
            text += f"""
                [streams.{way}]
                server = "plant"
                calibrations = ["assay.patcal"]
                spectrum = "{node("Stream0.Spectrum")}"
                axis = "{node("Stream0.Axis")}"
                lab.mode = "automatic"
                lab.opcua.values.assay = "{node(self.name(way, "assay"))}"
                lab.opcua.{WAYS[way].format(node(self.name(way, "time")))}
            """
        self.config.write_text(text)

    def name(self, way, role):
        return f"{self._prefix}.{way}.{role}"

    @contextlib.contextmanager
    def running(self):
        with daemon(self.config, self.port):
            until(lambda: (scrape(self.port)("pat_readings_total") or 0) > 10)
            yield

    def draw(self, way):
        time.sleep(0.2)
        name, at_ms = self.name(way, "time"), now_ms()
        if way == "sampled_at":
            self.server.set(name, at_ms, "DateTime", time_ms=at_ms)
        else:
            self.server.set(name, True, "Boolean", time_ms=at_ms)
            time.sleep(0.1)
            self.server.set(name, False, "Boolean")
        return at_ms

    def result(self, way, number):
        time.sleep(0.2)
        self.server.set(self.name(way, "assay"), number)

    def enter(self, way, number, sampled_ms):
        """A result together with its sampling time."""
        time.sleep(0.1)
        at_ms = sampled_ms if way == "stamped" else now_ms()
        self.server.set_all(
            value(self.name(way, "time"), sampled_ms, "DateTime", time_ms=at_ms),
            value(self.name(way, "assay"), number, time_ms=at_ms),
        )

    def labs(self, way, last):
        """Once the value `last` has been judged: each value's row, by its number."""

        def rows():
            table = pat_monitor("export", self.config, "--stream", way, "--what", "labs").stdout
            found = {float(row["value"]): row for row in csv.DictReader(io.StringIO(table))}
            return last in found and "waits" not in found[last]["reason"] and found

        return until(rows)

    def warns(self, way):
        return scrape(self.port)("pat_alarm_active", stream=way, alarm="lab_source")


def milliseconds(row):
    return int(np.datetime64(row["timestamp"].removesuffix("Z"), "ms").astype(int))


def learned(rows):
    return {number: milliseconds(row) for number, row in rows.items() if row["outcome"] == "used"}


def test_a_node_s_initial_zero_is_no_result_and_an_entered_one_is(server, tmp_path):
    plant = Plant(server, tmp_path, ["stamped", "sampled_at"])
    with plant.running():
        for way in "stamped", "sampled_at":
            plant.enter(way, 10.1, now_ms() - 500)
        for way in "stamped", "sampled_at":
            assert list(plant.labs(way, 10.1)) == [10.1]
            plant.enter(way, 0.0, sampled_ms := now_ms() - 1500)
            assert learned(plant.labs(way, 0.0))[0.0] == sampled_ms


def test_a_slow_lab_s_results_are_held_back_until_it_has_caught_up(server, tmp_path):
    ways = ["sampled_at", "sample_taken"]
    plant, drawn_ms = Plant(server, tmp_path, ways), {}
    with plant.running():
        for way in ways:
            plant.draw(way)
            for number in 10.01, 10.02:
                plant.draw(way)
                plant.result(way, number)
        for way in ways:
            assert learned(plant.labs(way, 10.02)) == {}
            until(lambda way=way: plant.warns(way))
            plant.result(way, 10.03)
            drawn_ms[way] = plant.draw(way)
            plant.result(way, 10.04)
        for way in ways:
            assert learned(plant.labs(way, 10.04)) == {10.04: drawn_ms[way]}
            until(lambda way=way: not plant.warns(way))


def enter_three_while_down(plant, ways):
    with plant.running():
        sampled_ms = {number: now_ms() - 100 * n for n, number in enumerate((10.03, 10.02, 10.01), start=1)}
    time.sleep(2)  # the lab's delay
    for way in ways:
        for number in sorted(sampled_ms):
            plant.enter(way, number, sampled_ms[number])
    time.sleep(2)
    return sampled_ms


def test_values_entered_while_the_daemon_was_down_are_read_from_history(server, tmp_path):
    ways = ["stamped", "sampled_at"]
    plant = Plant(server, tmp_path, ways, history=100)
    sampled_ms = enter_three_while_down(plant, ways)
    with plant.running():
        for way in ways:
            assert learned(plant.labs(way, 10.03)) == sampled_ms
            assert not plant.warns(way)


def test_with_no_history_the_possible_loss_is_an_alarm(server, tmp_path):
    plant = Plant(server, tmp_path, ["sampled_at"])
    sampled_ms = enter_three_while_down(plant, ["sampled_at"])
    with plant.running():
        assert learned(plant.labs("sampled_at", 10.03)) == {10.03: sampled_ms[10.03]}
        assert until(lambda: plant.warns("sampled_at"), seconds=20)
