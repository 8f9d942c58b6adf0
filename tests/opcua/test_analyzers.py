"""The shapes in which real analyzers and labs offer their values, on node-opcua."""

import asyncio
import math

import numpy as np
import pytest

from pat_monitor.chemometrics.status import Status
from pat_monitor.opcua.intake import AXIS_READ_S
from pat_monitor.opcua.nodes import ADI
from tests.opcua.rig import now_ms, replayed, until
from tests.support.node_server import node, value


async def test_arrays_of_each_number_type_are_spectra(server, rig, name):
    kinds = {"Float": "f4", "Double": "f8", "Int16": "i2", "UInt16": "u2", "Int32": "i4", "UInt32": "u4"}
    server.set_all(*(value(name(kind), [3, 1, 200], kind) for kind in kinds))
    async with rig(server, **{kind: {"spectrum": node(name(kind))} for kind in kinds}) as link:
        await link.count(len(kinds))
    for kind, dtype in kinds.items():
        (reading,) = link.of(kind)
        assert (list(reading.spectrum), reading.spectrum.dtype, reading.axis) == ([3, 1, 200], dtype, None)


async def test_a_y_array_item_brings_its_axis_even_if_that_changes_unannounced(server, rig, name):
    def axis(**definition):
        keys = {"parent": name("y"), "browse_name": [None, "XAxisDefinition"]}
        return value(name("axis"), definition, "AxisInformation", **keys)

    ends = {"euRange": {"low": 4000, "high": 1000}}
    server.set_all(value(name("y"), [1, 2, 3, 4], "Float"), axis(**ends))
    async with rig(server, s={"spectrum": node(name("y"))}) as link:
        await link.count(1)
        await asyncio.sleep(AXIS_READ_S)
        server.set_all(axis(axisSteps=[1, 2, 4, 8], **ends), value(name("y"), [2, 2, 3, 4], "Float"))
        await link.count(2)
    assert [list(reading.axis) for reading in link.readings] == [[4000, 3000, 2000, 1000], [1, 2, 4, 8]]


async def test_an_xy_array_item_brings_its_axis(server, rig, name):
    server.set(name("xy"), [[1100, 0.5], [1102.5, 0.25]], "XVType")
    async with rig(server, s={"spectrum": node(name("xy"))}) as link:
        await link.count(1)
    assert (list(link.readings[0].axis), list(link.readings[0].spectrum)) == ([1100, 1102.5], [0.5, 0.25])


async def test_an_axis_may_change_before_or_after_its_first_spectrum(server, rig, name):
    x, y, at = name("x"), name("y"), now_ms()
    server.set_all(value(x, [10, 20], time_ms=at), value(y, [1, 1], time_ms=at))
    async with rig(server, s={"spectrum": node(y), "axis": node(x)}) as link:
        await link.count(1)
        server.set_all(
            value(y, [2, 2], time_ms=at + 10),
            value(x, [11, 21], time_ms=at + 20),
            value(y, [3, 3], time_ms=at + 30),
            value(y, [4, 4, 4], time_ms=at + 40),
            value(x, [10, 15, 20], time_ms=at + 50),
        )
        await link.count(4)
    assert [list(one.axis) for one in link.readings] == [[10, 20], [10, 20], [11, 21], [10, 15, 20]]
    assert {reading.status for reading in link.readings} == {0}


async def test_bad_empty_and_identical_values_are_each_a_reading(server, rig, name):
    y, at = name("y"), now_ms()
    server.set(y, [1, 2], time_ms=at)
    async with rig(server, s={"spectrum": node(y)}) as link:
        await link.count(1)
        changes = [([1, 2], "Good"), ([], "Good"), ([1, 2], "BadSensorFailure"), ([1, 2], "Uncertain")]
        changes += [([1, 2], "GoodLocalOverride")]
        server.set_all(*(value(y, v, status=s, time_ms=at + n) for n, (v, s) in enumerate(changes, 1)))
        await link.count(6)
    expected = [0, 0, Status.EMPTY, Status.BAD_QUALITY, Status.UNCERTAIN_QUALITY, 0]
    assert [reading.status for reading in link.readings] == expected


async def test_a_gate_suspends_and_a_batch_labels(server, rig, name):
    y, gate, batch, at = name("y"), name("gate"), name("batch"), now_ms()
    server.set_all(value(gate, True, "Boolean", time_ms=at), value(batch, "A", "String", time_ms=at))
    server.set(y, [0, 0], time_ms=at)
    inputs = {"spectrum": node(y), "gate": node(gate), "batch": node(batch)}
    async with rig(server, s=inputs) as link:
        await link.count(1)
        server.set_all(value(gate, False, "Boolean", time_ms=at + 10), value(y, [1, 0], time_ms=at + 20))
        assert await until(lambda: link.problem("gate")) == "the gate tag is False"
        server.set_all(
            value(batch, "B", "String", time_ms=at + 30),
            value(gate, True, "Boolean", time_ms=at + 40),
            value(y, [2, 0], time_ms=at + 50),
        )
        await link.count(3)
    assert [(one.batch, one.status) for one in link.readings] == [("A", 0), ("A", Status.SUSPENDED), ("B", 0)]
    assert link.problem("gate") is None


async def test_the_adi_preset_follows_the_analyzer_s_cycle_and_verdict(server, rig, name):
    at = now_ms()

    def acquisition(n, cycle=16, result=1, diagnostic=0):
        parameters = {
            "AcquisitionCounter": (n, "UInt32"),
            "ExecutionCycle": (cycle, "Int32"),
            "AcquisitionResultStatus": (result, "Int32"),
            "DiagnosticStatus": (diagnostic, "Int32"),
            "ScaledData": ([n, 1], "Float"),
        }
        keys = {"parent": name("adi") + ".ParameterSet", "time_ms": at + n}
        return [value(name(key), *given, browse_name=[ADI, key], **keys) for key, given in parameters.items()]

    server.ask("adi", name("adi"))
    server.set_all(*acquisition(1))
    async with rig(server, s={"adi": node(name("adi"))}) as link:
        await link.count(1)
        server.set_all(
            *acquisition(2, cycle=8),
            *acquisition(3, cycle=0),
            *acquisition(4, result=2),
            *acquisition(5, diagnostic=1),
            *acquisition(8, cycle=16 + 32768),
            *acquisition(9, cycle=0),
        )
        await link.count(7)
    expected = [0, Status.SUSPENDED, Status.SUSPENDED, Status.BAD_QUALITY, Status.BAD_QUALITY, 0, 0]
    assert link.problem("gate") is None
    assert [reading.status for reading in link.readings] == expected
    assert [(gap.missing, gap.reason) for gap in link.gaps] == [(2, "the analyzer's counter skipped")]


async def test_tags_at_other_rates_are_aligned_and_grow_old(server, rig, name):
    y, slow, at = name("y"), name("slow"), now_ms()
    server.set_all(value(slow, 5, time_ms=at), value(y, [0, 0], time_ms=at))
    tags = {"slow": {"node": node(slow), "max_age_s": 1.0}}
    async with rig(server, s={"spectrum": node(y), "tags": tags}) as link:
        await link.count(1)
        server.set_all(value(slow, 6, time_ms=at + 1500), value(slow, 7, time_ms=at + 2500))
        server.set_all(*(value(y, [n, 0], time_ms=at + 700 * n) for n in range(1, 5)))
        await link.count(5)
    np.testing.assert_equal([reading.tags[0] for reading in link.readings], [5, 5, math.nan, 6, 7])


@pytest.mark.parametrize("settings", [{}, {"poll_s": 0.05}], ids=["subscribed", "polled"])
async def test_a_lab_value_keeps_its_identity_when_it_is_sent_again(server, rig, name, settings):
    assay, drawn, at = name("assay"), name("drawn"), now_ms()
    server.set_all(value(assay, None), value(drawn, None, "DateTime"))
    lab = {"mode": "automatic", "opcua": {"values": {"assay": node(assay)}, "sampled_at": node(drawn)}}
    async with rig(server, settings, s=replayed(lab=lab)) as link:
        await link.more()
        server.set_all(value(drawn, at - 3_600_000, "DateTime", time_ms=at), value(assay, 4.2, time_ms=at))
        (first,) = await until(lambda: link.lab_values)
    async with rig(server, settings, s=replayed(lab=lab)) as link:
        (again,) = await until(lambda: link.lab_values)
    assert (again.value, again.sampled_us) == (first.value, first.sampled_us)
    assert (first.value, first.sampled_us, first.reported_us) == (4.2, (at - 3_600_000) * 1000, at * 1000)


async def test_a_lab_value_does_not_overtake_a_reading_that_waits_for_its_tag(server, rig, name):
    y, tag, assay, at = name("y"), name("tag"), name("assay"), now_ms()
    server.set_all(value(tag, 1, time_ms=at), value(y, [0, 0], time_ms=at), value(assay, None))
    nodes = {"values": {"assay": node(assay)}, "timestamp_is_sampling_time": True}
    inputs = {"spectrum": node(y), "tags": {"t": node(tag)}, "lab": {"mode": "automatic", "opcua": nodes}}
    async with rig(server, s=inputs) as link:
        await link.count(1)
        server.set_all(value(y, [1, 0], time_ms=at + 1), value(assay, 4.2))
        await until(lambda: link.lab_values)
        assert link.numbers() == [0, 1]
