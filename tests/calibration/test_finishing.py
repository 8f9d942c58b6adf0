"""Linear models that were fitted elsewhere."""

import numpy as np
import pytest
from chemotools.scatter import StandardNormalVariate
from sklearn.cross_decomposition import PLSRegression

from pat_monitor import Status
from pat_monitor.chemometrics.calibration import Property
from pat_monitor.chemometrics.fitting.finish import finish_calibration
from pat_monitor.chemometrics.status import OUTLIER
from pat_monitor.chemometrics.steps import Snv
from tests.calibration.cases import AXIS, band, close, mixtures

SAMPLES, NEW = mixtures(60), mixtures(300, seed=1).spectra
SNV = StandardNormalVariate().fit_transform
PLS = PLSRegression(3, scale=False).fit(SNV(SAMPLES.spectra), SAMPLES.references)


def finish(**more):
    return finish_calibration(
        method="pls",
        axis=AXIS,
        steps=[Snv(ddof=0)],
        properties=[Property(name="a")],
        coefficients=PLS.coef_.T,
        intercept=PLS.intercept_,
        centre=SNV(SAMPLES.spectra).mean(axis=0),
        **more,
    )


def test_without_samples_readings_are_unchecked_and_diagnostics_absent():
    scores = finish().predict(NEW)
    close(scores.predictions, PLS.predict(SNV(NEW)), 1e-10)
    assert scores.q is scores.t2 is scores.leverage is None
    assert (scores.status == Status.UNCHECKED).all() and np.isnan(scores.half_widths).all()


@pytest.mark.parametrize("rotation", [PLS.x_rotations_, None])
def test_samples_add_limits_and_change_no_prediction(rotation):
    calibration = finish(samples=SAMPLES, rotation=rotation)
    scores = calibration.predict(NEW)
    close(scores.predictions, PLS.predict(SNV(NEW)), 1e-10)
    assert np.mean(scores.status & OUTLIER > 0) < 0.05
    assert (calibration.predict(NEW + 0.1 * band(1216, 5)).status & Status.HIGH_RESIDUAL).all()
    if rotation is not None:
        close(scores.q, ((SNV(NEW) - PLS.inverse_transform(PLS.transform(SNV(NEW)))) ** 2).sum(axis=1))
