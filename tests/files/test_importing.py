"""Expected values are the answers of scikit-learn and chemotools."""

import io

import numpy as np
import pandas as pd
import pytest
from chemotools import baseline, derivative, feature_selection, physics, regression, scale, scatter, smooth
from sklearn import linear_model, preprocessing
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline

from pat_monitor import InputError, Status, load_calibration, save_calibration
from pat_monitor.files.importing.coefficients import read_coefficients
from pat_monitor.files.importing.pipelines import from_pipeline
from pat_monitor.files.read_options import DEFAULTS
from tests.support.parts import data_file, pat_monitor

AXIS = np.arange(1100.0, 1340, 2)
RANDOM = np.random.default_rng(7)
AMOUNTS = RANDOM.uniform(1, 2, (80, 3))
BANDS = np.exp(-(((AXIS - np.array([[1150], [1210], [1270]])) / 25) ** 2))
X = (0.2 + 0.2 * AMOUNTS @ BANDS) * RANDOM.normal(1, 0.01, (80, 1)) + RANDOM.normal(0, 5e-4, (80, len(AXIS)))
Y = AMOUNTS[:, :2] * [10, 0.1]
TRAIN, NEW = slice(60), slice(60, None)
SNV, Scaler = scatter.StandardNormalVariate, preprocessing.StandardScaler

PIPELINES = {
    "pls": [PLSRegression(4, scale=False)],
    "scaled pls": [PLSRegression(4)],
    "chemotools pls": [scale.ParetoScaler(), regression.PLSRegression(3)],
    "snv, derivative": [SNV(), derivative.SavitzkyGolay(11, 2, 1), Scaler(with_std=False), PLSRegression(3)],
    "range, msc": [
        feature_selection.RangeCut(1120, 1300, AXIS),
        scatter.MultiplicativeScatterCorrection(),
        PLSRegression(3),
    ],
    "emsc": [scatter.ExtendedMultiplicativeScatterCorrection(interferences=BANDS[2:]), PLSRegression(2)],
    "smoothing": [
        smooth.SavitzkyGolayFilter(9, 2),
        smooth.MeanFilter(5),
        scale.NormScaler(),
        PLSRegression(3),
    ],
    "detrend": [baseline.PolynomialCorrection(2), scale.BandScaler(20, 30), PLSRegression(3)],
    "baseline": [baseline.AsLs(), PLSRegression(3)],
    "absorbance": [
        physics.IntensityConversion("transmittance", "absorbance"),
        scale.PointScaler(3),
        PLSRegression(3),
    ],
    "scaling before snv": [Scaler(), SNV(), preprocessing.MinMaxScaler(), PLSRegression(3, scale=False)],
    "pcr": [PCA(4), linear_model.LinearRegression()],
    "scaled pcr": [Scaler(), PCA(4, whiten=True), preprocessing.RobustScaler(), linear_model.Ridge()],
    "ridge": [preprocessing.Normalizer("l1"), "passthrough", make_pipeline(Scaler(), linear_model.Ridge())],
    "lasso": [preprocessing.MaxAbsScaler(), linear_model.Lasso(0.001, tol=0.1)],
    "some wavelengths": [
        Scaler(),
        feature_selection.IndexSelector([25, 55, 85]),
        linear_model.LinearRegression(),
    ],
}


@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.parametrize("name", PIPELINES)
def test_an_imported_pipeline_agrees_with_its_source_on_new_rows(tmp_path, name, trained):
    pipeline = make_pipeline(*PIPELINES[name]).fit(X[TRAIN], Y[TRAIN])
    more = {"training": X[TRAIN], "references": Y[TRAIN]} if trained else {}
    save_calibration(from_pipeline(pipeline, axis=AXIS, targets=["a", "b"], **more), tmp_path / "m.patcal")
    scores = load_calibration(tmp_path / "m.patcal").predict(X[NEW])
    np.testing.assert_allclose(scores.predictions, pipeline.predict(X[NEW]), rtol=1e-9)
    assert (scores.status & Status.UNCHECKED).all() != trained
    assert np.isfinite(scores.half_widths).all() == trained


def test_training_spectra_give_limits_that_catch_a_contaminant():
    pls = PLSRegression(4, scale=False).fit(X[TRAIN], Y[TRAIN, 0])
    calibration = from_pipeline(pls, axis=AXIS, targets="a", training=X[TRAIN])
    scores = calibration.predict(X[NEW])
    residuals = X[NEW] - pls.inverse_transform(pls.transform(X[NEW]))
    np.testing.assert_allclose(scores.q, (residuals**2).sum(axis=1), rtol=1e-8)
    assert np.count_nonzero(scores.status & Status.HIGH_RESIDUAL) <= 2
    assert (calibration.predict(X[NEW] + 0.01 * (abs(AXIS - 1320) < 5)).status & Status.HIGH_RESIDUAL).all()


def test_a_data_frame_names_the_tags_or_the_axis():
    tags = pd.DataFrame(AMOUNTS * [1, 100, 1e4], columns=["flow", "temp", "pressure"])
    y = AMOUNTS[:, 0] + AMOUNTS[:, 2] + X[:, 0]
    pipeline = make_pipeline(Scaler(), SelectKBest(f_regression, k=2), linear_model.Ridge())
    search = GridSearchCV(pipeline, {"ridge__alpha": [0.1, 1]}).fit(tags[TRAIN], y[TRAIN])
    calibration = from_pipeline(search, targets="y", training=tags[TRAIN][["temp", "pressure", "flow"]])
    assert calibration.tags == ("flow", "pressure")
    found = calibration.predict(tags=dict(tags[NEW])).predictions[:, 0]
    np.testing.assert_allclose(found, search.predict(tags[NEW]), rtol=1e-9)
    pls = PLSRegression(2).fit(pd.DataFrame(X, columns=[f"{a:g} nm" for a in AXIS]), y)
    assert from_pipeline(pls, targets="y").axis.tolist() == AXIS.tolist()


class Doubled(Scaler):
    def transform(self, x):
        return 2 * super().transform(x)


@pytest.mark.parametrize(
    ("parts", "named"),
    [
        ([smooth.MedianFilter(), PLSRegression()], "MedianFilter"),
        ([preprocessing.FunctionTransformer(np.sqrt), PLSRegression()], "FunctionTransformer"),
        ([Doubled(), PLSRegression()], "Doubled"),
        ([scatter.MultiplicativeScatterCorrection(weights=AXIS), PLSRegression()], "MultiplicativeScatter"),
        ([PCA(3), SNV(), PLSRegression()], "StandardNormalVariate"),
        ([RandomForestRegressor(2)], "RandomForestRegressor"),
        ([linear_model.PoissonRegressor()], "PoissonRegressor"),
    ],
)
def test_an_unknown_step_is_refused_by_name(parts, named):
    with pytest.raises(InputError, match=named):
        from_pipeline(make_pipeline(*parts).fit(X, Y[:, 0]), axis=AXIS, targets="a")


def test_a_wrong_description_of_the_pipeline_is_refused():
    pls = PLSRegression().fit(X, Y)
    for model, arguments, message in [
        (PLSRegression(), {"axis": AXIS, "targets": "a"}, "not fitted"),
        (pls, {"axis": AXIS[1:], "targets": ["a", "b"]}, "takes 120 inputs"),
        (pls, {"axis": AXIS, "targets": "a"}, "predicts 2 properties"),
        (pls, {"targets": ["a", "b"]}, "either the axis"),
    ]:
        with pytest.raises(InputError, match=message):
            from_pipeline(model, **arguments)


@pytest.mark.parametrize(
    "content",
    [
        '"","fat.5 comps"\n"(Intercept)",7.5\n"1100 nm",0.5\n"1102 nm",-1.5\n"1104 nm",2\n',
        '"","x"\n"(Intercept)",7.5\n"`1100`",0.5\n"`1102`",-1.5\n"`1104`",2\n',
        ",Estimate,Std. Error,t value,Pr(>|t|)\n"
        "(Intercept),7.5,1,1,0\nX1100,0.5,1,1,0\nX1102,-1.5,1,1,0\nX1104,2,1,1,0\n",
        ",term,coef\n0,1100,0.5\n1,1102,-1.5\n2,1104,2\n3,const,7.5\n",
        "Model 7\n\nWavelength;Water;Fat\n1100;1;0,5\n1102;1;-1,5\n1104;1;2\nB0;1;7,5\n",
        "fat,term\n7.5,Intercept\n0.5,1100\n-1.5,1102\n2,1104\n8.5,Total\n",
        "Details,Values\nterm,fat\nIntercept,7.5\n1100,0.5\n1102,-1.5\n1104,2\n",
        "1100\t0.5\n1102\t-1.5\n1104\t2\nOffset\t7.5\n",
        "intercept,1100,1102,1104\n7.5,0.5,-1.5,2\n",
        "Y,B0,1100,1102,1104\nwater,1,1,1,1\nfat,7.5,0.5,-1.5,2\n",
    ],
)
def test_coefficients_are_read_as_packages_export_them(tmp_path, content):
    (path := tmp_path / "b.csv").write_text(content)
    table = read_coefficients(path, ["fat"], DEFAULTS)
    assert (table.targets, table.tags, table.axis.tolist()) == (["fat"], [], [1100, 1102, 1104])
    assert (table.intercept.tolist(), table.values.tolist()) == ([7.5], [[0.5], [-1.5], [2]])


def predictions(model, path):
    return pd.read_csv(io.StringIO(pat_monitor("predict", model, path).stdout))


def test_import_has_limits_only_with_training_spectra_and_notices_wrong_preprocessing(tmp_path):
    pipeline = make_pipeline(SNV(), PLSRegression(3)).fit(X[TRAIN], Y[TRAIN, 0])
    intercept = pipeline[1].predict(np.zeros((1, len(AXIS))))[0]
    pd.DataFrame({"fat": [intercept, *pipeline[1].coef_[0]]}, ["(Intercept)", *AXIS]).to_csv(
        tmp_path / "b.csv"
    )
    pd.DataFrame(X[TRAIN], columns=AXIS).assign(Fat=Y[TRAIN, 0]).to_csv(tmp_path / "train.csv", index=False)
    pd.DataFrame(X[NEW], columns=AXIS).to_csv(new := tmp_path / "new.csv", index=False)
    command = ("import", "b.csv", "--output", model := tmp_path / "m.patcal")

    assert (
        "no residual or leverage limits"
        in pat_monitor(*command, "--preprocess", "snv:0", cwd=tmp_path).stderr
    )
    bare = predictions(model, new)
    pat_monitor(*command, "--preprocess", "snv:0", "--spectra", "train.csv", cwd=tmp_path)
    full = predictions(model, new)
    for results in (bare, full):
        np.testing.assert_allclose(results["fat"], pipeline.predict(X[NEW]), rtol=1e-9)
    assert bare[["q", "q_limit", "t2", "fat_low"]].isna().all(axis=None)
    assert set(bare["status"]) == {"unchecked"}
    assert full[["q", "q_limit", "t2", "t2_limit", "leverage", "fat_low"]].notna().all(axis=None)
    assert (
        "misses the references"
        in pat_monitor(*command, "--spectra", "train.csv", cwd=tmp_path, check=False).stderr
    )


def test_an_intercept_is_never_assumed_and_scaled_tags_are_honoured(tmp_path):
    (tmp_path / "b.csv").write_text("tag,y,mean,scale\nflow,2,10,4\ntemp,-1,50,5\n")
    (tmp_path / "new.csv").write_text("temp,flow\n60,12\n")
    command = ("import", "b.csv", "--output", "m.patcal")
    assert "--intercept" in pat_monitor(*command, cwd=tmp_path, check=False).stderr
    pat_monitor(*command, "--intercept", "100", "--target", "y", cwd=tmp_path)
    assert predictions(tmp_path / "m.patcal", tmp_path / "new.csv")["y"].tolist() == [99]


def test_an_imported_pls_gets_its_own_cross_validated_error_and_keeps_its_name(tmp_path):
    spectra, references = data_file("corn/m5.csv"), data_file("corn/properties.csv")
    x, y = pd.read_csv(spectra), pd.read_csv(references)["protein"]
    model = PLSRegression(4, scale=False).fit(x.to_numpy(), y)
    intercept = model.predict(np.zeros((1, x.shape[1]))).item()
    table = pd.DataFrame({"term": ["intercept", *x.columns], "protein": [intercept, *model.coef_[0]]})
    table.to_csv(tmp_path / "b.csv", index=False)
    common = "import", tmp_path / "b.csv", "--output", tmp_path / "a.patcal"
    pat_monitor(*common, "--spectra", spectra, "--reference", references)
    expected = np.sqrt(np.mean((cross_val_predict(model, x.to_numpy(), y, cv=10).ravel() - y) ** 2))
    assert load_calibration(tmp_path / "a.patcal").properties[0].error == pytest.approx(expected, rel=1e-6)
    assert "under: 'protein'" in pat_monitor(*common, "--target", "oil", check=False).stderr
