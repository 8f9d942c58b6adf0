"""The real daemon never leaves a control system with a stale number that looks live."""

import signal

import pytest
from click.testing import CliRunner

from pat_monitor.cli import group
from tests.opcua.whole import Monitor, analyzer
from tests.support import site
from tests.support.node_server import NodeServer, node, value
from tests.support.site import until

ORDINARY = "CurrentRead | CurrentWrite"  # no StatusWrite or TimestampWrite
BEFORE = -1.0  # on a node before the monitor comes; the true assays are 6 to 14


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    with analyzer(tmp_path_factory.mktemp("analyzer")) as server:
        yield server


def add_nodes(server, name, **settings):
    server.set_all(
        value(f"{name}.Assay", BEFORE, writable=True, **settings),
        value(f"{name}.Valid", False, "Boolean", writable=True),
        value(f"{name}.Beat", 0, "UInt32", writable=True),
    )


def stream(name, *, valid=True, heartbeat=True, more=""):
    """A further stream, which writes to the nodes of that name."""
    lines = [
        f'[streams.{name}]\nserver = "plant"\ncalibrations = ["assay.patcal"]',
        f'spectrum = "{node("Stream0.Spectrum")}"\naxis = "{node("Stream0.Axis")}"',
        f'properties.assay.write_node = "{node(f"{name}.Assay")}"',
        f'properties.assay.valid_node = "{node(f"{name}.Valid")}"' * valid,
        f'write.heartbeat_node = "{node(f"{name}.Beat")}"' * heartbeat,
        more,
    ]
    return "\n".join(lines) + "\n"


def check(monitor, *options):
    result = CliRunner().invoke(group, ["check", str(monitor.config), *options], catch_exceptions=False)
    return result.exit_code, result.output


def last(server, name):
    return (server.writes(name) or [{}])[-1]


def wait_for_beats(server, name, count):
    before = len(server.writes(f"{name}.Beat"))
    until(lambda: len(server.writes(f"{name}.Beat")) >= before + count)


def test_write_back_needs_a_heartbeat_unless_one_is_declined(plant, tmp_path):
    code, said = check(Monitor(tmp_path, plant.url, more=stream("a", heartbeat=False)), "--offline")
    assert code and "write.heartbeat_node" in said and "write.without_heartbeat = true" in said
    for text in (stream("a"), stream("a", heartbeat=False, more="write.without_heartbeat = true")):
        assert check(Monitor(tmp_path, plant.url, more=text), "--offline")[0] == 0


def test_check_refuses_a_node_without_the_status_write_bit(plant, tmp_path):
    add_nodes(plant, "plain", access=ORDINARY)
    add_nodes(plant, "full")
    code, said = check(Monitor(tmp_path, plant.url, more=stream("plain")))
    assert code and "StatusWrite" in said and "write.status_codes = false" in said
    mended = stream("plain", more="write.status_codes = false") + stream("full")
    code, said = check(Monitor(tmp_path, plant.url, more=mended))
    assert code == 0 and "Warning" not in said
    assert plant.writes("plain.Assay") == plant.writes("full.Assay") == []


def test_only_a_node_that_can_be_marked_bad_gets_numbers(plant, tmp_path):
    unfit, fit = ("strict", "dropping"), ("lenient", "unstamped")
    for name, access in zip(
        (*unfit, *fit), (ORDINARY, None, ORDINARY, ORDINARY + " | StatusWrite"), strict=True
    ):
        add_nodes(plant, name, access=access)
    plant.quirk(
        "strict.Assay", refuses_status="BadWriteNotSupported", refuses_timestamp="BadWriteNotSupported"
    )
    plant.quirk("dropping.Assay", drops_status=True)
    plant.quirk("unstamped.Assay", refuses_timestamp="BadUserAccessDenied")
    monitor = Monitor(tmp_path, plant.url, more="".join(map(stream, (*unfit, *fit))))
    with site.daemon(monitor.config, monitor.port):
        until(lambda: last(plant, "lenient.Valid").get("value"))
        wait_for_beats(plant, "lenient", 2)
        for name in unfit:
            assert {write["value"] for write in plant.writes(f"{name}.Assay")} <= {BEFORE}
            assert {write["value"] for write in plant.writes(f"{name}.Valid")} == {False}
            until(lambda name=name: monitor.metric("pat_alarm_active", alarm="write_failed", stream=name))
        for name in fit:
            until(lambda name=name: last(plant, f"{name}.Assay").get("status") == "Good")
            assert not monitor.metric("pat_alarm_active", alarm="write_failed", stream=name)
    assert [last(plant, f"{name}.Assay")["status"] for name in fit] == ["Bad", "Bad"]


def test_the_heartbeat_stops_while_a_value_can_t_be_marked_stale(plant, tmp_path):
    for name in ("locked", "open"):
        add_nodes(plant, name)
    monitor = Monitor(tmp_path, plant.url, more=stream("locked", valid=False) + stream("open"))
    with site.daemon(monitor.config, monitor.port):
        until(lambda: last(plant, "locked.Assay").get("status") == "Good" and plant.writes("locked.Beat"))
        plant.quirk("locked.Assay", refuses_good="BadUserAccessDenied", refuses_status="BadUserAccessDenied")
        wait_for_beats(plant, "open", 2)
        beats = plant.writes("locked.Beat")
        wait_for_beats(plant, "open", 2)
        assert plant.writes("locked.Beat") == beats
        plant.quirk("locked.Assay")
        wait_for_beats(plant, "locked", 1)


def test_a_reload_leaves_nothing_good_where_it_no_longer_writes(plant, tmp_path):
    with NodeServer() as old:
        for server, name in ((old, "moved"), (plant, "moved"), (plant, "bare"), (plant, "kept")):
            add_nodes(server, name)

        def configure(url, status_codes):
            text = f'[servers.control]\nurl = "{url}"\nsecurity = "none"\n' + stream("kept")
            text += stream("moved", more='write.server = "control"')
            monitor.config.write_text(
                start + text + stream("bare", more=f"write.status_codes = {status_codes}")
            )

        monitor = Monitor(tmp_path, plant.url)
        start = monitor.config.read_text()
        configure(old.url, "true")
        with site.daemon(monitor.config, monitor.port) as process:
            for server, name in ((old, "moved"), (plant, "bare"), (plant, "kept")):
                until(lambda server=server, name=name: last(server, f"{name}.Valid").get("value"))
            before = {name: len(plant.writes(f"{name}.Assay")) for name in ("bare", "kept")}
            configure(plant.url, "false")
            process.send_signal(signal.SIGHUP)
            until(lambda: last(plant, "moved.Valid").get("value"))
            assert (last(old, "moved.Assay")["status"], last(old, "moved.Valid")["value"]) == ("Bad", False)
            since = {
                name: {write["status"] for write in plant.writes(f"{name}.Assay")[count:]}
                for name, count in before.items()
            }
            assert since == {"bare": {"Good", "Bad"}, "kept": {"Good"}}
