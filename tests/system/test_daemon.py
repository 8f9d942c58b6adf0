"""The daemon as a service: reload, systemd, a full disk, folders and `check`."""

import os
import resource
import signal
import socket
import urllib.error

import numpy as np
import pytest

from pat_monitor.acquisition.events import EARLIEST_US, LATEST_US
from pat_monitor.files.times import time_text
from pat_monitor.store.store import Store
from tests.support.node_server import node
from tests.support.parts import pat_monitor
from tests.support.site import AXIS, daemon, get, scrape, spectrum, toy_calibration, until

RATE = 50


def stored(live, stream="s0"):
    with Store(live.folder / "state", read_only=True) as store:
        return store.readings.rows(stream, EARLIEST_US, LATEST_US), store.readings.gaps(stream)


def more_readings(live, count=20, stream="s0"):
    before = scrape(live.port)("pat_readings_total", stream=stream) or 0
    until(lambda: (scrape(live.port)("pat_readings_total", stream=stream) or 0) >= before + count)


def test_a_reload_loses_no_reading_and_a_bad_file_leaves_the_old_one_running(live):
    live.start(rate=RATE)
    good = live.config.read_text()

    def reload(text, outcome):
        before = scrape(live.port)("pat_reloads_total", outcome=outcome)
        live.config.write_text(text)
        process.send_signal(signal.SIGHUP)
        until(lambda: scrape(live.port)("pat_reloads_total", outcome=outcome) > before)
        more_readings(live)
        return scrape(live.port)("pat_alarm_active", alarm="configuration")

    with daemon(live.config, live.port) as process:
        more_readings(live)
        assert reload(good + "nonsense", "failed") == 1
        assert reload('state_dir = "elsewhere"\n' + good, "failed") == 1
        (live.folder / "other.patcal").rename(live.folder / "assay.patcal")
        assert reload(good + live.stream("added", 0), "done") == 0
        more_readings(live, stream="added")
        assert reload(good + f'counter = "{node("Stream0.Counter")}"\n', "done") == 0
        assert scrape(live.port)("pat_readings_total", stream="added") is None
    assert process.returncode == 0
    rows, gaps = stored(live)
    assert set(np.diff(live.numbers([row.time_us for row in rows], RATE))) == {1}
    assert gaps == []
    assert [rows[0].calibration, rows[-1].calibration] == [toy_calibration(0).id, toy_calibration(1).id]


def test_a_node_that_a_reload_leaves_behind_is_marked_invalid(live):
    nodes = f'properties.assay.valid_node = "{node("Valid")}"\nwrite.without_heartbeat = true\n'
    live.start(settings=nodes)
    live.server.set("Valid", False, "Boolean", writable=True)
    with daemon(live.config, live.port) as process:
        until(lambda: any(write["value"] for write in live.server.writes("Valid")))
        live.config.write_text(live.config.read_text().replace(nodes, ""))
        process.send_signal(signal.SIGHUP)
        until(lambda: scrape(live.port)("pat_reloads_total", outcome="done"))
        assert live.server.writes("Valid")[-1]["value"] is False


def test_systemd_hears_ready_then_the_watchdog_then_stopping(live):
    live.start()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        name = f"pat-monitor-test-{live.port}"
        systemd.bind(f"\0{name}")
        systemd.settimeout(60)
        with daemon(live.config, live.port, env=os.environ | {"NOTIFY_SOCKET": f"@{name}"}):
            assert [systemd.recv(100) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        until(lambda: systemd.recv(100) == b"STOPPING=1")


def test_silence_is_alarmed_in_time_and_takes_the_prediction_and_readiness_away(live):
    live.start(streams=1, settings="alarms.no_data_s = 3\n")
    live.config.write_text(live.config.read_text().replace("Stream0.Spectrum", "Manual"))
    live.server.set("Manual", spectrum(12.0, np.random.default_rng(0)).tolist())
    with daemon(live.config, live.port):
        assert until(lambda: scrape(live.port)("pat_prediction")) == pytest.approx(12, abs=0.1)
        until(lambda: scrape(live.port)("pat_alarm_active", alarm="no_data"))
        assert scrape(live.port)("pat_prediction") is None
        assert get(live.port, "/healthz") == "ok\n"
        with pytest.raises(urllib.error.HTTPError, match="503"):
            get(live.port, "/readyz")


def test_on_a_full_disk_it_predicts_and_alarms_and_every_reading_is_stored_or_in_a_gap(live):
    live.start(rate=RATE)
    with daemon(live.config, live.port) as process:
        more_readings(live)
        # Past this size, no file can be written.
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
        until(lambda: scrape(live.port)("pat_alarm_active", alarm="storage"))
        more_readings(live)
        assert scrape(live.port)("pat_prediction") == pytest.approx(10, abs=0.1)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        until(lambda: not scrape(live.port)("pat_alarm_active", alarm="storage"))
        lost = scrape(live.port)("pat_readings_lost_total")
    rows, gaps = stored(live)
    numbers = live.numbers([row.time_us for row in rows], RATE)
    assert numbers[-1] - numbers[0] + 1 - len(rows) == sum(gap.missing for gap in gaps) == lost >= 20


def test_spectra_and_lab_values_come_from_folders_once_each(live):
    folder, random = live.folder, np.random.default_rng(1)
    live.config.write_text(
        f'http.listen = "127.0.0.1:{live.port}"\n[streams.s0]\nfolder.path = "in"\n'
        'calibrations = ["assay.patcal"]\n'
        'lab = { mode = "automatic", method = "bias", folder.path = "lims" }\n'
    )
    for name in ("in", "lims"):
        (folder / name).mkdir()

    def measure(name):
        np.savetxt(folder / "in" / name, np.column_stack([AXIS, spectrum(10.0, random)]), delimiter=",")

    measure("1.csv")
    assert "assay = " in pat_monitor("check", live.config).stdout
    with daemon(live.config, live.port):
        until(lambda: scrape(live.port)("pat_prediction"))
        drawn = time_text(stored(live)[0][0].time_us)
        (folder / "lims" / "a.csv").write_text(f"Timestamp;Assay\n{drawn};11,0\n")
        until(lambda: scrape(live.port)("pat_correction_pairs") == 1)
    with daemon(live.config, live.port):
        measure("2.csv")
        until(lambda: scrape(live.port)("pat_prediction"))
        found = scrape(live.port)
    assert (found("pat_readings_total"), found("pat_correction_pairs")) == (1, 1)
    assert found("pat_prediction") > found("pat_prediction_frozen") + 0.2


def test_check_scores_a_live_reading_and_lists_every_problem(live):
    live.start()
    done = pat_monitor("check", live.config)
    assert float(done.stdout.split("assay = ")[1].split()[0]) == pytest.approx(10, abs=0.1)
    assert not (live.folder / "state").exists()

    live.server.set("Shifted", (AXIS + 3).tolist())
    live.config.write_text(
        live.config.read_text()
        + live.stream("missing", 7)
        + live.stream("shifted", 0).replace("Stream0.Axis", "Shifted")
        + live.stream("down", 0).replace('"plant"', '"down"')
        + f'[servers.down]\nurl = "opc.tcp://127.0.0.1:{live.port}"\nsecurity = "none"\n'
    )
    done = pat_monitor("check", live.config, check=False)
    assert done.returncode == 1 and "streams.s0: assay: assay = " in done.stdout
    for where in ("streams.missing: ", "streams.shifted: ", "servers.down: "):
        assert where in done.stderr
