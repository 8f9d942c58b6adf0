"""A calibration whose numbers can be worked out by hand, and a monitor for it with no station or store."""

import numpy as np

from pat_monitor.acquisition.events import Now, Reading
from pat_monitor.chemometrics.calibration import Calibration, Limit, Property
from pat_monitor.chemometrics.model import Model
from pat_monitor.config.streams import Stream
from pat_monitor.monitoring.alarms import AlarmBoard
from pat_monitor.monitoring.calibration_set import CalibrationSet
from pat_monitor.monitoring.input_checks import StreamState
from pat_monitor.monitoring.monitor import Monitor
from pat_monitor.monitoring.pace import Pace
from pat_monitor.monitoring.published import publish
from pat_monitor.monitoring.stream import RunningStream, StreamPlan

TAGS = ("level", "residue")


def at(minutes):
    """A time, from the minutes since 2026-01-01 00:00 UTC."""
    return 1_767_225_600_000_000 + round(minutes * 60_000_000)


def calibration(offset=0.0):
    """assay = level + offset, from 5 to 15 % with an error of 0.1 and an interval of +-0.2.

    Q = residue ** 2, with limits 1 and 4. T2 = ((level - 10) / 2) ** 2, with limits 9 and 16.
    """
    model = Model(
        centre=np.array([10.0, 0.0]),
        coefficients=np.array([[1.0], [0.0]]),
        intercept=np.array([10.0 + offset]),
        rotation=np.array([[0.5], [0.0]]),
        loadings=np.array([[2.0, 0.0]]),
    )
    assay = Property(name="assay", unit="%", low=5.0, high=15.0, error=0.1, dof=50.0, interval=0.2)
    limits = {"q": Limit(warning=1.0, alarm=4.0), "t2": Limit(warning=9.0, alarm=16.0)}
    return Calibration(method="pls", tags=TAGS, model=model, properties=(assay,), limits=limits)


class BareMonitor:
    """A reading each minute. The first stream is the one that is read and looked at."""

    def __init__(self):
        self.monitor, self.minutes = Monitor(AlarmBoard(), recorded=False), 0

    def add(self, name="reactor", live=None, shadow=None, **settings):
        """The calibrations are named "live" and "shadow"."""
        named = {"live": live or calibration()} | ({"shadow": shadow} if shadow else {})
        plan = StreamPlan(
            name=name,
            settings=Stream.model_validate({"tags": {tag: f"s={tag}" for tag in TAGS}} | settings),
            calibration_set=CalibrationSet(
                default=(named["live"].id,),
                shadow=(shadow.id,) if shadow else (),
                names={one.id: role for role, one in named.items()},
            ),
            pending=None,
            calibrations={one.id: one for one in named.values()},
            tag_habits={},
        )
        state = StreamState(pace=Pace(self.now.steady_s, ()))
        self.monitor.streams[name] = RunningStream(plan, state, self.monitor.board)
        self.monitor.streams[name].begin(self.now.wall_us)
        return self

    @property
    def now(self):
        return Now.at(at(self.minutes))

    @property
    def stream(self):
        return next(iter(self.monitor.streams.values()))

    def wait(self, minutes):
        self.minutes += minutes
        self.monitor.tick(self.now)

    def reading(self, level=10.0, residue=0.0, *, status=0, stream=None):
        return Reading(
            stream or self.stream.name, self.now.wall_us, None, None, (level, residue), int(status)
        )

    def read(self, count=1, *tags, **options):
        """Returns the live results of the last reading."""
        for _ in range(count):
            self.wait(1)
            scored = self.monitor.take([self.reading(*tags, **options)], self.now)
        return scored.blocks[0].results

    def published(self):
        return publish(self.stream, *self.stream.publishers()["assay"], self.now)

    def alarms(self):
        return {alarm.kind for alarm in self.monitor.board.listed() if alarm.annunciated}
