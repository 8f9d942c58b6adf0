"""What the demo shows. Every number but the truth comes from the monitor's /metrics."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from pat_simulators.plant import UNIT
from pat_simulators.scenario import Scenario
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from pat_monitor.cli.demo.chart import chart
from pat_monitor.monitoring.alarm_kinds import KINDS

PROPERTY = "product"
_WINDOW_H = 20.0
_RECENT_H = 3.0
_OTHER_LINES = 13  # of the view, beside the chart
_LINES = {"truth": "bold", "frozen": "dark_orange", "corrected": "bold deep_sky_blue1"}
_BADGES = {"alarm": "bold white on red", "warning": "black on yellow"}


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """What the monitor published for one reading, beside the true value."""

    hours: float
    truth: float
    frozen: float
    corrected: float
    residual: float  # Q over its limit
    lab_values: int
    alarms: tuple[str, ...]


class View:
    """The demo's screen. It keeps the last hours of snapshots, and draws them when rich asks."""

    def __init__(self, scenario: Scenario, *, address: str, token: str) -> None:
        self._scenario = scenario
        self.address = address
        self.footer = (
            f"Live page: {address}#token={token}\n"
            "The token in that link lets you acknowledge an alarm. Ctrl-C ends the demo."
        )
        self._snapshots: deque[Snapshot] = deque()
        self._alarms_seen: dict[str, None] = {}

    def add(self, snapshot: Snapshot) -> None:
        self._snapshots.append(snapshot)
        self._alarms_seen |= dict.fromkeys(snapshot.alarms)
        while self._snapshots[0].hours < snapshot.hours - _WINDOW_H:
            self._snapshots.popleft()

    def story(self) -> str:
        """Say what the simulator is doing to the plant."""
        now = np.array([self._snapshots[-1].hours])
        if self._scenario.during("contaminant", now)[0]:
            return "A contaminant is passing through. The spectra no longer fit the calibration."
        if self._scenario.during("fouling", now)[0]:
            return "The probe is fouling. The frozen prediction drifts; lab values correct it."
        return "The plant is healthy. Both predictions follow the truth."

    def line(self) -> str:
        """Put the newest snapshot on one line, for output that isn't a terminal."""
        now = self._snapshots[-1]
        return (
            f"{now.hours:5.1f} h  truth {now.truth:5.2f}  frozen {now.frozen:5.2f}  "
            f"corrected {now.corrected:5.2f}  Q/limit {now.residual:6.2f}  "
            f"alarms: {', '.join(now.alarms) or 'none'}"
        )

    def summary(self) -> str:
        if not self._snapshots:
            return "The demo ended before its first reading."
        return (
            f"Played {self._snapshots[-1].hours:.1f} plant hours. {self._errors()}\n"
            f"Alarms raised: {', '.join(self._alarms_seen) or 'none'}."
        )

    def _errors(self) -> str:
        trusted = [one for one in self._snapshots if one.residual <= 1 and np.isfinite(one.corrected)]
        recent = [one for one in trusted if one.hours > trusted[-1].hours - _RECENT_H]
        if not recent:
            return ""
        errors = np.array([[one.frozen - one.truth, one.corrected - one.truth] for one in recent])
        frozen, corrected = np.sqrt(np.mean(errors**2, axis=0))
        return f"Recent RMS error: frozen {frozen:.2f}, corrected {corrected:.2f} {UNIT}."

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if not self._snapshots:
            yield Text("Waiting for the monitor's first reading...")
            return
        now = self._snapshots[-1]
        hours = np.array([one.hours for one in self._snapshots])
        first_h = max(now.hours - _WINDOW_H, 0)
        lines = [
            (np.array([getattr(one, n) for one in self._snapshots]), style) for n, style in _LINES.items()
        ]
        legend = [(f"   ── {name} {getattr(now, name):5.2f}", style) for name, style in _LINES.items()]

        yield Text.assemble((f"Hour {now.hours:.1f}", "bold"), f"   {now.lab_values} lab values so far")
        yield Text(self.story(), "italic")
        yield Text.assemble(f"\n{PROPERTY}, {UNIT}", *legend)
        yield chart(
            hours,
            lines,
            span=(first_h, first_h + _WINDOW_H),
            width=min(options.max_width, 120),
            height=min(max(console.height - _OTHER_LINES, 4), 18),
        )
        yield Text(f"\n{self._errors()}")
        residual = f"Spectral residual: {now.residual:.2f} times its limit"
        flagged = Text(f"{residual}, so this prediction is flagged", "red")
        yield flagged if now.residual > 1 else Text(residual)
        badges = [Text(f" {name} ", _BADGES[KINDS[name].level]) for name in now.alarms]
        yield Text("Alarms: ") + Text(" ").join(badges or [Text("none")])
        yield Text(f"\n{self.footer}")
