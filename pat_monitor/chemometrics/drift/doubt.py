"""Tell an ordinary lab value from a wrong one, and from a real step. Sizes are in the learner's unit."""

from dataclasses import dataclass
from math import sqrt
from typing import TypeVar

from pat_monitor.chemometrics.arrays import Floats

_WRONG_ODDS = 0.09
_WRONG_SIZE = 5.6  # in standard deviations of the property
_WIDEST = 8.0  # caps the property's deviation, since modest lab mistakes happen on precise analyzers too
_STEP_ODDS = 0.05  # of a step, when the last value was doubted
_SMALL_STEP = 5.0  # standard deviations: two alike values prove a step up to this size; a larger needs three
_THIRD_ODDS = 3.4
_STEP_SLACK = 0.07  # the share by which the values after a step may differ, beyond their noise
_LOST_AFTER = 4  # doubted values in a row

Size = TypeVar("Size", float, Floats)


def density(surprise: Size, variance: Size, dof: float) -> Size:
    """Student's t, without its constant, which is nearly the same for any `dof` from 3 up."""
    height: Size = (1 + surprise * surprise / (dof * variance)) ** (-(dof + 1) / 2) / variance**0.5
    return height


@dataclass(frozen=True, kw_only=True, slots=True)
class Verdict:
    """How likely it is that one lab value is right, wrong, or the first after a step."""

    belief: float  # the chance that the value is right
    step: float  # the chance that it is right and that the bias has jumped
    wrong_density: float


@dataclass(frozen=True, kw_only=True, slots=True)
class RecentSurprises:
    """How far the last lab values were from the corrected prediction, and how much each was doubted."""

    surprise: float = 0.0
    last: float = 0.0  # the chance that the last value was wrong
    before: float = 0.0  # the same for the one before, times how alike the two were
    run: int = 0  # doubted values in a row
    least: float = 0.0  # the smallest surprise in that run

    @property
    def lost(self) -> bool:
        """Whether so many values were doubted, with no step to explain it, that the noise must have grown."""
        return self.run >= _LOST_AFTER

    def weigh(
        self, surprise: float, variance: float, ordinary: float, spread: float
    ) -> tuple[Verdict, "RecentSurprises"]:
        """`ordinary` is the surprise's density if nothing happened, and `spread` the property's deviation."""
        wrong = _WRONG_ODDS * density(
            surprise, _WRONG_SIZE**2 * (1 + min(spread, _WIDEST) ** 2) + variance, 3
        )
        alike = step = 0.0
        if surprise * self.surprise > 0:
            slack = sqrt(2 * variance + (_STEP_SLACK * self.surprise) ** 2)
            alike = density((surprise - self.surprise) / slack, 1.0, 5)
            size = abs(self.surprise) / (_SMALL_STEP * sqrt(variance))
            step = _STEP_ODDS * self.last * (1 / (1 + size**4) + _THIRD_ODDS * self.before) * alike / slack
        total = ordinary + wrong + step
        verdict = Verdict(belief=(ordinary + step) / total, step=step / total, wrong_density=wrong)
        if verdict.step > 0.5:
            # If the step was a run of wrong values after all, the first right one undoes it.
            return verdict, RecentSurprises(surprise=-surprise, last=verdict.step, before=1.0)
        return verdict, RecentSurprises(
            surprise=surprise,
            last=wrong / total,
            before=self.last * alike,
            run=self.run + 1 if verdict.belief < 0.5 else 0,
            least=min(self.least, abs(surprise)) if self.run else abs(surprise),
        )
