"""The demo from start to end: calibrate, start simulator and daemon, show, and clear up."""

import asyncio
import contextlib
import logging
import secrets
import signal
import tempfile
from pathlib import Path

from pat_simulators.scenario import load_scenario
from pat_simulators.server import PlantServer, serve
from pat_simulators.simulation import Simulation
from rich.console import Console
from rich.live import Live

from pat_monitor.cli.demo import site
from pat_monitor.cli.demo.view import View
from pat_monitor.cli.demo.watch import Observer
from pat_monitor.cli.simulate.actions import this_second_us
from pat_monitor.errors import InputError


async def run_demo(*, seconds: float | None, speed: float, http_port: int | None) -> None:
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)
    console, stop = Console(highlight=False, markup=False, soft_wrap=True), asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    simulation, token = Simulation(load_scenario("demo")), secrets.token_urlsafe(16)
    port, http_port = site.free_port(), http_port or site.free_port()
    address = f"http://127.0.0.1:{http_port}/"
    view = View(simulation.scenario, address=address, token=token)

    with tempfile.TemporaryDirectory(prefix="pat-monitor-demo-") as name:
        folder, log = Path(name), Path(name, "log")
        site.calibrate(folder, simulation)
        site.configure(folder, simulation, port=port, http_port=http_port, token=token)
        console.print("Starting the simulator and the monitor...")
        async with (
            serve(simulation.layout, port) as server,
            site.daemon(folder, log) as daemon,
            asyncio.TaskGroup() as group,
        ):
            observer = Observer(simulation, this_second_us())
            tasks = [
                group.create_task(stop.wait()),
                group.create_task(daemon.wait()),
                group.create_task(_play(server, observer, speed)),
                group.create_task(_show(console, view, server, observer, seconds)),
            ]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()
            failed = daemon.returncode is not None and not stop.is_set()
        if failed:
            raise InputError(f"The demo's monitor stopped. It said:\n{log.read_text()[-2000:].rstrip()}")
    console.print(view.summary())


async def _play(server: PlantServer, observer: Observer, speed: float) -> None:
    await server.wait_for_client()  # or the hours that passed meanwhile would come in a rush
    await server.play(observer.events(), speed=speed, lossless=True)


async def _show(
    console: Console, view: View, server: PlantServer, observer: Observer, seconds: float | None
) -> None:
    await server.wait_for_client()  # once the monitor has subscribed, its HTTP server is up too
    live = Live(view, console=console, auto_refresh=False)
    if not console.is_terminal:
        console.print(view.footer)
    told = None
    with contextlib.suppress(TimeoutError), live if console.is_terminal else contextlib.nullcontext():
        async with (
            asyncio.timeout(seconds),
            contextlib.aclosing(observer.snapshots(view.address)) as snapshots,
        ):
            async for snapshot in snapshots:
                view.add(snapshot)
                if console.is_terminal:
                    live.refresh()
                elif told != (told := (int(snapshot.hours), snapshot.alarms)):
                    console.print(view.line())
