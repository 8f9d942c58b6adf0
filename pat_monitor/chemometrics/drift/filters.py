"""A bank of RLS filters in Kalman form, each with its own guess at what drifts and how fast.

Coefficients are in the learner's unit. Variances are in each filter's own noise variance, and times in lab intervals.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pat_monitor.chemometrics.arrays import Floats, Ints
from pat_monitor.chemometrics.drift.regressors import LASTING, PASSING

PASSING_LIFE = 1.1

# One row a filter. The first never corrects. The rest were spread evenly over these settings, and then moved
# to suit the development cases of benchmarks/drift_cases.py. `walk` is the variance that the lasting bias gains
# in one lab interval. From `bias` to `curve` are the coefficients' prior variances. The last three say how
# long the coefficients of scores, residuals and curves take to fall back to 1/e, if nothing renews them.
# fmt: off
_SETTINGS = np.array([
    #    walk     bias  passing     gain   misfit    score residual    curve    score residual    curve
    [       0,       0,       0,       0,       0,       0,       0,       0,     100,     430,     580],
    [ 9.2e-06,   0.012,   0.015,     0.7,  0.0025,    0.14,      84,   0.025,     230,     940,     470],
    [   5e-05,   0.042,     1.6,     1.1,     0.1,    0.48,   0.089,   0.053,      42,     170,     390],
    [ 0.00019,   0.041,    0.31,    0.33, 0.00057,   0.052,   0.043,     0.7,     570,    2300,      44],
    [  0.0003,  0.0097,    0.03,     1.4,   0.014,  0.0088,    0.49,     6.3,    3100,   13000,      26],
    [ 0.00057,    0.17,   0.036,    0.26,    0.45,     160,    0.33,  0.0081,     360,    1500,      60],
    [ 0.00075,   0.078,     5.1,   0.058,   0.013,  0.0032,   0.087,   0.052,      76,     310,     280],
    [   0.003,    0.13,    0.07,    0.02,     3.2,    0.11,      28,   0.051,     160,     670,     330],
    [  0.0031,   0.051,     0.7,    0.31,   0.042,     1.8,       3,    0.16,     800,    3300,     160],
    [  0.0046,   0.057,   0.093,   0.042,  0.0048,     0.2,    0.46,      50,    1700,    7000,     140],
    [  0.0097,    0.16,    0.45,   0.038,     0.5,    0.18,   0.062,    0.87,     670,    2700,     190],
    [   0.015,    0.27,     1.1,     8.5,      11,      25,     0.4,    0.26,     130,     540,     210],
    [   0.019,    0.17,  0.0034,    0.16,   0.011,     3.3,     4.1,  0.0087,     270,    1100,     240],
    [   0.047,    0.22,    0.22,     0.3,  0.0025,    0.93,   0.011,     1.3,     480,    2000,     120],
    [   0.069,    0.29,   0.019,   0.013,   0.092,     1.6,     5.1, 0.00062,     310,    1300,    1300],
    [   0.082,    0.37,    0.18,     3.5,     1.8,       2,     3.1,      12,     970,    4000,     110],
    [    0.18,     0.3,    0.14,    0.59,  0.0067,    0.26,    0.56,    0.27,     200,     800,     780],
    [    0.73,       3,       4,   0.095,  0.0015,    0.95,    0.39,    0.17,     100,     430,     580],
    [     1.4,    0.93,    0.49,  0.0042,    0.06,     5.9,  0.0038,     1.1,     420,    1700,      90],
    [      12,     0.8,    0.17,    0.14,  0.0001,      13,     2.5,     3.7,    1200,    5100,      75],
])
# fmt: on
COUNT = len(_SETTINGS)
WALK, _PRIOR = _SETTINGS[:, 0], _SETTINGS[:, 1:8]
PASSING_VARIANCE = _PRIOR[:, PASSING]
_LIFE = np.c_[np.full((COUNT, 2), (np.inf, PASSING_LIFE)), _SETTINGS[:, [8, 9, 8, 9, 10]]]

_OWN_DOF = 6.0
_LARGEST_JUMP = 1e8  # a larger variance would swallow the digits of the others


@dataclass(frozen=True, kw_only=True, slots=True)
class Filters:
    coefficients: Floats  # (filters, columns)
    covariances: Floats  # (filters, columns, columns)

    @classmethod
    def start(cls, kinds: Ints) -> Self:
        prior = _PRIOR[:, kinds]
        return cls(coefficients=np.zeros(prior.shape), covariances=prior[:, :, None] * np.eye(len(kinds)))

    def after(self, intervals: float, kinds: Ints) -> "Filters":
        """Let time pass. All but the lasting bias relax to their prior, so their variance can't wind up."""
        kept = np.exp(-intervals / _LIFE)
        added = _PRIOR * (1 - kept * kept)
        added[:, LASTING] = WALK * intervals
        kept = kept.take(kinds, axis=1)
        covariances = _outer(kept)
        covariances *= self.covariances
        covariances.reshape(COUNT, -1)[:, :: len(kinds) + 1] += added.take(kinds, axis=1)
        return Filters(coefficients=self.coefficients * kept, covariances=covariances)

    def expect(self, row: Floats) -> tuple[Floats, Floats]:
        """Each filter's prediction, and its variance with the noise."""
        return self.coefficients @ row, 1 + np.maximum(self.covariances @ row @ row, 0)

    def update(
        self, row: Floats, surprises: Floats, noise: Floats, belief: float, jump: Floats
    ) -> tuple["Filters", Floats]:
        """Learn a value that is right with chance `belief`, after adding `jump` to the lasting bias's variance.

        Also return the squared surprises over their variances.
        """
        jump = np.minimum(jump, _LARGEST_JUMP) * (WALK > 0)
        towards = self.covariances @ row
        towards[:, LASTING] += jump
        variances = 1 + np.maximum(towards @ row, 0)
        squares = surprises * surprises / (variances * noise)
        # As under Student's t, a value counts for less the further out it lies.
        trust = belief / (variances + squares / _OWN_DOF)
        covariances = _outer(towards * np.sqrt(trust)[:, None])
        np.subtract(self.covariances, covariances, out=covariances)
        covariances[:, LASTING, LASTING] += jump
        coefficients = self.coefficients + towards * (trust * surprises)[:, None]
        return Filters(coefficients=coefficients, covariances=covariances), squares


def _outer(rows: Floats) -> Floats:
    products: Floats = np.einsum("fi,fj->fij", rows, rows)
    return products
