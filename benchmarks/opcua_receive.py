"""CPU time to receive a reading from node-opcua: our link beside asyncua's subscription.

.venv/bin/python benchmarks/opcua_receive.py [POINTS]
"""

import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from asyncua import Client

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from pat_monitor.opcua.link import Link
from tests.opcua.rig import replayed, server_at, streams_of, trust_server
from tests.support.node_server import NodeServer, node

RATE = 10  # readings a second on each stream, and messages a second


async def measure(readings: list[int]) -> float:
    await asyncio.sleep(3)
    costs = []
    for _ in range(5):
        count, cpu_s = readings[0], time.process_time()
        while readings[0] == count:
            await asyncio.sleep(1.5)
        costs.append(1e6 * (time.process_time() - cpu_s) / (readings[0] - count))
    return statistics.median(costs)


async def ours(url: str, streams: int, security: str, pki_dir: Path) -> float:
    readings = [0]

    async def deliver(delivery):
        readings[0] += len(delivery.readings)

    inputs = streams_of(**{f"s{k}": replayed(k) for k in range(streams)})
    await trust_server(url, pki_dir)
    server = server_at(url, security=security, publish_interval_s=1 / RATE)
    link = Link("plant", server, inputs, pki_dir=pki_dir, resume={}, deliver=deliver)
    task = asyncio.create_task(link.run())
    cost = await measure(readings)
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    return cost


async def stock(url: str, streams: int) -> float:
    readings = [0]

    def changed(_node, value, _data):
        np.asarray(value)
        readings[0] += 1

    async with Client(url, timeout=60, watchdog_intervall=60) as client:
        index = await client.get_namespace_index(node("").removeprefix("nsu=").partition(";")[0])
        nodes = [client.get_node(f"ns={index};s=Stream{k}.Spectrum") for k in range(streams)]
        subscription = await client.create_subscription(100, SimpleNamespace(datachange_notification=changed))
        await subscription.subscribe_data_change(nodes, queuesize=2000, sampling_interval=0)
        return await measure(readings)


async def main(folder: Path, points: int) -> None:
    rows = np.vstack([np.arange(points), np.random.default_rng(0).random((20, points))])
    np.savetxt(folder / "spectra.csv", rows, delimiter=",")
    print("readings a message   asyncua   ours   ours, encrypted   (us of CPU a reading)")
    for streams in (100, 10, 1):
        with NodeServer(csv=folder / "spectra.csv", streams=streams, rate=RATE, secure=True) as server:
            peer = await stock(server.url, streams)
            plain, encrypted = [await ours(server.url, streams, mode, folder) for mode in ("none", "encrypt")]
        print(f"{streams:18} {peer:9.0f} {plain:6.1f} {encrypted:17.1f}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary), int(sys.argv[1]) if sys.argv[1:] else 1024))
