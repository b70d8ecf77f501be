"""The Student's t model: robustness to outliers, and sensitivity to common shocks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skhetfa import DynamicFactorModel
from tests.dynamic_factor.panels import QUARTERLY_WEIGHTS, add_missing_values, make_panel

PANEL, FACTORS = make_panel(240, 15)
RAGGED = add_missing_values(PANEL)


def compute_nowcast(model, panel):
    return model.forecast_total(panel, "gdp", [1])


@pytest.fixture(scope="module")
def model():
    return DynamicFactorModel(2, order=2, quarterly=["gdp"]).fit(PANEL)


@pytest.mark.parametrize("size", [1e2, 1e6, 1e30])
def test_fit_and_nowcast_are_robust_to_data_errors(model, size):
    corrupted = PANEL.copy()
    corrupted.iloc[100, 3] = corrupted.iloc[-1, 5] = size
    refitted = DynamicFactorModel(2, order=2, quarterly=["gdp"]).fit(corrupted)
    assert_allclose(compute_nowcast(refitted, corrupted), compute_nowcast(model, PANEL), atol=0.15)
    assert_allclose(model.filter(corrupted), model.filter(PANEL), atol=0.4)


@pytest.mark.parametrize("date", ["2019-12", "2025-12"])
def test_target_outlier_does_not_bias_nowcast(model, date):
    corrupted = PANEL.copy()
    corrupted.loc[date, "gdp"] = 300
    refitted = DynamicFactorModel(2, order=2, quarterly=["gdp"]).fit(corrupted)
    assert_allclose(compute_nowcast(refitted, PANEL), compute_nowcast(model, PANEL), atol=0.2)


def test_extrapolated_outlier_inflates_forecast_std(model):
    corrupted = PANEL.copy()
    corrupted.iloc[-1, 5] = 300
    clean, result = (model.forecast_total(X, "x5", [0, 1]) for X in (PANEL, corrupted))
    assert result[1] == pytest.approx(model.forecast(corrupted).std.iloc[240, 5])
    assert abs(result[0] - 300 - (clean[0] - PANEL.iloc[-1, 5])) < 1.1 * result[1]


@pytest.fixture(scope="module")
def crash(model):
    """Return the panel with a shock of 30 standard deviations to the first factor, in row 150."""
    crash = PANEL.copy()
    noise = 10 * np.random.default_rng(0).normal(size=15)
    path = np.zeros((240, 2))
    path[150, 0] = -30
    for row in range(151, 240):
        path[row] = model.transition_[0] @ path[row - 1] + model.transition_[1] @ path[row - 2]
    crash.iloc[:, :15] += path @ model.components_[:, :15]
    crash["gdp"] += np.convolve(path @ model.components_[:, 15], QUARTERLY_WEIGHTS)[:240]
    crash.iloc[150, :15] += noise
    return crash


def test_large_common_shock_enters_forecast_but_not_parameters(model, crash):
    refitted = DynamicFactorModel(2, order=2, quarterly=["gdp"]).fit(crash)
    gaussian = DynamicFactorModel(2, order=2, quarterly=["gdp"], robust=False).fit(PANEL)
    forecasts = [each.forecast_total(crash[:151], "gdp", [2])[0] for each in (model, gaussian)]
    assert forecasts[0] == pytest.approx(forecasts[1], rel=0.15)
    assert abs(forecasts[1]) > 10 * PANEL["gdp"].std()
    assert refitted.row_weights_.iloc[150] < 0.02
    # The shock also changes the series weights, which the next test holds fixed.
    ratios = (refitted.noise_variance_ / model.noise_variance_)[:15]
    assert_allclose(ratios, 1, atol=0.3)
    assert ratios.mean() == pytest.approx(1, abs=0.1)


def test_large_common_shock_keeps_variances_given_series_weights(model, crash, monkeypatch):
    monkeypatch.setattr(
        "skhetfa._dynamic_factor.standardization.measure_redundancy",
        lambda values: model._standardizer.redundancy,
    )
    refitted = DynamicFactorModel(2, order=2, quarterly=["gdp"]).fit(crash)
    assert_allclose(refitted.noise_variance_[:15], model.noise_variance_[:15], rtol=0.15)
    # That of gdp is at the prior's lower bound: 5% of the sample or the quartile-based variance.
    for fitted, panel in ((model, PANEL), (refitted, crash)):
        std = min(stats.iqr(panel["gdp"].dropna(), scale="normal"), fitted.scale_[15])
        assert fitted.noise_variance_[15] == pytest.approx(0.05 * std**2, rel=1e-3)


def test_degrees_of_freedom_recovery(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 1)) + rng.standard_t(10, size=(600, 20))
    X /= np.sqrt(rng.chisquare(6, size=(600, 1)) / 6)
    fitted = DynamicFactorModel(1, order=1, noise_ar=False).fit(X)
    assert fitted.degrees_of_freedom_ == pytest.approx(6, rel=0.3)
    assert model.degrees_of_freedom_ > 20


def test_score_is_a_tight_lower_bound(model):
    # One row with two values, whose density is an average over the weights and the factors.
    row = PANEL.iloc[[6]].copy()
    row.iloc[:, 2:] = np.nan
    rng, df, n_draws = np.random.default_rng(0), model.degrees_of_freedom_, 100_000
    weights = rng.chisquare(df, (n_draws, 1)) / df
    common = rng.normal(size=(n_draws, 2)) @ model.components_[:, :2] + model.mean_[:2]
    scales = np.sqrt(model.noise_variance_[:2] / weights)
    density = stats.t.pdf(row.iloc[0, :2], 10, common, scales).prod(axis=1).mean()
    assert np.log(density) - 0.3 < model.score(row) < np.log(density) + 0.02


def test_filter_has_no_lookahead(model):
    corrupted = RAGGED.copy()
    corrupted.iloc[130:] *= -50
    assert_array_equal(model.filter(corrupted)[:130], model.filter(RAGGED)[:130])
    assert_allclose(model.filter(RAGGED[:100]), model.filter(RAGGED)[:100], atol=1e-10)
    assert_allclose(model.filter(RAGGED).iloc[-1], model.smooth(RAGGED).iloc[-1], atol=0.02)


def test_interval_coverage_after_volatility_break():
    panel = make_panel(700, 10, gdp=False)[0]
    panel.iloc[300:] = (panel.iloc[300:] - panel.mean()) / 2 + panel.mean()
    model = DynamicFactorModel(2).fit(panel[:400])
    is_covered = []
    for row in range(450, 700, 8):
        forecast = model.forecast(panel[row - 150 : row], steps=1)
        is_covered.append(
            (panel.iloc[row] - forecast.mean.iloc[-1]).abs() / forecast.std.iloc[-1] < 1.645
        )
    assert 0.85 < np.mean(is_covered) < 0.96


def test_news_sums_to_the_change_in_the_forecast(model):
    before = RAGGED[3:-2].copy()
    before.iloc[-1, :4] = np.nan
    before.iloc[-5:, 6] += 0.5
    before.iloc[-1, 5] = 9.0  # withdrawn later
    table = model.news(before, RAGGED, series="gdp", date="2026-03")
    old, new = (model.forecast(X).mean.loc["2026-03", "gdp"] for X in (before, RAGGED))
    assert_allclose([table.attrs["before"], table.attrs["after"]], [old, new])
    assert_allclose(table["impact"].sum(), new - old)
    assert abs(table.loc["remainder", "impact"]) < 0.05 * table["impact"].abs().sum()
    assert_allclose(model.news(RAGGED, RAGGED, "gdp")["impact"], [0, 0], atol=1e-10)


@pytest.mark.parametrize("n_released", [1, 2, 8, 15])
def test_isolated_error_is_downweighted_in_any_row(model, n_released):
    vintage = PANEL.copy()
    vintage.iloc[-1, n_released:] = np.nan
    corrupted = vintage.copy()
    corrupted.iloc[-1, 0] -= 50 * PANEL["x0"].std()
    vintage.iloc[-1, 0] = np.nan
    expected, std = compute_nowcast(model, vintage)
    assert compute_nowcast(model, corrupted)[0] == pytest.approx(expected, abs=0.2 * std)


@pytest.mark.parametrize("n_released", [2, 4, 8])
def test_common_shock_in_first_releases_is_not_downweighted(model, n_released):
    vintage = PANEL.copy()
    vintage.iloc[-1, :15] -= 40 * model.components_[0, :15]
    vintage.iloc[-1, np.argsort(-np.abs(model.components_[0, :15]))[n_released:]] = np.nan
    for method in (model.smooth, model.filter):
        assert method(vintage).iloc[-1, 0] < -25


@pytest.mark.parametrize("n_components", [1, "auto"])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_copy_of_a_series_has_little_effect(n_components, noise):
    panel = make_panel(240, 4, 1)[0]
    panel.iloc[:, :4] += np.random.default_rng(1).normal(size=(240, 4))
    errors = np.random.default_rng(2).normal(size=240)
    padded = panel.assign(copy=-3 * (panel["x0"] + noise * errors))
    models = [DynamicFactorModel(n_components, quarterly=["gdp"]).fit(X) for X in (panel, padded)]
    assert_allclose(models[1].series_weights_[[0, -1]], 0.5, atol=0.05)
    assert models[1].smooth(padded).corrwith(models[0].smooth(panel)).abs().min() > 0.99
    expected, std = compute_nowcast(models[0], panel)
    assert compute_nowcast(models[1], padded)[0] == pytest.approx(expected, abs=0.1 * std)
