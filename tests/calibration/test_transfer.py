from dataclasses import replace

import numpy as np
import pytest

from pat_monitor import InputError, Recipe, Status, fit, transfer
from pat_monitor.chemometrics.status import OUTLIER
from tests.calibration.cases import AXIS, band, corn, mixtures, predict


def rmse(calibration, samples):
    return np.sqrt(np.mean((predict(calibration, samples).predictions - samples.references) ** 2))


def on_second_instrument(samples, axis=AXIS):
    """A shifted axis, another gain and a sloping background."""
    spectra = [0.9 * np.interp(axis + 1.2, AXIS, row) + axis / 5000 for row in samples.spectra]
    return replace(samples, axis=axis, spectra=spectra)


def test_corn_protein_moves_to_mp5_within_1_3_times_its_error():
    m5, mp5 = (
        replace(s, targets=("protein",), references=s.references[:, 2]) for s in (corn("m5"), corn("mp5"))
    )
    errors = []
    for seed in range(5):
        train, test = np.split(np.random.default_rng(seed).permutation(80), [60])
        calibration = fit(m5.take(train), Recipe(components=8))
        moved = transfer(calibration, m5.take(train[:30]), mp5.take(train[:30]))
        errors.append(
            [rmse(calibration, m5.take(test)), rmse(moved, mp5.take(test)), rmse(calibration, mp5.take(test))]
        )
    own, transferred, untransferred = np.mean(errors, axis=0)
    assert transferred < 1.3 * own < untransferred


@pytest.mark.parametrize("axis", [AXIS, AXIS[::-1], np.arange(1001.0, 1238.0, 1.5)])
def test_a_moved_calibration_passes_normal_readings_and_still_sees_a_contaminant(axis):
    calibration = fit(mixtures(), Recipe(preprocess=("range:1010:1100", "range:1110:1230", "savgol:7:2:1")))
    pairs, new = mixtures(20, seed=1), mixtures(200, seed=2)
    moved = transfer(calibration, pairs, on_second_instrument(pairs, axis))
    assert rmse(moved, on_second_instrument(new, axis)) < 1.2 * rmse(calibration, new)
    assert np.mean(predict(moved, on_second_instrument(new, axis)).status & OUTLIER > 0) < 0.05
    dirty = on_second_instrument(replace(new, spectra=new.spectra + 0.1 * band(1216, 5)), axis)
    assert (predict(moved, dirty).status & Status.HIGH_RESIDUAL).all()


def test_spectra_pair_by_id_and_wrong_pairs_are_refused():
    calibration, pairs = fit(mixtures()), mixtures(20, seed=1).take(np.arange(20))
    backwards = on_second_instrument(pairs).take(np.arange(20)[::-1])
    assert not transfer(calibration, pairs, backwards).summary.warnings
    with pytest.raises(InputError, match="Check that the samples pair up"):
        transfer(calibration, pairs, replace(backwards, ids=None))
    with pytest.raises(InputError, match="has 20 spectra and the second 19"):
        transfer(calibration, pairs, mixtures(19))
