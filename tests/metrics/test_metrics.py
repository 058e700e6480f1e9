import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn import metrics as sklearn_metrics
from sklearn.linear_model import LogisticRegression
from statsmodels.stats.proportion import proportion_confint

from softscore.metrics.calibration import (
    compute_brier_score,
    compute_calibration_slope,
    compute_log_loss,
)
from softscore.metrics.classification import (
    compute_balanced_accuracy,
    compute_f1,
    compute_precision,
    compute_recall,
)
from softscore.metrics.confidence_intervals import estimate_proportion
from softscore.metrics.logistic import fit_logistic, to_probability
from softscore.metrics.psi import compute_g_test_p_value, compute_psi_terms
from softscore.metrics.ranking import compare_aucs, compute_auc, compute_gini, compute_ks


def simulate_loans(seed, loan_count=300):
    """Return labels and their true log-odds, which are rounded so that there are ties."""
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(-1, 1, loan_count).round(1)
    return (rng.random(loan_count) < to_probability(log_odds)).astype(int), log_odds


@pytest.mark.parametrize("seed", range(20))
def test_point_estimates_match_scikit_learn_and_scipy(seed):
    labels, log_odds = simulate_loans(seed)
    pd = to_probability(log_odds)
    is_declined = log_odds > -0.5
    expected_auc = sklearn_metrics.roc_auc_score(labels, log_odds)
    expected_ks = stats.ks_2samp(log_odds[labels == 1], log_odds[labels == 0]).statistic
    comparisons = [
        (compute_auc(labels, log_odds), expected_auc),
        (compute_gini(labels, log_odds), 2 * expected_auc - 1),
        (compute_ks(labels, log_odds), expected_ks),
    ]
    for compute_metric, reference_metric, predictions in [
        (compute_brier_score, sklearn_metrics.brier_score_loss, pd),
        (compute_log_loss, sklearn_metrics.log_loss, pd),
        (compute_precision, sklearn_metrics.precision_score, is_declined),
        (compute_recall, sklearn_metrics.recall_score, is_declined),
        (compute_f1, sklearn_metrics.f1_score, is_declined),
        (compute_balanced_accuracy, sklearn_metrics.balanced_accuracy_score, is_declined),
    ]:
        expected = reference_metric(labels, predictions)
        comparisons.append((compute_metric(labels, predictions), expected))
    for estimate, expected in comparisons:
        assert estimate.value == pytest.approx(expected)
        assert estimate.low < estimate.value < estimate.high


def test_compare_aucs_matches_covariance_over_all_pairs():
    labels, scores = simulate_loans(1)
    noisy_scores = scores + np.random.default_rng(2).normal(size=len(scores)).round(1)
    concordance = np.array(
        [
            np.sign(values[labels == 1, None] - values[labels == 0]) / 2 + 0.5
            for values in (scores, noisy_scores)
        ]
    )
    _, bad_count, good_count = concordance.shape
    covariance = np.cov(concordance.mean(2)) / bad_count + np.cov(concordance.mean(1)) / good_count
    expected_gain = concordance[0].mean() - concordance[1].mean()
    standard_error = np.sqrt([1, -1] @ covariance @ [1, -1])
    expected_interval = stats.norm.interval(0.95, expected_gain, standard_error)

    difference = compare_aucs(labels, scores, noisy_scores)
    auc = compute_auc(labels, scores)

    assert (difference.gain.low, difference.gain.high) == pytest.approx(expected_interval)
    expected_p_value = 2 * stats.norm.sf(abs(expected_gain) / standard_error)
    assert difference.p_value == pytest.approx(expected_p_value)
    assert auc.high - auc.value == pytest.approx(1.959964 * np.sqrt(covariance[0, 0]))


def test_compare_aucs_finds_no_difference_for_same_ranking():
    labels, scores = simulate_loans(1)
    assert compare_aucs(labels, scores, 2 * scores).p_value == 1


def test_calibration_slope_matches_statsmodels():
    labels, log_odds = simulate_loans(3, 2000)
    reference = sm.Logit(labels, sm.add_constant(1.5 * log_odds)).fit(disp=0)
    expected = (reference.params[1], *reference.conf_int()[1])
    slope = compute_calibration_slope(labels, to_probability(1.5 * log_odds))
    assert (slope.value, slope.low, slope.high) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("count", "total"), [(0, 9), (3, 40), (40, 40)])
def test_estimate_proportion_matches_wilson_interval(count, total):
    estimate = estimate_proportion(count, total)
    expected = proportion_confint(count, total, method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(expected)


@pytest.mark.parametrize(
    "compute_metric",
    [
        compute_auc,
        compute_ks,
        lambda labels, log_odds: compute_brier_score(labels, to_probability(log_odds)),
        lambda labels, log_odds: compute_f1(labels, log_odds > -0.5),
        lambda labels, log_odds: compute_balanced_accuracy(labels, log_odds > -0.5),
    ],
    ids=["auc", "ks", "brier", "f1", "balanced_accuracy"],
)
def test_intervals_have_about_95_percent_coverage(compute_metric):
    true_value = compute_metric(*simulate_loans(0, 400_000)).value
    estimates = [compute_metric(*simulate_loans(seed, 3000)) for seed in range(1, 300)]
    coverage = np.mean([estimate.low <= true_value <= estimate.high for estimate in estimates])
    assert 0.9 < coverage < 0.99


def test_psi_and_g_test_match_scipy():
    expected_counts = np.array([50.0, 30.0, 20.0])
    observed_counts = np.array([70.0, 70.0, 60.0])
    forward_divergence = stats.entropy(expected_counts, observed_counts)
    backward_divergence = stats.entropy(observed_counts, expected_counts)
    psi = compute_psi_terms(expected_counts, observed_counts).sum()
    assert psi == pytest.approx(forward_divergence + backward_divergence)
    g_test = stats.chi2_contingency([expected_counts, observed_counts], lambda_="log-likelihood")
    assert compute_g_test_p_value(expected_counts, observed_counts) == pytest.approx(g_test.pvalue)


@pytest.fixture
def regression_problem():
    """A design matrix, labels and weights. The first coefficient is 1, and the second is -1."""
    rng = np.random.default_rng(0)
    design = rng.normal(1, 1, (500, 6))
    sample_weight = rng.uniform(0.5, 2, 500)
    labels = (rng.random(500) < to_probability(design[:, 0] - design[:, 1] - 1)).astype(int)
    return design, labels, sample_weight


def test_fit_logistic_matches_scikit_learn(regression_problem):
    intercept, coefficients = fit_logistic(*regression_problem, prior_std=0.5, tolerance=1e-13)
    reference = LogisticRegression(alpha=4, tol=1e-10).fit(*regression_problem)
    expected = [*reference.intercept_, *reference.coef_[0]]
    assert [intercept, *coefficients] == pytest.approx(expected, abs=1e-4)


def test_fit_logistic_enforces_signs(regression_problem):
    _, coefficients = fit_logistic(*regression_problem, signs=np.ones(6, int))
    assert coefficients[1] == 0
