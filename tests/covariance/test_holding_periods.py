"""Asynchronous closes, closed days and spanned hedges."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skhetfa import FactorRiskModel
from skhetfa.datasets import make_heteroskedastic_factors

pytestmark = pytest.mark.filterwarnings("ignore::skhetfa.exceptions.SkhetfaWarning")


def simulate_two_time_zones(n_per_zone, seed, n_rows=2048):
    """The second zone receives half of each day's news on the next day."""
    rng = np.random.default_rng(seed)
    early, late = rng.standard_normal((2, n_rows + 1))
    zones = np.column_stack([early[1:] + late[1:], early[1:] + late[:-1]])
    return zones.repeat(n_per_zone, axis=1) + rng.standard_normal((n_rows, 2 * n_per_zone))


def compute_volatility(model, weights, horizon):
    return np.sqrt(weights @ np.asarray(model.forecast(horizon, cumulative=True)) @ weights)


@pytest.mark.parametrize("n_per_zone", [1, 3, 100])
def test_sums_include_lagged_covariances(n_per_zone, seed):
    model = FactorRiskModel(volatility_half_life=500).fit(simulate_two_time_zones(n_per_zone, seed))
    forecast = np.asarray(model.forecast(21, cumulative=True))
    zones = np.eye(2).repeat(n_per_zone, axis=0) / n_per_zone
    variance, covariance = 21 * (2 + 1 / n_per_zone), 21 + 20
    expected = np.array([[variance, covariance], [covariance, variance]])
    actual = zones.T @ forecast @ zones
    assert_allclose(actual, expected, rtol=0.25)
    assert_allclose(actual[0, 1] / actual[0, 0], covariance / variance, atol=0.1)
    assert np.linalg.eigvalsh(forecast)[0] > 0


def test_lagged_covariances_survive_dropping_most_series(seed):
    model = FactorRiskModel(calibrate=False).fit(simulate_two_time_zones(15, seed))
    kept = [0, 20]
    expected = np.asarray(model.forecast(21, cumulative=True))[np.ix_(kept, kept)]
    assert_allclose(model.reindex(kept).forecast(21, cumulative=True), expected, rtol=0.2)


def test_synchronous_sums_have_no_lag_terms(seed):
    X = make_heteroskedastic_factors(1500, 10, 2, random_state=seed).data
    model = FactorRiskModel(horizon=21).fit(X)
    assert_allclose(model.forecast(21, cumulative=True), 21 * model.covariance_)


@pytest.mark.parametrize("has_lags", [True, False])
def test_simulated_sums_match_cumulative_forecasts(has_lags, seed):
    X = simulate_two_time_zones(2, seed)
    if not has_lags:
        X = np.random.default_rng(seed).permutation(X)
        X[np.arange(len(X)) % 7 > 4] = np.nan
    model = FactorRiskModel().fit(X)
    sums = model.simulate(40_000, 10, random_state=seed).cumsum(axis=1)
    for horizon in (1, 4, 10):
        expected = np.asarray(model.forecast(horizon, cumulative=True))
        assert_allclose(np.cov(sums[:, horizon - 1].T), expected, atol=0.05 * expected[0, 0])


def test_world_indices_move_together_over_a_month(data_file):
    prices = pd.read_csv(data_file("world_prices.csv.gz"), index_col=0, parse_dates=True)
    returns = prices.iloc[:, :5].apply(lambda column: 100 * column.dropna().pct_change())["2003":]
    scenario = (
        FactorRiskModel().fit(returns).forecast(21, cumulative=True).condition({"SP500": -10})
    )
    assert_allclose(scenario[["NIKKEI", "HSI"]], [-9.2, -10.3], rtol=0.25)  # monthly regressions


@pytest.mark.parametrize("n_weekdays", [6, 7])
def test_regularly_closed_days_carry_no_variance(n_weekdays, seed):
    X = np.random.default_rng(seed).standard_normal((150 * n_weekdays, 4))
    is_open = np.arange(len(X)) % n_weekdays < 5
    X[~is_open, :3] = np.nan
    weights, settings = np.array([1.0, 1, 1, 0]), {"volatility_half_life": 100}
    expected = compute_volatility(FactorRiskModel(**settings).fit(X[is_open]), weights, 10)
    model = FactorRiskModel(**settings).fit(X)
    assert_allclose(compute_volatility(model, weights, 2 * n_weekdays), expected, rtol=0.05)
    assert_allclose(compute_volatility(model, np.eye(4)[3], 14), np.sqrt(14), rtol=0.1)


@pytest.mark.parametrize("n_series", [3, 30, 80])
@pytest.mark.parametrize("missing_fraction", [0, 0.002])
def test_tracking_error_of_a_basket_against_its_index(n_series, missing_fraction, seed):
    rng = np.random.default_rng(seed)
    X = make_heteroskedastic_factors(
        600, n_series, 1, volatility="constant", random_state=seed
    ).data
    basket = rng.dirichlet(np.full(n_series, 2.0))
    members = FactorRiskModel().fit(X).covariance_.diagonal()
    X["index"] = X @ basket + rng.normal(0, 0.01, len(X))
    model = FactorRiskModel().fit(X.mask(rng.random(X.shape) < missing_fraction))
    assert 1 / 1.5 < compute_volatility(model, np.append(basket, -1), 1) / 0.01 < 1.5
    assert_allclose(np.median(model.covariance_.diagonal()[:-1] / members), 1, atol=0.15)


def test_volatility_of_a_yield_curve_butterfly(data_file):
    yields = pd.read_csv(data_file("us_zero_yields_daily.csv.gz"), index_col=0, parse_dates=True)
    changes, weights = yields.diff()["2010":], np.zeros(30)
    weights[8:11] = 1, -2, 1
    forecast = compute_volatility(FactorRiskModel().fit(changes[:"2014"]), weights, 1)
    assert 1 / 1.5 < forecast / (changes["2015":] @ weights).std() < 1.5
