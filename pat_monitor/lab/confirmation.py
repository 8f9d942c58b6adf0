"""Whether the lab values bear out a correction, and whether it has taken a step that nothing explains.

A learner may move far on one value, and follows three that agree. Neither is known to be right: the one
may be a slip, and the three may be another reactor's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

LARGE, _MISS = 3.0, 4.0  # in standard errors: a move of the correction, and a lab value's surprise
_FEWEST, _MOST = 11, 21  # surprises, whose median raises the standard error above the calibration's
_FEWEST_AGREED = 3
_MEDIAN_SIZE = 0.6745  # of a standard normal value
_TRACE = 3.0  # the factor by which Q must have changed
_STEP_LAPSES = 60  # lab values that agree with the correction


@dataclass(frozen=True, kw_only=True)
class Confirmation:
    """The state after some lab pairs. Sizes are in the property's unit."""

    unconfirmed: bool = False
    step: float = 0.0  # that the correction has followed, and that left no trace in the readings
    since_step: int = 0  # values that agreed
    moved: float = 0.0  # since the correction was last confirmed
    agreed_surprises: Sequence[float] = ()  # the sizes of the last ones that confirmed it
    agreed_qs: Sequence[float] = ()  # and the Q of their readings
    untraced: float = 0.0  # the part of `moved` that was learned from readings like those
    left: float | None = None  # the last lab value, less the prediction that has learned from it
    surprises: Sequence[float] = ()  # their sizes

    def after(
        self,
        surprise: float,
        move: float,
        *,
        error: float | None,
        q: float | None,
        q_limit: float | None,
        independent: bool = True,
    ) -> "Confirmation":
        """Take a lab value that lay `surprise` from the corrected prediction, and moved that by `move`.

        `error` is the calibration's, and `q_limit` its warning limit. A value that is not `independent` of
        the last one confirms nothing.

        >>> lone = Confirmation().after(3.0, 1.0, error=0.1, q=None, q_limit=None)
        >>> lone.unconfirmed, lone.after(2.0, 1.9, error=0.1, q=None, q_limit=None).unconfirmed
        (True, False)
        """
        sizes = (*self.surprises, *[0.0] * (_FEWEST - len(self.surprises)))
        agreed_size = median(self.agreed_surprises) if len(self.agreed_surprises) >= _FEWEST_AGREED else 0.0
        sigma = max(error or 0.0, median(sizes) / _MEDIAN_SIZE, agreed_size / _MEDIAN_SIZE)
        large, miss = LARGE * sigma, _MISS * sigma
        left, moved = surprise - move, self.moved + move
        last_left = None if self.left is None else self.left - move
        new = replace(
            self,
            moved=moved,
            left=left,
            untraced=self.untraced + (0.0 if _differs(q, self.agreed_qs, q_limit) else move),
            surprises=(*self.surprises, abs(surprise))[-_MOST:],
        )
        undone = abs(surprise + self.moved) <= miss and abs(moved) <= large  # it bears out the earlier one
        seconded = last_left is not None and max(abs(left), abs(last_left)) <= large
        if not independent and self.unconfirmed:
            return new
        if abs(surprise) <= miss or undone or (seconded and independent):
            return new._confirmed(min(abs(surprise), miss), q, sigma)
        contradicted = (
            last_left is not None and left * last_left > 0 and min(abs(left), abs(last_left)) > large
        )
        return replace(new, unconfirmed=abs(moved) > large or contradicted or not self.agreed_surprises)

    def _confirmed(self, surprise: float, q: float | None, sigma: float) -> "Confirmation":
        step, since, qs = self.step, self.since_step + 1, self.agreed_qs
        if abs(self.moved) > _MISS * sigma and self.agreed_surprises:
            if abs(self.untraced) > LARGE * sigma:
                step, since = step + self.moved, 0
            else:  # the readings have changed too, and their Q is the usual one from now on
                qs = ()
        elif step:
            step += self.moved
        if abs(step) <= LARGE * sigma or since >= _STEP_LAPSES:
            step, since = 0.0, 0
        return Confirmation(
            step=step,
            since_step=since,
            agreed_surprises=(*self.agreed_surprises, surprise)[-_MOST:],
            agreed_qs=qs if q is None else (*qs, q)[-_FEWEST:],
            left=self.left,
            surprises=self.surprises,
        )

    def approved(self) -> "Confirmation":
        """A person has vouched for the step."""
        return replace(self, step=0.0, since_step=0)


def _differs(q: float | None, before: Sequence[float], limit: float | None) -> bool:
    if q is None or not before or limit is None:
        return False
    return max(q, median(before)) > max(limit, _TRACE * min(q, median(before)))
