import numpy as np
import pytest
from scipy import stats

from pat_monitor.chemometrics.drift.named import t_975
from pat_monitor.chemometrics.drift.validation import WINDOW, recalibration_advised, validate


def judge(differences, error=1.0):
    differences = np.asarray(differences, float)
    return validate(differences, np.zeros(len(differences)), np.full(len(differences), 2.0), error, 100)


@pytest.mark.parametrize(
    ("dof", "tolerance"), [(2.5, 0.015), (3, 0.01), (10, 1e-4), (59, 1e-6), (50_000, 1e-6)]
)
def test_the_95_percent_point_matches_scipy_from_the_fewest_pairs_that_give_an_interval(dof, tolerance):
    assert t_975(dof) == pytest.approx(stats.t.ppf(0.975, dof), rel=tolerance)


@pytest.mark.parametrize("dof", [1, 2.5, 10, 59, 50_000])
@pytest.mark.parametrize("size", [0, 0.01, 0.9, 2, 6, 300])
def test_p_values_match_scipy_far_into_the_tails(dof, size):
    differences = size + (size + 0.01) * np.linspace(-1, 1, 20)
    result = validate(differences, np.zeros(20), np.ones(20), 1.0, dof)
    assert result.bias_p == pytest.approx(stats.ttest_1samp(differences, 0).pvalue, rel=1e-7, abs=0)
    assert result.sep_p == pytest.approx(stats.f.sf(differences.var(ddof=1), 19, dof), rel=1e-7, abs=0)


def test_statistics_match_scipy_on_the_last_finite_pairs():
    rng = np.random.default_rng(0)
    lab = rng.normal(10, 2, 100)
    predicted = 0.95 * lab + 0.6 + 0.3 * rng.standard_normal(100)
    result = validate(np.r_[predicted, np.nan], np.r_[lab, 1], np.ones(101), 0.25, 40)
    predicted, lab = predicted[-WINDOW:], lab[-WINDOW:]
    differences, line = predicted - lab, stats.linregress(predicted, lab)
    expected = {
        "n": WINDOW,
        "bias": differences.mean(),
        "bias_p": stats.ttest_1samp(differences, 0).pvalue,
        "sep": differences.std(ddof=1),
        "sep_p": stats.f.sf(differences.var(ddof=1) / 0.25**2, WINDOW - 1, 40),
        "rmsep": np.sqrt(np.mean(differences**2)),
        "slope": line.slope,
        "slope_p": 2 * stats.t.sf(abs(line.slope - 1) / line.stderr, WINDOW - 2),
    }
    assert {name: getattr(result, name) for name in expected} == pytest.approx(expected)


def test_figures_that_the_pairs_cannot_give_are_absent():
    assert judge([]).bias is None
    assert (judge([1]).sep, judge([1, 2]).slope, judge([1, 1, 1]).slope) == (None, None, None)
    assert judge([1, 2, 3], error=None).chart is None
    assert judge([0, 1] * 5, error=None).chart.difference_limit == pytest.approx(3 / 1.128)


@pytest.mark.parametrize(
    ("differences", "rules"),
    [
        ([0.5, -0.5, 1], set()),
        ([0, -3.1], {"beyond_3_sigma"}),
        ([-1, 2.1, 0, 2.1], {"two_of_three_beyond_2_sigma"}),
        ([-2.1, 0, 2.1], set()),
        ([0.1] * 8, set()),
        ([0.1] * 9, {"nine_on_one_side"}),
        ([-1.9, 1.9], {"moving_range"}),
        ([1.9] * 4, {"ewma"}),
    ],
)
def test_each_chart_rule_signals_on_its_own_pattern(differences, rules):
    assert judge(differences).chart.signals == rules


def test_probation_needs_17_of_20_inside_the_interval():
    assert judge([0] * 19).probation == "pending"
    assert judge([3] * 3 + [0] * 17).probation == "passed"
    assert judge([3] * 4 + [0] * 16).probation == "failed"


def test_healthy_hourly_labs_disagree_less_than_once_a_year():
    """benchmarks/drift_alarms.py runs longer, and with less tidy errors."""
    differences = np.random.default_rng(1).standard_normal(3 * 8760)
    # An alarm lasts for at least three pairs, unless they lie far out on the other side.
    ends = range(WINDOW, len(differences), 3)
    assert sum(judge(differences[end - WINDOW : end]).disagrees for end in ends) < 3


def test_an_offset_or_scatter_disagrees_and_clears_but_four_wrong_values_do_not():
    assert not judge([0] * 30 + [1e6] * 4).disagrees
    assert judge([0] * 30 + [-4] * 5).disagrees
    assert judge([1.5] * 20).disagrees
    assert judge([5, -5] * 6).disagrees
    assert not judge([4] * 10 + [0] * 10).disagrees


def test_recalibration_is_advised_for_a_poor_correction_or_a_large_one():
    noise = stats.norm.ppf(np.linspace(0.01, 0.99, WINDOW))
    spoiled = np.where(np.arange(WINDOW) % 10, noise, 1e3)
    assert not recalibration_advised(judge(noise + 3), judge(noise))
    assert not recalibration_advised(judge(spoiled), judge(spoiled))
    assert not recalibration_advised(judge(noise[:20] + 9), judge(noise[:20]))
    assert recalibration_advised(judge(noise + 4), judge(noise))
    assert recalibration_advised(judge(2.5 * noise), judge(2.5 * noise))
