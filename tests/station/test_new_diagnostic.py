"""A diagnostic that is added where it is computed is stored, and moves no other number."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from pat_monitor import Recipe, Samples, Status, fit, save_calibration
from pat_monitor.chemometrics import model
from pat_monitor.chemometrics.scores import Scores
from pat_monitor.store.readings import results_of
from tests.support.site import AXIS, Rig, spectrum


def two_properties():
    random = np.random.default_rng(3)
    makeup = random.uniform([5, 3], [15, 7], (60, 2))
    spectra = np.array([spectrum(assay, random, solvent=solvent) for assay, solvent in makeup])
    references = makeup + random.normal(0, 0.1, makeup.shape)
    samples = Samples(axis=AXIS, spectra=spectra, targets=("assay", "solvent"), references=references)
    return fit(samples, Recipe(components=2))


def test_a_fifth_diagnostic_is_stored_beside_rows_that_lack_it(tmp_path, monkeypatch):
    calibration = two_properties()
    save_calibration(calibration, tmp_path / "assay.patcal")
    with Rig(
        tmp_path, 'lab = { mode = "automatic", method = "bias", forgetting = 1, window_s = 120 }'
    ) as rig:
        drawn_us = rig.read(4, 8.0, solvent=4.0)
        older = results_of(rig.rows(), calibration)

        four, given = Scores.diagnostics.fget, (*calibration.model.diagnostics, "twice_q")
        monkeypatch.setattr(model.Model, "diagnostics", given)
        monkeypatch.setattr(model, "DIAGNOSTICS", (*model.DIAGNOSTICS, "twice_q"))
        monkeypatch.setattr(Scores, "diagnostics", property(lambda one: four(one) | {"twice_q": 2 * one.q}))
        rig.restart()
        rig.read(3, 8.0, solvent=6.0)
        rig.lab(drawn_us, 8.4)  # its window holds rows of both kinds
        rig.read(1, 12.0, solvent=6.0)
        rig.read(1, status=Status.BAD_QUALITY)
        rig.restart()

        found = results_of(rig.rows(), calibration)
        for name in ("value", "frozen", "half_width", "revision"):
            assert_array_equal(getattr(found, name)[:4], getattr(older, name))
        for name, column in older.diagnostics.items():
            assert_array_equal(found.diagnostics[name][:4], column)
        assert_allclose(found.frozen, [[8, 4]] * 4 + [[8, 6]] * 3 + [[12, 6], [np.nan] * 2], atol=0.1)
        assert_allclose(found.value[7] - found.frozen[7], [(8.4 - found.frozen[2:5, 0].mean()) / 2, 0])
        assert_array_equal(found.revision[4:8], [[0, 0]] * 3 + [[1, 0]])
        expected = np.r_[[np.nan] * 4, 2 * found.diagnostics["q"][4:8], np.nan]
        assert np.isfinite(expected[4:8]).all()
        assert_array_equal(found.diagnostics["twice_q"], expected)
        assert_array_equal(rig.results().diagnostics["twice_q"], expected)

        monkeypatch.undo()  # a release that doesn't know it still reads the rest
        assert_array_equal(results_of(rig.rows(), calibration).value, found.value)
