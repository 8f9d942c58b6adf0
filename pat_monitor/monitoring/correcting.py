"""Apply the corrections that are in force to a block of results."""

from collections.abc import Mapping
from math import inf

import numpy as np

from pat_monitor.chemometrics.arrays import Floats, Ints
from pat_monitor.chemometrics.drift import Features
from pat_monitor.chemometrics.scores import Scores
from pat_monitor.chemometrics.status import UNUSABLE, Status
from pat_monitor.monitoring.lane import Lane
from pat_monitor.monitoring.results import HALF_WIDTH, REVISION, VALUE, offset


@np.errstate(all="ignore")
def correct(
    lanes: Mapping[Lane, list[int]], scores: Scores, times_s: Floats, numbers: Floats, status: Ints
) -> None:
    """Change each lane's rows of `numbers` and `status` in place. What can be is done once for all lanes."""
    for column in range(scores.predictions.shape[1]):
        features, own = Features.of(scores, column, times_s), numbers[:, offset(column) :]
        shifts, half_widths = np.zeros(len(status)), own[:, HALF_WIDTH]
        settings = [(0.0, inf, -inf, inf)] * len(status)
        for lane, places in lanes.items():
            track, known = lane.tracks[column], lane.calibration.properties[column]
            setting = track.revision, lane.limits[column].cap or inf, known.low, known.high
            for place in places:
                settings[place] = setting
            if track.unconfirmed or track.step:
                status[places] |= int(Status.CORRECTION_UNCONFIRMED) * (status[places] & UNUSABLE == 0)
            if track.in_force is not None:
                together = places[-1] - places[0] < len(places)
                rows = slice(places[0], places[-1] + 1) if together else np.array(places)
                shifts[rows], half_widths[rows] = track.in_force.apply(features[rows])
        own[:, REVISION], caps, lows, highs = np.array(settings).T
        values = own[:, VALUE] = features.frozen + np.minimum(np.maximum(shifts, -caps), caps)
        capped = np.abs(shifts) > caps
        if capped.any() or not ((lows <= values) & (values <= highs)).all():
            broken = ~np.isfinite(shifts + values) & (status & UNUSABLE == 0)
            status[capped] |= int(Status.CORRECTION_CAPPED)
            status[(values < lows) | (values > highs)] |= int(Status.OUT_OF_RANGE)
            status[broken] |= int(Status.NOT_FINITE)
            numbers[broken] = np.nan
