"""scikit-learn's conventions, input formats and input validation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.utils import estimator_checks as checks

from skhetfa import BaiNgSelector, DynamicFactorModel, backtest, make_forecast_data
from skhetfa.exceptions import MissingValueWarning, SpecificationWarning
from tests.dynamic_factor.panels import make_panel

PANEL = make_panel(120, 8)[0]
LONG_PANEL = make_panel(300, 4)[0]
MODEL = DynamicFactorModel(2, order=2, quarterly=["gdp"])
FITTED = clone(MODEL).fit(PANEL)


def test_check_estimator():
    model = DynamicFactorModel(tol=1e-2)
    results = checks.check_estimator(model, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30
    checks.check_dataframe_column_names_consistency("DynamicFactorModel", model)
    checks.check_transformer_get_feature_names_out_pandas("DynamicFactorModel", model)


def test_grid_search_selects_true_n_components():
    search = GridSearchCV(
        DynamicFactorModel(order=1, quarterly=["gdp"], tol=1e-3),
        {"n_components": [1, 2, 4]},
        cv=TimeSeriesSplit(2, test_size=40),
    )
    assert search.fit(make_panel(200, 12)[0]).best_params_ == {"n_components": 2}


@pytest.mark.parametrize("n_components", ["auto", BaiNgSelector("ED")], ids=["auto", "selector"])
def test_selector_selects_true_n_components(n_components):
    model = DynamicFactorModel(n_components, quarterly=["gdp"], tol=1e-2)
    assert model.fit(make_panel(300, 50, 3)[0]).n_components_ == 3


def test_invariance_to_units_column_order_and_container():
    units = np.logspace(-6, 6, 9)
    X = (PANEL * units + 1e3 * units).to_numpy()[:, ::-1]
    X.setflags(write=False)
    other = DynamicFactorModel(2, order=2, quarterly=[0]).fit(X)
    assert_allclose(other.smooth(X), FITTED.smooth(PANEL), atol=1e-4)
    means = other.forecast(X).mean.to_numpy()[:, ::-1] / units - 1e3
    assert_allclose(means, FITTED.forecast(PANEL).mean, atol=1e-4)


@pytest.mark.parametrize("how", ["start", "end"])
@pytest.mark.parametrize(
    "date", ["2026-03", "2026Q1", "2026-03-31", pd.Timestamp("2026-03-01"), None]
)
def test_news_is_invariant_to_date_convention(how, date):
    dated = PANEL.set_axis(PANEL.index.to_timestamp(how=how).normalize())
    table = FITTED.news(PANEL[:-1], dated, "gdp", date)
    assert_allclose(table.attrs["after"], FITTED.forecast_total(PANEL, "gdp", [1])[0])


def test_news_accepts_arrays_and_row_numbers():
    X = PANEL.to_numpy()
    table = DynamicFactorModel(2, order=2, quarterly=[8]).fit(X).news(X[:-1], X, 8, 120)
    assert_allclose(table["impact"], FITTED.news(PANEL[:-1], PANEL, "gdp")["impact"], atol=1e-5)


def test_vintages_are_matched_by_name():
    renamed = PANEL.rename(columns={"x3": "new"}).iloc[:, ::-1]
    with pytest.warns(SpecificationWarning, match="after has 'new'"):
        table = FITTED.news(PANEL[:-1], renamed, "gdp")
    pd.testing.assert_frame_equal(table, FITTED.news(PANEL[:-1], PANEL.assign(x3=np.nan), "gdp"))


def test_block_loadings_are_zero_outside_the_block():
    blocks = {"$a_1$": ["x0", "x1", "x2"], 7: ["x2", "x3", "x4", "gdp"]}
    for count in (0, 1):
        model = clone(MODEL).set_params(n_components=count, blocks=blocks, tol=1e-3).fit(PANEL)
        assert list(model.smooth(PANEL))[count:] == ["$a_1$", "7"]
        loaded = [list(PANEL.columns[row != 0]) for row in model.components_]
        assert loaded == [list(PANEL)] * count + list(blocks.values())
        model.set_params(robust=False).fit(PANEL)
        assert_allclose(120 * model.score(PANEL), model.log_likelihood_)


def test_warm_start_needs_fewer_iterations_and_keeps_order_and_signs():
    model = clone(MODEL).set_params(warm_start=True).fit(PANEL[:-3])
    model.components_, flipped = -model.components_, -model.smooth(PANEL)
    assert model.fit(PANEL.iloc[:, ::-1]).n_iter_ < FITTED.n_iter_
    assert model.log_likelihood_ == pytest.approx(FITTED.log_likelihood_, abs=1)
    newer = PANEL.drop(columns="x3").assign(new=PANEL["x3"])
    model.fit(newer)
    assert model.smooth(newer).corrwith(flipped).min() > 0.99
    cold = model.set_params(robust=False, order=1).fit(PANEL)
    assert_allclose(cold.components_, clone(cold).fit(PANEL).components_)


@pytest.mark.parametrize("previous", [PANEL[:-4], PANEL[60:], make_panel(120, 8, seed=1)[0]])
def test_warm_start_from_a_different_panel_equals_a_cold_start(previous):
    model = clone(MODEL).set_params(warm_start=True).fit(previous).fit(PANEL)
    assert_allclose(model.log_likelihood_, FITTED.log_likelihood_)
    assert_allclose(model.forecast(PANEL).mean, FITTED.forecast(PANEL).mean)


@pytest.mark.parametrize(
    ("gdp", "quarterly", "message"),
    [
        (LONG_PANEL["gdp"].rolling(12, min_periods=4).sum(), ["gdp"], "'gdp' .* year-on-year"),
        (LONG_PANEL["gdp"].cumsum(), ["gdp"], "'gdp' .* or a level"),
        (LONG_PANEL["gdp"][9::12], ["gdp"], "'gdp' has values only every 12 months"),
        (LONG_PANEL["gdp"][9::12], None, "'gdp' has values only every 12 months"),
    ],
)
def test_unsupported_low_frequency_series_warn(gdp, quarterly, message):
    panel = LONG_PANEL.assign(gdp=gdp.where(LONG_PANEL["gdp"].notna()))
    with pytest.warns(SpecificationWarning, match=message):
        DynamicFactorModel(1, quarterly=quarterly, tol=1e-1).fit(panel)


@pytest.mark.filterwarnings("ignore::skhetfa.exceptions.MissingValueWarning")
@pytest.mark.parametrize("n_observations", [2, 3, 4, 7])
def test_std_of_short_series_is_that_of_students_predictive_distribution(n_observations):
    values = pd.Series([1.0, 1.1, -0.4, 0.6, 2.0, 0.1, 0.9][:n_observations])
    panel = PANEL.assign(short=values.set_axis(PANEL.index[-n_observations:]))
    forecast = clone(MODEL).fit(panel).forecast(panel)
    scale = values.std() * np.sqrt(1 + 1 / n_observations)
    expected = stats.t.std(n_observations - 1, scale=scale) if n_observations > 3 else np.nan
    assert_allclose(forecast.std["short"].iloc[-1], expected)
    assert_allclose(forecast.mean["short"].iloc[-1], values.mean())


@pytest.mark.parametrize("n_series", [1, 4, 8])
@pytest.mark.parametrize("n_components", [1, "auto", BaiNgSelector("ER")])
def test_only_series_with_loadings_must_overlap(n_components, n_series):
    model = DynamicFactorModel(n_components)
    long_panel = PANEL.iloc[:-2, :n_series].reindex(PANEL.index)
    panel = long_panel.assign(short=PANEL["x7"][-2:])
    expected = clone(model).fit(long_panel).forecast_total(long_panel, "x0", [1])
    assert_allclose(model.fit(panel).forecast_total(panel, "x0", [1]), expected, atol=1e-5)
    with pytest.raises(ValueError, match="No date has a value both among 'late' and"):
        model.fit(long_panel[:-20].reindex(PANEL.index).assign(late=PANEL["x7"][-20:]))


def test_backtest_accepts_short_series_that_starts_after_the_published_target():
    panel = PANEL[["x0"]].assign(short=PANEL["x1"][-4:-2])
    forecasts = []
    for X in (panel, panel[["x0"]]):
        data = make_forecast_data(X, PANEL["x0"], delays={"x0": 2})
        result = backtest(DynamicFactorModel(1), data, start=PANEL.index[-3])
        forecasts.append(result.forecasts["forecast"])
    assert_allclose(*forecasts, atol=1e-5)


@pytest.mark.parametrize("n_factors", [2, 6, 9])
def test_automatic_count_is_that_of_the_selector_up_to_6(n_factors):
    panel = make_panel(400, 30, n_factors, gdp=False, rho=0)[0]
    count = BaiNgSelector("auto").fit(panel).n_components_
    assert count == n_factors
    assert DynamicFactorModel(robust=False, tol=1.0).fit(panel).n_components_ == min(count, 6)


def test_constant_empty_and_short_series_have_no_loadings():
    padded = PANEL.assign(flat=3.0, empty=np.nan, one=PANEL["x0"][-1:], short=PANEL["x0"][-4:])
    model = clone(MODEL).fit(padded)
    with pytest.warns(MissingValueWarning, match="^'short' has no loadings"):
        forecast = model.forecast(padded).mean
    assert_allclose(forecast[PANEL.columns], FITTED.forecast(PANEL).mean, atol=1e-5)
    assert_allclose(forecast.iloc[-1, -4:], [3.0, np.nan, np.nan, padded["short"].mean()])
    with pytest.raises(ValueError, match="'short' was constant or had too few values"):
        model.news(padded[:-1], padded, "short")


@pytest.mark.parametrize(
    "panel",
    [
        PANEL.assign(copy=PANEL["x0"], total=PANEL["x1"] + PANEL["x2"]),
        PANEL.add(1.05 ** np.arange(120), axis=0),
        PANEL.cumsum(),
        make_panel(40, 100)[0],
    ],
    ids=["duplicates", "explosive", "levels", "wide"],
)
@pytest.mark.filterwarnings("ignore:.*appears? to be .*level")
def test_degenerate_panels_give_a_stationary_model(panel):
    model = DynamicFactorModel(quarterly=["gdp"], tol=1e-3).fit(panel)
    forecast = model.forecast(panel, steps=200)
    assert (forecast.std[-200:] > 0).all(axis=None)
    assert (np.diff(model.log_likelihood_path_) >= 0).all()
    assert ((forecast.mean - panel.mean()).abs() < 100 * panel.std()).all(axis=None)


@pytest.mark.parametrize(
    ("settings", "panel", "message"),
    [
        ({}, PANEL.assign(gdp=PANEL["gdp"].shift(-2)), "'gdp' has a value at 2016-04.*shift"),
        ({}, PANEL.assign(gdp=PANEL["gdp"].ffill()), "not a quarter's last month"),
        ({}, PANEL.assign(gdp=PANEL["gdp"].ffill()).reset_index(drop=True), "quarter's last"),
        ({}, PANEL.dropna().to_timestamp(), "need a monthly panel, but X is quarterly"),
        ({}, PANEL[::-1], "not in time order"),
        ({}, PANEL.drop(PANEL.index[50]), "has a gap"),
        ({}, PANEL[:9], "9 rows with values, but 2 factors with order=2 need more than 9"),
        ({}, PANEL * 0, "constant or empty"),
        ({"quarterly": ["GDP"]}, PANEL, "quarterly names 'GDP'"),
        ({"blocks": {"a": []}}, PANEL, "Block 'a' is empty"),
        ({"blocks": {"a": ["x0"]}}, PANEL.assign(x0=np.nan), "Block 'a' is empty"),
        ({"blocks": {"a": ["y"]}}, PANEL, "Block 'a' names 'y'"),
        ({"blocks": {"factor1": ["x0"]}}, PANEL, "another name"),
        ({"n_components": 10}, PANEL, "10 factors are more than the n_features=9"),
        ({"n_components": 0}, PANEL, "n_components"),
        ({"n_components": 10**9}, PANEL, "past the limit"),
        ({"seasonal": "yes"}, PANEL, "seasonal"),
        ({"seasonal": True}, PANEL.reset_index(drop=True), "needs monthly or quarterly dates"),
        ({"order": 25}, PANEL, "past the limit"),
        ({"n_components": 50, "order": 24}, PANEL, "entries.*past the limit"),
    ],
)
def test_invalid_fit_raises_and_preserves_state(settings, panel, message):
    model = clone(MODEL)
    vars(model).update(vars(FITTED))
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).fit(panel)
    assert_allclose(model.score(PANEL), FITTED.score(PANEL))


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("forecast", (PANEL, 10**6), "past the limit"),
        ("forecast", (PANEL.shift(1),), "not a quarter's last month"),
        ("forecast_total", (PANEL, "gdp", []), "steps is empty"),
        ("forecast_total", (PANEL, "gdp", [-120]), "steps"),
        ("news", (PANEL, PANEL[:-1], "gdp"), "older vintage first"),
        ("news", (PANEL, PANEL, "gdp", "2026-04"), "not a quarter's last month"),
        ("news", (PANEL, PANEL, "gdp", "1990"), "not among"),
        ("news", (PANEL, PANEL, "gdp", "2026"), "spans several"),
        ("news", (PANEL, PANEL, "x0", "2026Q2"), "spans several"),
        ("forecast", (PANEL.add_prefix("a"),), "feature names should match"),
        ("news", (PANEL, PANEL, "gdp", ["2026Q1", "2026Q2"]), "must be one date"),
        ("news", (PANEL, PANEL, "GDP"), "series names 'GDP'"),
    ],
)
def test_invalid_arguments_raise(method, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(FITTED, method)(*arguments)


def test_fit_warnings():
    with pytest.warns(SpecificationWarning, match="'gdp' has values only in every third month"):
        DynamicFactorModel(1, tol=1e-2).fit(PANEL)
    with pytest.warns(MissingValueWarning, match="'gdp' has no loadings"):
        clone(MODEL).set_params(tol=1e-2).fit(PANEL.assign(gdp=PANEL["gdp"][-12:]))
    with pytest.warns(SpecificationWarning, match="Block 'a' names 'gone'.*keeps its other"):
        clone(MODEL).set_params(tol=1e-2, blocks={"a": ["x0", "x1", "gone"]}).fit(PANEL)
    with pytest.warns(SpecificationWarning, match="seasonal series: 'x1'\\."):
        clone(MODEL).set_params(tol=1e-2, seasonal=False).fit(
            PANEL.assign(x1=PANEL["x1"] + 20 * (PANEL.index.month == 12))
        )
    with pytest.warns(ConvergenceWarning):
        assert not clone(MODEL).set_params(max_iter=1).fit(PANEL).converged_
