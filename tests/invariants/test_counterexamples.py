"""Panels on which the long profile found a violation that the seeded profile does not draw."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skhetfa import (
    DiffusionIndexRegressor,
    HeteroskedasticFactorAnalysis,
    PCAFactorModel,
    make_forecast_data,
)
from tests.invariants.checks import CONTINUITY_BOUNDS
from tests.invariants.panels import ORIGIN, PanelSpec, build_case


@pytest.mark.parametrize(
    "spec",
    [
        PanelSpec(220012, 6, None, False, None, None, None, (3,), 0.1, 1),
        PanelSpec(95, 3, None, False, None, None, None, (1, 3), 0.1, 2),
    ],
)
def test_empty_column_does_not_change_the_initialization_of_imputation(spec):
    X = build_case(spec).panel[: ORIGIN + 1]
    expected = PCAFactorModel(3).fit_transform(X)
    assert_allclose(PCAFactorModel(3).fit_transform(X.assign(empty=np.nan)), expected, atol=1e-8)


@pytest.mark.filterwarnings("ignore::skhetfa.exceptions.SkhetfaWarning")
@pytest.mark.parametrize("n_observations", [2, 3, 5])
def test_short_series_beside_one_other_is_not_taken_for_factors(n_observations, seed):
    X = np.random.default_rng(seed).normal(size=(80, 2)) * [2, 1]
    X[:-n_observations, 1] = np.nan
    y = X[:, 0]
    model = DiffusionIndexRegressor().fit(X, y)
    assert model.score(X[:-n_observations], y[:-n_observations]) > 0.99


@pytest.mark.filterwarnings("ignore::skhetfa.exceptions.SkhetfaWarning")
def test_factor_that_varies_only_after_the_training_rows_gets_no_slope():
    case = build_case(PanelSpec(166, 6, 5, False, None, 40, None, (), 0.0, 1))
    panel, target = case.panel[: ORIGIN + 1], case.target[: ORIGIN + 1]
    for column in panel.columns[:6]:
        X = panel.assign(copy=1.5 * panel[column])
        data = make_forecast_data(X, target, horizon=2, factor_lags=2, delays=case.delays)
        forecasts = DiffusionIndexRegressor().fit(data.X, data.y).predict(data.predictors[-4:])
        assert np.abs(forecasts).max() < 5 * target.std()


@pytest.mark.filterwarnings("ignore::skhetfa.exceptions.SkhetfaWarning")
def test_fourth_value_of_a_series_changes_its_volatility_within_the_bound():
    case = build_case(PanelSpec(632089, 3, 3, False, 53, 5, 0.0, (1, 3), 0.1, 1))
    before = case.panel[: ORIGIN + 1]
    after = before.copy()
    after.loc[after.index[-4], "short"] = 0.3
    model = HeteroskedasticFactorAnalysis(case.n_factors, rotation=None)
    variances = [model.fit(X).forecast_covariance(X).loc["short", "short"] for X in (before, after)]
    assert np.sqrt(max(variances) / min(variances)) < CONTINUITY_BOUNDS[1]
