import asyncio
import contextlib

import numpy as np
import psutil
import pytest
from asyncua import Client, ua
from pat_simulators import nodes
from pat_simulators.records import moment
from pat_simulators.scenario import Scenario
from pat_simulators.server import serve
from pat_simulators.simulation import Simulation

from tests.support.parts import free_port
from tests.support.simulation import played

BAD_SPELL = {"kind": "bad_quality", "start_h": 1, "duration_h": 0.1}
SCENARIO = Scenario.model_validate({"duration_h": 4, "period_s": 60, "events": [BAD_SPELL]})


@contextlib.asynccontextmanager
async def connected():
    port = free_port()
    async with serve(Simulation(SCENARIO).layout, port) as server, Client(nodes.url(port)) as client:
        index = await client.get_namespace_index(nodes.NAMESPACE)
        yield server, client, lambda name: client.get_node(ua.NodeId(name, index))


class Heard(list):
    def datachange_notification(self, node, value, data):
        if data.monitored_item.Value.SourceTimestamp:
            self.append((node.nodeid.Identifier, data.monitored_item.Value))

    def of(self, name):
        return [value for node, value in self if node == name]


async def test_a_late_client_gets_every_reading_and_lab_result_as_simulated():
    run, results = played(SCENARIO)
    heard = Heard()
    async with connected() as (server, client, node):
        playing = asyncio.create_task(server.play(Simulation(SCENARIO).events(), speed=1e9, lossless=True))
        await asyncio.sleep(0.2)
        assert server.readings == 0
        assert await node(nodes.AXIS).read_value() == list(range(1100, 1701, 2))
        subscription = await client.create_subscription(20, heard)
        names = [nodes.SPECTRUM, nodes.TRUTH + "product", nodes.SAMPLED_AT, nodes.LAB + "product"]
        await subscription.subscribe_data_change([node(name) for name in names], queuesize=100)
        await playing
        async with asyncio.timeout(30):
            while len(heard.of(nodes.TRUTH + "product")) < len(run) or len(heard.of(nodes.SPECTRUM)) < 235:
                await asyncio.sleep(0.02)

    good = [one for one in heard.of(nodes.SPECTRUM) if one.StatusCode.is_good()]
    np.testing.assert_array_equal([one.Value.Value for one in good], run.spectra[run.good])
    assert [one.SourceTimestamp for one in good] == [moment(time) for time in run.times_us[run.good].tolist()]
    assert {one.StatusCode.name for one in heard.of(nodes.SPECTRUM)} == {"Good", "BadSensorFailure"}
    assert [one.Value.Value for one in heard.of(nodes.TRUTH + "product")] == run.truth[:, 0].tolist()
    assert [one.Value.Value for one in heard.of(nodes.SAMPLED_AT)] == [moment(r.sampled_us) for r in results]
    assert [(one.SourceTimestamp, one.Value.Value) for one in heard.of(nodes.LAB + "product")] == [
        (moment(result.reported_us), result.values["product"]) for result in results
    ]
    times = [
        value.SourceTimestamp for name, value in heard if name in (nodes.SPECTRUM, nodes.LAB + "product")
    ]
    assert times == sorted(times)


async def test_only_the_control_nodes_can_be_written():
    async with connected() as (_, _, node):
        output = node(nodes.OUTPUT + "product")
        await output.write_value(19.5, ua.VariantType.Float)
        assert await output.read_value() == 19.5
        with pytest.raises(ua.uaerrors.BadNotWritable):
            await node(nodes.TRUTH + "product").write_value(1.0)


async def test_it_listens_on_loopback_only_and_takes_no_login():
    port = free_port()
    async with serve(Simulation(SCENARIO).layout, port):
        sockets = psutil.Process().net_connections()
        assert [one.laddr.ip for one in sockets if one.laddr.port == port] == ["127.0.0.1"]
        client = Client(nodes.url(port))
        client.set_user("admin")
        client.set_password("anything")
        with pytest.raises(ua.uaerrors.BadIdentityTokenRejected):
            await client.connect()


async def test_plant_time_runs_no_faster_than_the_speed():
    simulation = Simulation(Scenario(duration_h=0.1))
    async with serve(simulation.layout, free_port()) as server:
        began = asyncio.get_running_loop().time()
        await server.play(simulation.events(), speed=700)
        assert asyncio.get_running_loop().time() - began >= 0.499  # 350 s from the first reading to the last
        assert server.readings == 36
