"""An imported or moved model gives its source's numbers, or is refused.

Expected values are the answers of SciPy and scikit-learn.
"""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.signal import savgol_filter
from sklearn.cross_decomposition import PLSRegression

from pat_monitor import InputError, Recipe, Samples, Status, fit, from_pipeline, load_calibration, transfer
from pat_monitor.cli import group
from tests.support.parts import data_file, pat_monitor

RISING, FALLING = slice(None), slice(None, None, -1)
DERIVATIVE = ("--preprocess", "savgol:11:2:1")


@pytest.fixture(scope="module")
def spectra():
    return pd.read_csv(data_file("gasoline/spectra.csv")).rename(columns=float).copy()


@pytest.fixture(scope="module")
def octane():
    return pd.read_csv(data_file("gasoline/octane.csv"))["octane"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def derivative(table, **settings):
    return pd.DataFrame(savgol_filter(table, 11, 2, 1, **settings), columns=table.columns)


def snv(table):
    return table.sub(table.mean(axis=1), axis=0).div(table.std(axis=1), axis=0)


def export_model(preprocessed, octane, order=RISING, shift=0.0):
    """Fit a PLS as another program would, write its coefficients, and return its predictions."""
    model = PLSRegression(4, scale=False).fit(preprocessed.to_numpy(), octane)
    intercept = model.predict(np.zeros((1, preprocessed.shape[1]))).item() + shift
    terms = ["intercept", *preprocessed.columns[order]]
    pd.DataFrame({"term": terms, "octane": [intercept, *model.coef_[0][order]]}).to_csv("b.csv", index=False)
    return model.predict(preprocessed.to_numpy()).ravel()


def run_import(training, *options):
    if training is not None:
        training.to_csv("train.csv", index=False)
        options += ("--spectra", "train.csv")
    return CliRunner().invoke(group, ["import", "b.csv", "--output", "m.patcal", *options])


def assert_imported(done, spectra, expected):
    assert done.exit_code == 0, done.output
    found = load_calibration("m.patcal").predict(spectra).predictions[:, 0]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def assert_refused(done, advice):
    assert done.exit_code != 0
    assert advice in done.output


@pytest.mark.parametrize("listed", [RISING, FALLING])
@pytest.mark.parametrize("exported", [RISING, FALLING])
@pytest.mark.parametrize("fitted", [RISING, FALLING])
def test_lab_values_decide_the_sign_of_a_derivative(spectra, octane, fitted, exported, listed):
    expected = export_model(derivative(spectra.iloc[:, fitted]), octane, exported)
    assert_imported(run_import(spectra.iloc[:, listed].assign(octane=octane), *DERIVATIVE), spectra, expected)


@pytest.mark.parametrize(
    ("fitted", "listed", "along"), [(FALLING, RISING, "falling"), (RISING, FALLING, "rising")]
)
def test_without_lab_values_opposite_orders_are_asked_about(spectra, octane, fitted, listed, along):
    expected = export_model(derivative(spectra.iloc[:, fitted]), octane)
    assert_refused(run_import(spectra.iloc[:, listed], *DERIVATIVE), "--derivative-along")
    stated = ("--spectra", "train.csv", "--derivative-along", along)
    pat_monitor("import", "b.csv", *DERIVATIVE, *stated, "--output", "m.patcal")
    results = pd.read_csv(io.StringIO(pat_monitor("predict", "m.patcal", "train.csv").stdout))
    np.testing.assert_allclose(results["octane"], expected, atol=1e-4)


def test_a_stated_direction_that_the_lab_values_contradict_is_refused(spectra, octane):
    export_model(derivative(spectra), octane)
    done = run_import(spectra.assign(octane=octane), *DERIVATIVE, "--derivative-along", "falling")
    assert_refused(done, "misses the references")


def test_coefficients_in_no_order_are_asked_about(spectra, octane):
    export_model(derivative(spectra.iloc[:, FALLING]), octane, np.random.default_rng(0).permutation(401))
    assert_refused(run_import(None, *DERIVATIVE), "--derivative-along")


@pytest.mark.parametrize("order", [RISING, FALLING])
def test_a_shared_order_is_followed_and_a_falling_one_is_named(spectra, octane, order):
    expected = export_model(derivative(spectra.iloc[:, order]), octane)
    done = run_import(spectra.iloc[:, order], *DERIVATIVE)
    assert_imported(done, spectra, expected)
    assert ("along the falling axis" in done.output) == (order == FALLING)


def test_a_second_derivative_has_no_direction(spectra, octane):
    falling = spectra.iloc[:, FALLING]
    expected = export_model(pd.DataFrame(savgol_filter(falling, 11, 2, 2), columns=falling.columns), octane)
    assert_imported(run_import(spectra, "--preprocess", "savgol:11:2:2"), spectra, expected)


@pytest.mark.parametrize("cut_first", [True, False])
def test_when_a_range_was_cut_is_found_from_lab_values_or_asked_about(spectra, octane, cut_first):
    expected = export_model(
        snv(spectra.loc[:, 1000:1600]) if cut_first else snv(spectra).loc[:, 1000:1600], octane
    )
    assert_refused(run_import(spectra, "--preprocess", "snv"), "--preprocess range:1000:1600")
    assert_imported(run_import(spectra.assign(octane=octane), "--preprocess", "snv"), spectra, expected)
    steps = ["--preprocess=range:1000:1600", "--preprocess=snv"][RISING if cut_first else FALLING]
    assert_imported(run_import(spectra, *steps), spectra, expected)


def test_a_miss_that_is_mostly_an_offset_is_refused(spectra, octane):
    export_model(spectra, octane, shift=1.0)  # octane's spread is 1.5, and the model's error 0.2
    assert_refused(run_import(spectra.assign(octane=octane)), "Check the intercept")


def test_a_model_without_spectra_says_that_it_is_not_trusted(spectra, octane):
    export_model(spectra, octane)
    assert "trust_unchecked = true" in run_import(None).output


def test_a_pipeline_is_not_given_an_axis_or_tags_in_another_order_than_its_own(spectra, octane):
    model = PLSRegression(4).fit(spectra.iloc[:, FALLING].rename(columns=str), octane)
    with pytest.raises(InputError, match="another order"):
        from_pipeline(model, axis=spectra.columns, targets="octane", training=spectra)
    tags = spectra.iloc[:, [50, 150]].set_axis(["flow", "temp"], axis=1)
    with pytest.raises(InputError, match="in the order flow, temp"):
        from_pipeline(PLSRegression(2).fit(tags, octane), tags=["Temp", "Flow"], targets="octane")


def test_a_pipeline_that_misses_its_references_is_refused(spectra, octane):
    model = PLSRegression(4).fit(spectra.to_numpy()[:, FALLING], octane)
    with pytest.raises(InputError, match="misses the references"):
        from_pipeline(model, axis=spectra.columns, targets="octane", training=spectra, references=octane)


def test_a_pipelines_training_columns_are_matched_by_wavelength(spectra, octane):
    model = PLSRegression(4).fit(spectra.to_numpy(), octane)
    training = spectra.iloc[:, FALLING].rename(columns="{:g} nm".format)
    calibration = from_pipeline(model, axis=spectra.columns, targets="octane", training=training)
    assert np.mean(calibration.predict(spectra).status == 0) > 0.8


def corn(instrument, rows=slice(None), **more):
    table = pd.read_csv(data_file(f"corn/{instrument}.csv"))
    return Samples(axis=table.columns.astype(float), spectra=table.to_numpy()[rows], **more)


@pytest.fixture(scope="module", params=["pls", "pca"])
def on_m5(request):
    if request.param == "pca":
        return fit(corn("m5"), Recipe(method="pca"))
    protein = pd.read_csv(data_file("corn/properties.csv"))["protein"].to_numpy()
    return fit(corn("m5", targets=("protein",), references=protein), Recipe(components=8))


def test_a_transfer_with_the_instruments_swapped_is_refused(on_m5):
    with pytest.raises(InputError, match="its own instrument first"):
        transfer(on_m5, corn("mp5", slice(20)), corn("m5", slice(20)))


def test_a_transfer_whose_rows_do_not_pair_up_is_refused(on_m5):
    with pytest.raises(InputError, match="pair up"):
        transfer(on_m5, corn("m5", slice(20)), corn("mp5", np.random.default_rng(0).permutation(20)))


def test_contaminated_transfer_samples_do_not_blind_the_limits(on_m5):
    first, second = corn("m5", slice(24)), corn("mp5", slice(24))
    band = 0.05 * np.exp(-(((first.axis - 1700) / 20) ** 2))
    some = np.arange(24)[:, None] % 4 == 0
    moved = transfer(on_m5, *(Samples(axis=s.axis, spectra=s.spectra + some * band) for s in (first, second)))
    assert (moved.predict(corn("mp5", slice(24, None)).spectra + band).status & Status.HIGH_RESIDUAL).all()
