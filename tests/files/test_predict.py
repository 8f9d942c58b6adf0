import io
import json

import numpy as np
import pandas as pd
import pytest

from pat_monitor import Recipe, Samples, fit, save_calibration
from tests.support.parts import data_file, pat_monitor

AXIS = np.arange(1000, 1400, 2)
RANDOM = np.random.default_rng(3)
AMOUNTS = RANDOM.uniform(1, 2, (60, 2))
SPECTRA = AMOUNTS @ np.exp(-(((AXIS - np.array([[1100], [1200]])) / 40) ** 2)) + RANDOM.normal(
    0, 1e-3, (60, 200)
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    samples = Samples(axis=AXIS, spectra=SPECTRA, targets=("fat",), references=AMOUNTS[:, 0])
    save_calibration(fit(samples, Recipe(components=2)), path := tmp_path_factory.mktemp("m") / "m.patcal")
    return path


def predict(model, frame, tmp_path):
    frame.to_csv(tmp_path / "new.csv", index=False)
    return pd.read_csv(io.StringIO(pat_monitor("predict", model, tmp_path / "new.csv").stdout))


def test_each_row_gets_a_result_and_a_flagged_one_its_cause(model, tmp_path):
    rows = np.tile(SPECTRA.mean(axis=0), (5, 1))
    rows[1] += 0.05 * (abs(AXIS - 1350) <= 10)
    rows[2, 7], rows[3], rows[4, 1:] = np.nan, 0.5, np.nan
    results = predict(model, pd.DataFrame(rows, columns=AXIS), tmp_path)
    assert list(results) == "fat fat_low fat_high q q_limit t2 t2_limit leverage status causes".split()  # noqa: SIM905
    assert results["status"].tolist() == ["ok", "high_residual", "not_finite", "flat", "not_finite"]
    assert results["fat"].notna().tolist() == [True, True, False, False, False]
    assert results["fat"][0] == pytest.approx(AMOUNTS[:, 0].mean())
    assert results["causes"].fillna("").tolist() == ["", "1340-1360 (100%)", "", "", ""]


def test_gasoline_results_match_r_alone_or_among_others(tmp_path):
    expected = json.loads(data_file("reference/gasoline_pls.json").read_text())  # R's pls, trained on 50 rows
    frame = pd.read_csv(data_file("gasoline/spectra.csv")).join(pd.read_csv(data_file("gasoline/octane.csv")))
    frame[:50].to_csv(tmp_path / "train.csv", index=False, sep=";", decimal=",")
    pat_monitor("calibrate", tmp_path / "train.csv", "--components", 4, "-o", model := tmp_path / "m.patcal")
    results = predict(model, frame[50:], tmp_path)
    np.testing.assert_allclose(results["octane"], expected["test_predictions"][3], rtol=1e-8)
    np.testing.assert_allclose(results["q"], expected["test_q"][3], rtol=1e-8)
    np.testing.assert_allclose(results["leverage"] - 1 / 50, expected["test_leverage"][3], rtol=1e-8)
    pd.testing.assert_frame_equal(
        predict(model, frame[50:51], tmp_path), results[:1], rtol=1e-12, check_dtype=False
    )


def test_a_soft_sensor_blames_the_tag_and_survives_a_historians_words(tmp_path):
    tags = AMOUNTS @ RANDOM.uniform(1, 2, (2, 8)) + RANDOM.normal(0, 0.01, (60, 8))
    names = tuple(f"TI{n}" for n in range(201, 209))
    samples = Samples(tags=names, tag_values=tags, targets=("y",), references=AMOUNTS[:, 0])
    save_calibration(fit(samples, Recipe(components=2)), tmp_path / "m.patcal")
    frame = pd.DataFrame([tags.mean(axis=0) + 0.3 * np.eye(8)[4], ["Shutdown"] * 8], columns=names)
    frame = frame.assign(Time=["14.03.2026 10:00", "14.03.2026 10:01"], ID=["a", "b"])
    results = predict(tmp_path / "m.patcal", frame.iloc[:, ::-1], tmp_path)
    assert results["timestamp"][1] == "2026-03-14T10:01:00.000000Z"
    assert results["sample_id"].tolist() == ["a", "b"]
    assert results["causes"][0].startswith("TI205 (")
    assert results["status"][1] == "missing_tag"


def test_damage_in_the_last_row_gives_no_results_at_all(model, tmp_path):
    text = pd.DataFrame(np.tile(SPECTRA, (30, 1)), columns=AXIS).to_csv(index=False, float_format="%.4f")
    (tmp_path / "new.csv").write_text(text[:-50])
    (old := tmp_path / "old.csv").write_text("earlier results")
    for output in ([], ["--output", old]):
        done = pat_monitor("predict", model, tmp_path / "new.csv", *output, check=False)
        assert (done.returncode, done.stdout, old.read_text()) == (1, "", "earlier results")
        assert "line 1801" in done.stderr


def test_files_in_a_folder_are_each_matched_by_their_own_axis(model, tmp_path):
    np.savetxt(tmp_path / "rising.csv", np.c_[AXIS, SPECTRA[0]], delimiter=",")
    np.savetxt(tmp_path / "falling.txt", np.c_[np.r_[AXIS, 1400], np.r_[SPECTRA[0], 9]][::-1])
    results = pd.read_csv(io.StringIO(pat_monitor("predict", model, tmp_path).stdout))
    assert results["sample_id"].tolist() == ["falling", "rising"]
    assert results["fat"][0] == results["fat"][1] == pytest.approx(AMOUNTS[0, 0], abs=0.01)
