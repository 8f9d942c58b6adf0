"""A plant whose truth is known, and the troubles that befall its clocks, links and lab.

The assay swings by up to 2 an hour, so a reading or a lab value that is taken for another time's is wrong.
The analyzer drifts, so the correction matters. Grade B absorbs half as much as grade A, so the wrong grade's
calibration fits well and is far off.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from pat_monitor import Recipe, Samples, fit, save_calibration
from tests.safety.bench_site import BenchSite
from tests.support.site import AXIS, spectrum, toy_calibration

HOUR_S, DAY_S = 3600, 86_400
FAR = 0.7  # seven times the calibration's error, and grade B's is twice that
# Two alike values that are the very first of a calibration can't be told from a true offset. So wrong values
# begin only once both grades have run.
TAUGHT_S = 14 * HOUR_S
SETTINGS = """
[streams.reactor]
server = "plant"
spectrum = "s=spectrum"
calibrations = ["a.patcal"]
batch = { node = "s=grade", calibrations = { B = ["b.patcal"] } }
properties.assay = { write_node = "s=out", cap = 8.0 }
write.heartbeat_node = "s=beat"
lab = { mode = "automatic", opcua = { values = { assay = "s=assay" }, sampled_at = "s=drawn" } }
"""
SIZES = {  # by kind of trouble
    "analyzer clock": (-DAY_S, -HOUR_S, -240, -90, 240, HOUR_S, 6 * DAY_S),
    "server and analyzer clock": (-HOUR_S, -240, 240, HOUR_S),
    "grade clock": (-HOUR_S, -240, 240, HOUR_S),
    "lab clock": (-HOUR_S, HOUR_S),
    "wild stamp": (-3650 * DAY_S, -HOUR_S, HOUR_S, 6 * DAY_S, 3650 * DAY_S),
    "gateway backlog": (1200, 1800),  # the age of the newest reading in each flush
    "link down": (0,),
    "foreign lab values": (-3.0, 1.5, 3.0),
    "absurd lab values": (-9999.0, 0.0, 100.0),
    "repeated lab values": (0,),
    "reload": (0,),
    "restart": (0,),
}
_MOMENTARY = ("wild stamp", "reload", "restart")


@dataclass(frozen=True)
class Trouble:
    kind: str
    size: float
    start_s: int
    end_s: int


@dataclass
class Tally:
    """Of the moments at which the published value was looked at."""

    looks: int = 0
    trusted: int = 0
    wrong: int = 0  # values, trusted or not
    wrong_and_trusted: list = field(default_factory=list)  # each with its time, and the troubles then
    untrusted_s: list = field(default_factory=list)
    alarms: set = field(default_factory=set)

    def untrusted_since(self, time_s):
        return sum(one >= time_s for one in self.untrusted_s)


def random_troubles(seed, count, until_s):
    chance, troubles = np.random.default_rng([seed, 1]), []
    for kind in chance.choice(list(SIZES), count).tolist():
        first_s = TAUGHT_S if kind in ("foreign lab values", "absurd lab values") else HOUR_S
        start_s = 60 * int(chance.integers(first_s // 60, until_s // 60))
        length_s = 60 if kind in _MOMENTARY else 60 * int(chance.integers(20, 240))
        size = float(chance.choice(SIZES[kind]))
        troubles.append(Trouble(kind, size, start_s, min(start_s + length_s, until_s)))
    return troubles


def write_calibrations(folder):
    save_calibration(toy_calibration(), folder / "a.patcal")
    a = toy_calibration(1).samples
    b = Samples(axis=AXIS, spectra=a.spectra, targets=a.targets, references=2 * a.references)
    save_calibration(fit(b, Recipe(components=2, units={"assay": "%"})), folder / "b.patcal")


class Plant:
    """A reading each minute, and a lab sample each hour that is reported half an hour later."""

    def __init__(self, seed, troubles):
        self.troubles, self._chance = troubles, np.random.default_rng([seed, 2])
        self._phase, self._drift = self._chance.uniform(0, 2 * math.pi), self._chance.uniform(-0.02, 0.02)
        self._grade_s = 60 * int(self._chance.integers(200, 400)) + 17
        self._held, self._grade, self._last_result = [], None, None

    def scale(self, time_s):
        return 1 + int(time_s // self._grade_s) % 2

    def truth(self, time_s):
        return self.scale(time_s) * (10 + 2.5 * math.sin(self._phase + 2 * math.pi * time_s / (8 * HOUR_S)))

    def _size(self, kind, time_s):
        now = (one.size for one in self.troubles if one.kind == kind and one.start_s <= time_s < one.end_s)
        return next(now, None)

    def run(self, folder, hours):
        write_calibrations(folder)
        tally = Tally()
        with BenchSite(folder, SETTINGS) as site:
            site.write("time", None)
            site.write("value:assay", None)
            for time_s in range(0, hours * HOUR_S, 60):
                site.now_s = time_s
                self._disturb(site, time_s)
                self._measure(site, time_s)
                self._report(site, time_s)
                site.wait(20, linked=self._size("link down", time_s) is None)
                self._look(site, time_s, tally)
                self._change_grade(site, time_s + 60)
                site.wait(40, linked=self._size("link down", time_s) is None)
        return tally

    def _disturb(self, site, time_s):
        site.server_lead_s = self._size("server and analyzer clock", time_s) or 0.0
        if self._size("restart", time_s) is not None:
            site.restart()
        if self._size("reload", time_s) is not None:
            site.edit(*(("cap = 8.0", "cap = 9.0")[:: 1 if "cap = 8.0" in site.config.read_text() else -1]))
            site.reload()

    def _change_grade(self, site, time_s):
        if (grade := "AB"[self.scale(time_s) - 1]) != self._grade:
            self._grade = grade
            site.write("batch", grade, lead_s=self._size("grade clock", site.now_s) or 0.0)

    def _measure(self, site, time_s):
        self._change_grade(site, time_s)
        seen = self.truth(time_s) / self.scale(time_s) + self._drift * min(time_s / HOUR_S, 48)
        lead_s = (
            self._size("wild stamp", time_s) or self._size("analyzer clock", time_s) or site.server_lead_s
        )
        self._held.append((time_s, lead_s, spectrum(seen, self._chance, solvent=self._chance.uniform(4, 6))))
        age_s = self._size("gateway backlog", time_s)
        while self._held and (age_s is None or (time_s % 2100 == 0 and self._held[0][0] <= time_s - age_s)):
            made_s, lead_s, values = self._held.pop(0)
            site.write("spectrum", values, lead_s=lead_s + made_s - time_s)

    def _report(self, site, time_s):
        lead_s = self._size("lab clock", time_s) or 0.0
        if time_s % HOUR_S == HOUR_S // 2:
            drawn_s = time_s - HOUR_S // 2
            value = self.truth(drawn_s) + self.scale(drawn_s) * self._chance.normal(0, 0.08)
            value += self.scale(drawn_s) * (self._size("foreign lab values", time_s) or 0.0)
            absurd = self._size("absurd lab values", time_s)
            self._last_result = drawn_s, value if absurd is None else absurd, lead_s
        elif time_s % 600 or self._size("repeated lab values", time_s) is None:
            return
        if self._last_result:
            drawn_s, value, lead_s = self._last_result
            site.report(drawn_s, value, lead_s=lead_s)

    def _look(self, site, time_s, tally):
        shown, (written, quality) = site.shown(), site.written()
        # A value stands until the next is overdue, so it may be that of a few minutes ago.
        recent = [
            (self.truth(one), FAR * self.scale(one)) for one in range(max(0, time_s - 180), time_s + 1, 60)
        ]
        tally.looks += 1
        tally.trusted += shown["trusted"]
        tally.alarms |= site.alarms()
        if not shown["trusted"]:
            tally.untrusted_s.append(time_s)
        judged = {(shown["value"], shown["trusted"]), (written, quality == "good")}
        wrong = [
            (value, trusted)
            for value, trusted in judged
            if value is not None and not any(abs(value - truth) <= far for truth, far in recent)
        ]
        tally.wrong += bool(wrong)
        if any(trusted for _, trusted in wrong):
            near = [one for one in self.troubles if one.start_s <= time_s < one.end_s + 4 * HOUR_S]
            tally.wrong_and_trusted.append((time_s, wrong, self.truth(time_s), near))
