"""The filter's stages, each against an independent computation or a simulated truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.signal import lfilter

from skhetfa._covariance.solvers.closed_days import CALENDAR_WINDOW_ROWS, count_open_rows
from skhetfa._covariance.solvers.constants import BLOCK_ROWS
from skhetfa._covariance.solvers.correlation import (
    PrincipalSubspace,
    ResidualCorrelation,
    blend_recent_correlations,
)
from skhetfa._covariance.solvers.ewma import (
    EWMA,
    DiscountedSum,
    HalfLives,
    compute_horizon_weights,
)
from skhetfa._covariance.solvers.factors import FactorTracker, InitialFactorModel
from skhetfa._covariance.solvers.forecasts import CovarianceBatch
from skhetfa._covariance.solvers.jumps import JumpDetector, detect_reversals
from skhetfa._covariance.solvers.lead_lag import add_low_rank_term
from skhetfa._covariance.solvers.low_rank import draw_gaussian
from skhetfa._covariance.solvers.near_duplicates import fit_near_duplicate_factors
from skhetfa._covariance.solvers.screening import StaleRunDetector
from skhetfa._covariance.solvers.shrinkage import EncompassingWeight
from skhetfa._covariance.solvers.spanned_hedges import find_spanned_hedges
from skhetfa._covariance.solvers.student_t import SkewedStudentT
from skhetfa._covariance.solvers.volatility import (
    IdiosyncraticVarianceTracker,
    compute_volatility_inflation,
)


@pytest.fixture
def rng(seed):
    return np.random.default_rng(seed)


def make_covariance_batch(rng, n_series):
    loadings, residual = rng.standard_normal((2, 1, 2, n_series))
    factor_covariance = np.array([[[1.0, 0.3], [0.3, 2.0]]])
    return CovarianceBatch(loadings, factor_covariance, residual, rng.uniform(1, 2, (1, n_series)))


def build_dense_matrix(batch):
    loadings, residual = batch.loadings[0], batch.residual_loadings[0]
    systematic = loadings.T @ batch.factor_covariance[0] @ loadings
    return systematic + residual.T @ residual + np.diag(batch.diagonal[0])


def test_discounted_sum_matches_lfilter_in_any_batches(rng):
    rows, stage = rng.standard_normal((200, 3)), DiscountedSum((2.0, 30.0), 3)
    totals = np.concatenate([stage.advance(batch) for batch in np.split(rows, [1, 140])])
    for index, decay in enumerate(0.5 ** (1 / np.array([2, 30]))):
        expected = lfilter([0, 1 - decay], [1, -decay], rows, axis=0)
        assert_allclose(totals[:, index], expected, atol=1e-12)


def test_ewma_moves_from_its_prior_to_the_observed_rows():
    rows, weights = np.full((3000, 2), 5.0), np.tile([1.0, 0.0], (3000, 1))
    averages = EWMA((3.0, 100.0), 2).advance(rows, weights, prior=2.0)
    assert_allclose(averages[0], 2)
    assert_allclose(averages[8, -1, 0], 3.5, rtol=0.02)  # the prior is worth eight rows
    assert_allclose(averages[-1], [[5, 2], [5, 2]])


def test_stage_copy_is_independent(rng):
    stage = EWMA((3.0,), 2)
    stage.copy().advance(rng.standard_normal((5, 2)), np.ones((5, 2)), 0.0)
    assert_array_equal(stage.values.total, 0)


def test_horizon_weights_match_iterated_forecasts(rng):
    half_lives, initial = HalfLives(), rng.uniform(1, 3, 4)
    averages, forecasts = initial.copy(), []
    for _ in range(30):
        forecasts.append(averages.mean())
        averages += (1 - 0.5 ** (1 / np.array(half_lives.variances))) * (forecasts[-1] - averages)
    weights = compute_horizon_weights(half_lives, range(4, 31))
    assert_allclose(weights.linear @ initial, np.sum(forecasts[3:]))
    assert_allclose(initial @ weights.bilinear @ initial, np.sum(np.square(forecasts[3:])))


@pytest.mark.parametrize("horizon", [10**6, 10**18, 10**30])
def test_distant_horizon_weights_are_the_stationary_distribution(horizon):
    rates = 1 - 0.5 ** (1 / np.array(HalfLives().variances))
    weights = compute_horizon_weights(HalfLives(), range(horizon, horizon + 1))
    assert_allclose(weights.linear, 1 / rates / (1 / rates).sum())


@pytest.mark.parametrize(("slope", "expected"), [(-0.3, 0), (0.2, 0.4), (0.7, 1)])
def test_encompassing_weight_is_twice_the_slope(rng, slope, expected):
    differences, noise = rng.standard_normal((2, 300, 100))
    weights = EncompassingWeight(300.0).advance(differences, slope * differences + noise)
    assert_allclose(weights[[0, -1], 0, 0], [1, expected], atol=0.04)


def test_stale_runs_are_relative_to_each_series(rng):
    rows = rng.standard_normal((400, 2))
    rows[:, 1] *= rng.random(400) < 0.2
    rows[-11], rows[-10:] = 1.0, 0.0
    lengths = StaleRunDetector(300.0, 2).advance(rows)
    assert_array_equal(lengths[-10:].T, [np.arange(10), np.zeros(10)])


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [(9900, -99, True), (99, -0.99, True), (0.7, -0.7, True), (-50, 20, False), (30, 30, False)],
)
def test_detect_reversals(first, second, expected):
    assert detect_reversals(np.array([first]), np.array([second]))[0] == expected


@pytest.mark.parametrize(
    ("returns", "counted"),
    [
        ([5, 1], [0, 0]),  # below the jump threshold
        ([20, 1], [6 + 19 / 10, 0]),  # capped
        ([20, -20], [0, 0]),  # reversed
        ([20, 15], [6 + 19 / 10, 15]),  # confirmed
        ([400, 1], [6 + 19 / 10, 0]),  # a regime break that is not confirmed
        ([400, 30], [150, 30]),  # and one that is
    ],
)
def test_jump_variance(returns, counted):
    values, half_lives = np.ones((2, 10)), HalfLives()
    values[:, 0] = returns
    detector = JumpDetector(half_lives, 10)
    detector.advance(values, np.full(10, np.sqrt(np.pi / 2)))  # magnitudes of 1
    decay = 0.5 ** (1 / np.array(half_lives.variances))
    expected = (1 - decay) * (decay * counted[0] ** 2 + counted[1] ** 2)
    assert_allclose(detector.variances[:, 0], expected, atol=1e-9)
    assert_array_equal(detector.variances[:, 1:], 0)


@pytest.mark.parametrize(("spacing", "n_masked"), [(1, 8), (4, 8), (5, 12)])
def test_only_a_run_of_scale_errors_becomes_a_new_regime(spacing, n_masked):
    values = np.zeros((12 * spacing, 20))
    values[::spacing] = 100.0
    flags = JumpDetector(HalfLives(), 20).advance(values, np.ones(20))
    assert_array_equal(np.flatnonzero(flags.is_scale_error), spacing * np.arange(n_masked))


def test_unrelated_jumps_do_not_join_scale_errors_into_a_run():
    values = np.ones((200, 20))
    values[9::10] = 100.0
    values[np.arange(8, 200, 10), np.arange(20)] = 20.0
    flags = JumpDetector(HalfLives(), 20).advance(values, np.ones(20))
    assert flags.is_scale_error[9::10].all()


def test_provisional_jump_waits_for_the_next_return():
    values, half_lives = np.ones((10, 10)), HalfLives()
    values[:-1, 0] = 400, *[0] * 8
    detector = JumpDetector(half_lives, 10)
    flags = detector.advance(values, np.full(10, np.sqrt(np.pi / 2)))
    decay = 0.5 ** (1 / np.array(half_lives.variances))
    assert_allclose(flags.variances[-1, :, 0], (1 - decay) * decay**8 * 150**2)
    assert_allclose(detector.variances[:, 0], (1 - decay) * decay**9 * (6 + 19 / 10) ** 2)


def test_factor_tracker_recovers_loadings_with_missing_values(rng):
    loadings, factor = np.linspace(0.3, 0.9, 100), rng.standard_normal((1500, 1))
    is_used = rng.random((1500, 100)) < 0.7
    X = (factor * loadings + rng.standard_normal((1500, 100)) * np.sqrt(1 - loadings**2)) * is_used
    tracker = FactorTracker(InitialFactorModel.make_uninformative(100), HalfLives(loadings=500))
    estimates = tracker.advance(X, is_used, np.ones(X.shape), np.ones((1500, 1)))
    assert np.corrcoef(estimates.scores[:, 0], factor[:, 0])[0, 1] > 0.98
    assert np.abs(estimates.loadings[-1, 0] - loadings).mean() < 0.05


@pytest.mark.parametrize(
    ("n_observations", "expected"),
    [([500, 70, 4, 500], [63, 63, 4, 0]), ([21, 21, 7, 21], [63, 63, 21, 0])],
)
def test_fit_credits_short_series_with_their_own_length(n_observations, expected):
    noise_variance = np.array([1.0, 1.0, 1.0, 0.0])
    model = InitialFactorModel(np.zeros(4), np.zeros((1, 4)), noise_variance, n_observations)
    assert_array_equal(model.history_lengths, expected)


@pytest.mark.parametrize(("n_shocked", "low", "high"), [(1, 0.8, 1.3), (100, 1.5, 3)])
def test_regime_adjustment_responds_to_common_shocks_only(rng, n_shocked, low, high):
    residuals, ones = rng.standard_normal((500, 100)), np.ones((500, 100))
    residuals[-3:, :n_shocked] *= 5
    tracker = IdiosyncraticVarianceTracker(HalfLives(), 100)
    regime = tracker.advance(residuals, ones > 0, ones[:, :1], ones, ones[0])[1]
    assert low < regime[-1].mean() < high


def test_volatility_inflation_falls_smoothly_to_one():
    n_observations = np.full((70, 5), 500)
    n_observations[:, 0] = np.arange(70)
    volatilities = np.tile([0.5, 1, 2, 2, 4], (70, 1))
    inflation = compute_volatility_inflation(volatilities, n_observations >= 8, n_observations)
    assert_array_equal(inflation[:, 1:], 1)
    assert_allclose(inflation[:8, 0], 4)
    assert_allclose(inflation[63:, 0], 1)
    assert_allclose(inflation[9:, 0] / inflation[8:-1, 0], 0.98, atol=0.02 + 1e-12)


@pytest.mark.parametrize("n_series", [10, 200])
def test_principal_subspace_is_exact_within_its_rank(rng, n_series):
    X = rng.standard_normal((96, 5)) @ rng.standard_normal((5, n_series))
    subspace = PrincipalSubspace(8, 1.0, n_series)
    for block in np.split(X, 3):
        subspace.update(block)
    actual = subspace.eigenvectors.T * subspace.eigenvalues @ subspace.eigenvectors
    assert_allclose(actual, X.T * np.repeat([0.25, 0.5, 1], 32) @ X, atol=1e-8)


def test_residual_correlation_beats_the_sample_matrix(rng):
    truth = np.kron(np.eye(4), np.full((25, 25), 0.3)) + 0.7 * np.eye(100)
    X, stage = rng.multivariate_normal(np.zeros(100), truth, 320), ResidualCorrelation(1e6, 100)
    for block in np.split(X, 10):
        stage.update(block)
    estimate = stage.loadings.T @ stage.loadings + np.diag(stage.uniqueness)
    assert np.linalg.norm(estimate - truth) < 0.9 * np.linalg.norm(np.corrcoef(X.T) - truth)
    assert_allclose(stage.solve(X[:2]) @ estimate, X[:2])
    assert_allclose(stage.compute_quadratic_form(X[:1]), X[0] @ estimate @ X[0])


def test_recent_correlations_are_a_convex_combination(rng):
    loadings, recent = rng.uniform(0, 0.5, (2, 100)), rng.standard_normal((BLOCK_ROWS, 100))
    blended = blend_recent_correlations(loadings, recent[None])[0]
    products = recent.T / np.arange(BLOCK_ROWS, 0, -1) @ recent
    correlations = products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))
    assert_allclose(blended.T @ blended, 0.96 * loadings.T @ loadings + 0.04 * correlations)


@pytest.mark.parametrize("n_series", [20, 3000])
def test_near_duplicate_loadings(rng, n_series):
    residuals = rng.standard_normal((64, n_series))
    residuals[:, -1] = -residuals[:, 3] + rng.normal(0, 0.1, 64)
    (loadings,) = fit_near_duplicate_factors(residuals, np.ones(n_series))
    assert_array_equal(np.flatnonzero(loadings), [3, n_series - 1])
    assert_allclose(loadings[3] * loadings[-1], -0.995, atol=0.005)


@pytest.mark.parametrize("n_series", [3, 12])
def test_log_densities_match_scipy(rng, n_series):
    batch, row = make_covariance_batch(rng, n_series), rng.standard_normal(n_series)
    expected = stats.multivariate_normal.logpdf(row[1:], cov=build_dense_matrix(batch)[1:, 1:])
    assert_allclose(batch.compute_log_densities(row[None], np.arange(n_series)[None] > 0), expected)


@pytest.mark.parametrize("n_series", [3, 12])
def test_gaussian_draws_have_a_singular_covariance(rng, n_series):
    root, noise_variance = rng.uniform(-1, 1, (4, n_series)), rng.uniform(0, 1, n_series)
    root[:, 1] = noise_variance[1] = 0.0
    draws = draw_gaussian(root, noise_variance, 100_000, rng)
    assert_allclose(np.cov(draws.T), root.T @ root + np.diag(noise_variance), atol=0.06)
    assert_array_equal(draws[:, 1], 0)


@pytest.mark.parametrize("n_series", [3, 12])
def test_low_rank_term_matches_dense_sum(rng, n_series):
    batch, coefficients = make_covariance_batch(rng, n_series), np.diag([0.5, -0.2])
    directions = np.concatenate([batch.loadings[:, :1], batch.residual_loadings[:, :1]], axis=1)
    expected = build_dense_matrix(batch) + directions[0].T @ coefficients @ directions[0]
    assert_allclose(
        build_dense_matrix(add_low_rank_term(batch, directions, coefficients)), expected
    )
    unchanged = add_low_rank_term(batch, directions, 0 * coefficients)
    assert_allclose(unchanged.loadings, batch.loadings, atol=1e-6)


def test_only_regular_closures_reduce_the_open_rows(rng):
    rows = np.arange(CALENDAR_WINDOW_ROWS)
    weekdays, sporadic = rows % 7 < 5, rng.random(len(rows)) < 0.8
    is_present = np.column_stack([weekdays, sporadic, rows < 30, rows > 52, rows < 0])
    assert_array_equal(count_open_rows(is_present, 14), [10, 14, 14, 14, 14])
    assert [count_open_rows(is_present, h)[0] for h in range(9)] == [0, 1, 2, 3, 4, 5, 5, 5, 6]


def test_spanned_hedge_weights_and_volatility(rng):
    X = rng.standard_normal((256, 6))
    assert find_spanned_hedges(X) is None
    X[:, 5] = X[:, 0] - 2 * X[:, 1] + rng.normal(0, 0.01, 256)
    X[:240, 4] = np.nan
    hedges = find_spanned_hedges(X)
    assert_array_equal(hedges.columns, [0, 1, 2, 3, 5])
    (weights,) = hedges.weights.T
    assert_allclose(weights / weights[-1], [-1, 2, 0, 0, 1], atol=0.01)
    assert_allclose(hedges.volatilities / abs(weights[-1]), 0.01, rtol=0.15)


def test_skewed_student_t_measures_match_numerical_integration():
    distribution = SkewedStudentT(df=6.0, skew=0.2)
    shocks = stats.t(6, scale=np.sqrt(4 / 6)).ppf((np.arange(100_000) + 0.5) / 100_000)
    returns = stats.zscore(shocks * np.where(shocks < 0, 1.2, 0.8))
    correlations = np.ones(1)
    assert_allclose(distribution.compute_value_at_risk(0.99, correlations), -returns[1000], 3e-3)
    shortfall = distribution.compute_expected_shortfall(0.99, correlations)
    assert_allclose(shortfall, -returns[:1000].mean(), rtol=3e-3)
    moments = np.abs(returns).mean(), 1.0, np.mean(np.minimum(returns, 0) ** 2)
    matched = SkewedStudentT.match_moments(*moments)
    assert_allclose([matched.df, matched.skew], [6, 0.2], rtol=0.1)
