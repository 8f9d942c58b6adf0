"""A scenario's faults, laid over any spectra.

Shapes are drawn along the channels and sized by the spectra's own height, so that one
scenario means the same on another instrument, in other units.
"""

from dataclasses import dataclass, replace

import numpy as np

from pat_simulators.analyzer import bands
from pat_simulators.dynamics import generator
from pat_simulators.records import Block, Floats
from pat_simulators.scenario import (
    Bubbles,
    Contaminant,
    Fouling,
    GradeChange,
    LampChange,
    OpticalEvent,
    Scenario,
    WavelengthShift,
)


@dataclass(frozen=True, kw_only=True)
class Optics:
    """What the faults need to know of the spectra."""

    axis: Floats
    typical: Floats  # a spectrum
    deposit: Floats  # the spectrum of what settles on the probe, with a peak of 1
    decimals: int | None = None  # the analyzer's resolution, where it is known


class Faults:
    """Applies a scenario's analyzer faults to blocks of healthy readings."""

    def __init__(self, scenario: Scenario, optics: Optics) -> None:
        self._scenario = scenario
        self._optics = optics
        self._along = np.linspace(0, 1, len(optics.axis))
        # Percentiles, since real spectra often end in noise.
        self._height = np.ptp(np.percentile(optics.typical, [5, 95])) if len(optics.axis) else 0.0
        self._random = generator(scenario.seed, "faults")
        self._last: Floats | None = None

    def lay_over(self, block: Block, hours: Floats) -> Block:
        """Return `block` as the faulty analyzer gives it. `hours` are its times in the scenario."""
        scenario = self._scenario
        spectra, tags, batch = block.spectra, block.tags, block.batch
        for event in scenario.all_of(OpticalEvent):
            strength = event.strength(hours)
            if (rows := strength > 0).any():
                spectra = spectra.copy()
                spectra[rows] = self._distort(event, spectra[rows], strength[rows, None])
        if (cleaning := scenario.during("cleaning", hours)).any():
            spectra = np.where(cleaning[:, None], spectra * self._along, spectra)  # out of the process
        if spectra is not block.spectra and self._optics.decimals:
            spectra = spectra.round(self._optics.decimals)
        if spectra.size:
            spectra = self._hold(spectra, hours)
        else:
            tags = self._hold(tags, hours)
        for change in scenario.all_of(GradeChange):
            batch = np.where(change.during(hours), change.grade, batch)
        good = block.good & ~scenario.during("bad_quality", hours)
        block = replace(
            block, spectra=spectra, tags=tags, batch=batch, good=good, gate=block.gate & ~cleaning
        )
        silent = scenario.during("silent", hours)
        return block[~silent] if silent.any() else block

    def _hold(self, values: Floats, hours: Floats) -> Floats:
        """Repeat the last live row while the analyzer is frozen."""
        if (frozen := self._scenario.during("frozen", hours)).any():
            known = np.vstack([values[0] if self._last is None else self._last, values])
            values = known[np.maximum.accumulate(np.where(frozen, 0, np.arange(1, len(known))))]
        self._last = values[-1]
        return values

    def _distort(self, event: OpticalEvent, spectra: Floats, strength: Floats) -> Floats:
        along = self._along
        match event:
            case WavelengthShift():
                channels = np.arange(len(along))
                moved = channels - event.channels * strength
                return np.array([np.interp(at, channels, y) for at, y in zip(moved, spectra, strict=True)])
            case Bubbles():
                # A bubble takes the place of some liquid, scatters, and moves during the scan.
                hit = self._random.random(strength.shape) < event.share
                gas = event.size * strength * hit * self._random.uniform(0.3, 1, strength.shape)
                flicker = 0.05 * self._random.standard_normal(spectra.shape)
                return spectra * (1 - gas) + self._height * gas * (1.5 - along + flicker)
            case Fouling():
                unknown = bands(along, (0.3, 0.06, 0.6), (0.75, 0.1, 1.0)) + (1 - along) ** 2
                shape = event.size * ((1 - event.foreign) * self._optics.deposit + event.foreign * unknown)
            case LampChange():
                # Another colour temperature, and other fringes from the bulb's glass.
                shape = event.size * (3 * (along - 0.35) ** 2 - 0.5 + 0.25 * np.sin(40 * along))
            case Contaminant(band_at=None):
                peaks = (0.22, 0.02, 0.6), (0.42, 0.025, 1.0), (0.6, 0.02, 0.7), (0.8, 0.03, 0.8)
                shape = event.size * bands(along, *peaks)
            case Contaminant(band_at=float(centre)):
                axis = self._optics.axis
                shape = event.size * bands(axis, (centre, 0.02 * float(np.ptp(axis)), 1.0))
        distorted: Floats = spectra + self._height * strength * shape
        return distorted
