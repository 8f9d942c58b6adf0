"""Self-tuning RLS: many filters with different drift rates, averaged by how well each predicts the lab."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from pat_monitor.chemometrics.arrays import Floats
from pat_monitor.chemometrics.drift.contract import LEARNER_VERSION, Correction, Uncorrected
from pat_monitor.chemometrics.drift.features import Features
from pat_monitor.chemometrics.drift.named import LinearCorrection
from pat_monitor.chemometrics.drift.pace import Pace
from pat_monitor.chemometrics.drift.packing import pack

_LASTING, _PASSING, _SLOPE = np.array(
    list(product((0, 0.003, 0.03, 0.3, 3), (0, 0.5, 3), (0, 0.02, 0.2, 1)))
).T


@dataclass(frozen=True, kw_only=True, slots=True)
class SelfTuningLearner:
    states: Floats
    covariances: Floats
    noise: Floats
    evidence: Floats
    pace: Pace
    run: int = 0
    weight: float = 1.0

    @classmethod
    def start(cls, components: int, error: float | None) -> Self:
        prior = np.c_[30 * _LASTING, _PASSING, np.repeat(_SLOPE[:, None], components, axis=1)]
        return cls(
            states=np.zeros(prior.shape),
            covariances=prior[:, :, None] * np.eye(2 + components),
            noise=np.full(len(prior), (error or 0.0) ** 2),
            evidence=np.r_[3.0, np.zeros(len(prior) - 1)],
            pace=Pace(),
        )

    def learn(self, features: Features, value: float) -> Self:
        time_s = float(features.time_s[0])
        pace = self.pace.after(time_s)
        waited = min((time_s - (self.pace.last_s or time_s)) * pace.intervals_per_s, 100)
        x = np.r_[1, 1, features.latent[0]]
        keep = np.exp(-waited / np.r_[np.inf, 2, np.full(len(x) - 2, 100)])
        added = np.c_[_LASTING, _PASSING, np.repeat(_SLOPE[:, None], len(x) - 2, axis=1)]
        added *= np.r_[waited, 1 - keep[1:] ** 2]
        states = self.states * keep
        covariances = self.covariances * np.outer(keep, keep) + added[:, :, None] * np.eye(len(x))
        surprise = value - float(features.frozen[0]) - states @ x
        noise = self.noise if self.noise.all() else surprise**2 + 1e-300
        shares = self._shares()
        variance = 1 + covariances @ x @ x
        size = float(shares @ surprise / np.sqrt(shares @ (variance * noise)))
        side = 0 if abs(size) < 3 else 1 if size > 0 else -1
        run = self.run + side if side * self.run > 0 else side
        weight = 1.0 if not side or abs(run) >= 3 else (3 / size) ** 4
        if abs(run) >= 3:
            covariances[1:, 0, 0] += (surprise**2 / noise)[1:]
        towards = covariances @ x
        total = towards @ x + 1 + variance * (1 / max(weight, 1e-12) - 1)
        gain = towards / total[:, None]
        squares = surprise**2 / (variance * noise)
        return replace(
            self,
            states=states + gain * surprise[:, None],
            covariances=covariances - towards[:, :, None] * towards[:, None, :] / total[:, None, None],
            noise=np.maximum(noise * (0.93 + 0.07 * np.minimum(squares, 9)), 1e-300),
            evidence=0.97 * self.evidence
            - weight * (np.log(variance * noise) / 2 + 3 * np.log1p(squares / 5)),
            pace=pace,
            run=run,
            weight=weight,
        )

    def _shares(self) -> Floats:
        shares: Floats = np.exp(self.evidence - self.evidence.max())
        return shares / shares.sum()

    @property
    def correction(self) -> Correction:
        if self.pace.last_s is None:
            return Uncorrected()
        shares = self._shares()
        merge = np.eye(self.states.shape[1])[1:]
        merge[0, :2] = 1, 0.6
        return LinearCorrection(
            method="rls",
            centre=0.0,
            spread=0.0,
            time_s=self.pace.last_s,
            growth_per_s=self.pace.intervals_per_s * float(shares @ (_LASTING + 0.1 * _PASSING + 0.01)),
            noise_width=2.1 * float(shares @ self.noise) ** 0.5,
            coefficients=merge @ (shares @ self.states),
            covariance=merge @ np.tensordot(shares, self.covariances, 1) @ merge.T,
        )

    def to_bytes(self) -> bytes:
        return pack("self-tuning", LEARNER_VERSION, self)
