"""Whether readings' timestamps keep pace with their arrivals."""

_JITTER_S, _JITTER_SHARE = 1.0, 0.1  # by which a lead may wander: at once, and of the time that has passed
_MOST_S = 30.0
_PROOF_S, _PROOF_READINGS = 3.0, 3


class Lead:
    """Follows how far timestamps are ahead of a steady clock.

    A clock that is set wrong has a steady lead. A backlog, a wild stamp and a simulation that runs faster
    than real time don't.

    >>> lead = Lead()
    >>> [lead.observe(-240.0, now_s) for now_s in (0, 10, 20)], lead.observe(-180.0, 20)
    ([False, False, True], False)
    """

    def __init__(self) -> None:
        self._lead_s = self._since_s = self._last_s = 0.0
        self._readings = 0
        self.steady = False

    def observe(self, lead_s: float, now_s: float) -> bool:
        """Take one reading's lead, and say whether the lead is steady."""
        # Until it is proven, the lead is held against that of the first reading. From then on it may drift.
        passed_s = now_s - (self._last_s if self.steady else self._since_s)
        self._last_s = now_s
        moved_s = abs(lead_s - self._lead_s)
        if not self._readings or moved_s > _MOST_S or moved_s > _JITTER_S + _JITTER_SHARE * passed_s:
            self._lead_s, self._since_s, self._readings, self.steady = lead_s, now_s, 1, False
        elif self.steady:
            if now_s - self._since_s >= _PROOF_S:
                self._lead_s, self._since_s = lead_s, now_s
        else:
            self._readings += 1
            self.steady = self._readings >= _PROOF_READINGS and passed_s >= _PROOF_S
        return self.steady
