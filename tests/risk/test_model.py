import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.covariance import EmpiricalCovariance
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

from skhetfa import FactorRiskModel, HeteroskedasticFactorAnalysis, PCAFactorModel, backtest_risk
from skhetfa.datasets import make_heteroskedastic_factors
from skhetfa.exceptions import OutlierWarning, SpecificationWarning
from tests.invariants.panels import ORIGIN, PanelSpec, build_case

ignore_warnings = pytest.mark.filterwarnings("ignore::skhetfa.exceptions.SkhetfaWarning")


@pytest.fixture
def X(seed):
    return make_heteroskedastic_factors(300, 12, 2, random_state=seed).data


@pytest.fixture
def raw_returns(X, seed):
    """Missing values, a listing, a delisting, a halt, a price error, a jump and a near copy."""
    X["near_copy"] = X["x9"] + np.random.default_rng(seed).normal(0, 0.05, len(X))
    X = X.mask(np.random.default_rng(seed).random(X.shape) < 0.03)
    X.iloc[:150, 0] = X.iloc[200:, 1] = X.iloc[77] = np.nan
    X.iloc[100:140, 2], X.iloc[[63, 64], 3], X.iloc[250, 4] = 0.0, (9900, -99), -30
    return X


@ignore_warnings
@pytest.mark.parametrize("factors", ["auto", 2])
def test_scikit_learn_estimator_checks(factors):
    estimator_checks.check_estimator(FactorRiskModel(factors), on_skip=None)
    estimator_checks.check_dataframe_column_names_consistency("risk", FactorRiskModel())


@ignore_warnings
@pytest.mark.parametrize("size", [1, 7, 32, 100])
def test_state_is_independent_of_batch_size(raw_returns, size):
    expected, model = FactorRiskModel(horizon=5).fit(raw_returns), FactorRiskModel(horizon=5)
    for start in range(0, len(raw_returns), size):
        model.partial_fit(raw_returns[start : start + size])
        if size == 100:
            assert_allclose(
                model.covariance_, clone(model).fit(raw_returns[: start + size]).covariance_
            )
            model = pickle.loads(pickle.dumps(model))
    assert_allclose(model.covariance_, expected.covariance_, atol=1e-10)
    assert_allclose(model.location_, expected.location_, atol=1e-12)
    assert_allclose(model.value_at_risk(np.eye(13)), expected.value_at_risk(np.eye(13)))


def test_state_size_is_independent_of_history_length(X):
    short, long = (FactorRiskModel().fit(np.tile(X, (n, 1))) for n in (1, 5))
    assert len(pickle.dumps(long)) < 1.1 * len(pickle.dumps(short))


@ignore_warnings
def test_covariance_is_invariant_to_unit_order_and_container(raw_returns):
    expected = FactorRiskModel().fit(raw_returns).covariance_
    other = FactorRiskModel().fit(raw_returns.to_numpy()[:, ::-1] / 100).covariance_
    assert_allclose(1e4 * other[::-1, ::-1], expected, atol=1e-6)


def test_uncalibrated_covariance_is_equivariant_to_column_scales(X):
    units, model = np.logspace(-6, 6, 12), FactorRiskModel(calibrate=False)
    scaled = model.fit(X * units).covariance_ / np.outer(units, units)
    assert_allclose(scaled, model.fit(X).covariance_, atol=1e-8)


def test_score_precision_and_mahalanobis_match_dense_matrix(X):
    model = FactorRiskModel(horizon=5).fit(X[:290])
    covariance, later = model.covariance_, X[290:].copy()
    assert_allclose(model.precision_ @ covariance, np.eye(12), atol=1e-8)
    assert_allclose(covariance, np.mean([model.forecast(h) for h in range(1, 6)], 0), atol=0.01)
    later.iloc[0, 0] = np.nan
    densities = [
        multivariate_normal.logpdf(
            row[observed], model.location_[observed], covariance[observed][:, observed]
        )
        for row, observed in zip(later.to_numpy(), later.notna().to_numpy(), strict=True)
    ]
    assert_allclose(model.score(later), np.mean(densities))
    assert_allclose(model.score(later.iloc[-1]), densities[-1])
    dense = EmpiricalCovariance().set_params(store_precision=False)
    dense.covariance_, dense.location_ = covariance, model.location_
    assert_allclose(model.get_precision(), dense.get_precision(), atol=1e-8)
    assert_allclose(model.mahalanobis(later[1:]), dense.mahalanobis(later[1:].to_numpy()))


@ignore_warnings
def test_calibration_keeps_half_of_each_variance():
    # On this short history the correction is at its cap, and the observed factor has a high beta.
    X = build_case(PanelSpec(816959, 6, 8, True, None, 64, None, ())).panel[: ORIGIN + 1]
    calibrated, uncalibrated = (
        FactorRiskModel(["x0"], calibrate=flag).fit(X).covariance_.diagonal()
        for flag in (True, False)
    )
    assert 0.5 < (calibrated / uncalibrated).min() < 0.8


def test_calibration_corrects_optimized_risk_on_real_stocks(data_file):
    prices = pd.read_csv(data_file("sp500_prices.csv.gz"), index_col=0, parse_dates=True)
    models = {flag: FactorRiskModel(horizon=10, calibrate=flag) for flag in (False, True)}
    returns = prices.iloc[:, 1::3].pct_change(fill_method=None)
    scores = backtest_risk(models, returns, start="2017", end="2019", refit=10).scores()
    uncalibrated, calibrated = scores.to_dict("records")
    assert uncalibrated["ratio_optimised"] > 1.25
    assert 0.9 < calibrated["ratio_optimised"] < 1.15
    assert_allclose(calibrated["ratio_equal"], uncalibrated["ratio_equal"], rtol=0.01)
    assert_allclose(calibrated["volatility"], uncalibrated["volatility"], rtol=0.02)


@ignore_warnings
@pytest.mark.parametrize("factors", [2, PCAFactorModel(2), PCA(2)])
def test_fitted_factors_are_robust_to_price_error(X, factors):
    clean = FactorRiskModel(factors).fit(X)
    X.iloc[[63, 64], 3] = 9900, -99
    contaminated = FactorRiskModel(factors).fit(X[:200]).partial_fit(X[200:])
    assert_allclose(contaminated.covariance_.diagonal(), clean.covariance_.diagonal(), rtol=0.15)
    table = contaminated.forecast().decompose(np.ones(12))
    assert table.index.tolist() == ["factor1", "factor2", "uniform", "specific"]


def test_reindex_adds_drops_and_reorders_series(X):
    model = FactorRiskModel(calibrate=False).fit(X.iloc[:200, 1:])
    before, names = model.forecast().to_dense(), ["x1", *X.columns[:1:-1]]
    after = model.reindex(names).forecast().to_dense()
    assert_allclose(after.iloc[1:, 1:], before.loc[names[1:], names[1:]])
    assert after.iloc[0, 0] > np.median(np.diag(after))
    variances = model.partial_fit(X[names][200:]).covariance_.diagonal()
    expected = FactorRiskModel(calibrate=False).fit(X[names]).covariance_.diagonal()
    assert_allclose(np.sqrt(variances), np.sqrt(expected), rtol=0.15)


def test_partial_fit_accepts_series(X):
    model = FactorRiskModel().fit(X[:-1]).partial_fit(X.iloc[-1])
    assert model.last_date_ == X.index[-1]
    assert_allclose(model.covariance_, FactorRiskModel().fit(X).covariance_)


@pytest.mark.parametrize("dates", [pd.Index.copy, lambda index: index.astype(str)])
def test_rejected_input_leaves_state_unchanged(X, dates):
    X.index = dates(X.index)
    model = FactorRiskModel().fit(X[:290])
    state, new_rows = pickle.dumps(model), X[290:292]
    for call, argument, message in [
        (model.partial_fit, X[289:291], "already processed rows up to 2001-02-09"),
        (model.partial_fit, new_rows[::-1], "oldest date first"),
        (model.partial_fit, new_rows.assign(new=1.0), "call reindex"),
        (model.partial_fit, new_rows.assign(x1=np.inf), "inf"),
        (model.partial_fit, X[290:] * 100, "same units"),
        (model.partial_fit, X[290:] / 100, "same units"),
        (model.partial_fit, new_rows.iloc[0].rename(None), "must be comparable"),
        (model.reindex, ["x1", "x1"], "repeats 'x1'"),
        (model.reindex, ["a"], "none of the model's series"),
        (model.value_at_risk, {"a": 1.0}, "no series named 'a'"),
        (model.value_at_risk, [np.nan] * 12, "NaN"),
        (model.forecast().condition, {"a": 1}, "no series named 'a'"),
        (model.forecast().condition, {"x1": np.nan}, "one finite return for 'x1'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(argument)
    with pytest.raises(OutlierWarning, match="same units"):
        model.partial_fit(new_rows[:1] / 100)
    with pytest.raises(OutlierWarning):  # warnings are errors here
        model.partial_fit(new_rows.assign(x1=[9900, -99]))
    assert_allclose(model.covariance_, pickle.loads(state).covariance_, rtol=0)
    assert model.partial_fit(new_rows).last_date_ == pd.Timestamp(new_rows.index[-1])


@pytest.mark.parametrize(
    "params",
    [{"factors": "pca"}, {"horizon": 0}, {"volatility_half_life": 0.94}, {"calibrate": "yes"}],
)
def test_invalid_parameter_is_named(X, params):
    with pytest.raises(ValueError, match=next(iter(params))):
        FactorRiskModel(**params).fit(X)


def test_fit_warns_about_prices(X):
    with pytest.warns(SpecificationWarning, match="look like prices"):
        FactorRiskModel().fit(100 + X.cumsum())


def test_calibration_excludes_low_volatility_series(seed):
    X = make_heteroskedastic_factors(200, 60, 2, random_state=seed).data
    bill = np.random.default_rng(seed).normal(0.008, 0.005, len(X))
    without_bill, with_bill = (
        FactorRiskModel().fit(rows).forecast() for rows in (X, X.assign(bill=bill))
    )
    assert with_bill.components.loc["uniform", "bill"] == 0
    uniform_variances = [
        f.factor_covariance.loc["uniform", "uniform"] for f in (without_bill, with_bill)
    ]
    assert uniform_variances[1] >= uniform_variances[0] / 2
    assert_allclose(with_bill.to_dense().loc["bill", "bill"] ** 0.5, 0.005, rtol=0.3)


def test_short_history_raises_or_uses_market_factor(X):
    with pytest.raises(NotFittedError):
        FactorRiskModel().mahalanobis(X)
    with pytest.raises(NotFittedError, match="8 returns"):
        FactorRiskModel().fit(X[:3]).forecast()
    with pytest.warns(SpecificationWarning, match="X has 12 rows"):
        model = FactorRiskModel(2).fit(X[:12])
    assert_allclose(model.covariance_, FactorRiskModel().fit(X[:12]).covariance_)


def test_wide_panel_forms_no_dense_matrix():
    X = make_heteroskedastic_factors(40, 5000, 2).data.to_numpy()
    tracemalloc.start()
    model, weights = FactorRiskModel().fit(X[:-1]).partial_fit(X[-1:]), np.ones(5000)
    assert model.value_at_risk(weights) > 0 > model.score(X[-2:])
    assert model.forecast().decompose(weights)["share"].sum() == pytest.approx(1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # the matrix would take 200 MB


def forecast_after_reindex(X):
    return FactorRiskModel().fit(X).reindex(["new", *X.columns]).covariance_


def forecast_with_factor_analysis(X):
    return HeteroskedasticFactorAnalysis(2, rotation=None).fit(X).forecast_covariance(X)


def forecast_with_skfolio(X):
    pytest.importorskip("skfolio")
    from skhetfa.interop import SkfolioCovariance

    return SkfolioCovariance().fit(X).covariance_


def forecast_with_two_factors(X):
    return FactorRiskModel(2).fit(X).covariance_


@ignore_warnings
@pytest.mark.parametrize("listing", [[], [0.4], [0.4, -1.1, 0.7, 2.0, -0.2], [0.0] * 30])
@pytest.mark.parametrize(
    "forecast",
    [
        forecast_after_reindex,
        forecast_with_factor_analysis,
        forecast_with_skfolio,
        forecast_with_two_factors,
    ],
)
def test_covariance_with_new_listing_is_scale_equivariant(X, forecast, listing):
    X["listing"] = [np.nan] * (len(X) - len(listing)) + listing
    expected = forecast(X)
    for scale in (1e-4, 1e4):
        assert_allclose(forecast(X * scale) / scale**2, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("fitted_frequency", "new_dates", "message"),
    [
        ("B", ["2020-05-29 18:30"], "second row for 2020-05-29"),
        ("B", ["2020-06-01 10:00", "2020-06-01 11:00"], "second row for 2020-06-01"),
        ("B", ["2020-06-30", "2020-07-31"], "daily rows, but the dates of X are monthly"),
        ("B", ["2020-06-05", "2020-06-12"], "daily rows, but the dates of X are weekly"),
        ("BME", ["2020-05-31"], "second row for 2020-05"),
        ("B", ["2020-06-30"], "daily rows, but the dates of X are monthly"),
        ("B", ["2020-07-01"], "daily rows, but the dates of X are monthly"),
        ("W-FRI", ["2020-05-31"], "second row for the week of 2020-05-25"),
        ("W-FRI", ["2020-06-01", "2020-06-02"], "second row for the week of 2020-06-01"),
        ("W-FRI", ["2020-06-30", "2020-07-31"], "weekly rows, but the dates of X are monthly"),
    ],
)
def test_partial_fit_rejects_repeated_period_or_other_frequency(
    X, fitted_frequency, new_dates, message
):
    X.index = pd.date_range(end="2020-05-29", periods=len(X), freq=fitted_frequency)
    model = FactorRiskModel().fit(X)
    expected = model.covariance_
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X[: len(new_dates)].set_axis(pd.DatetimeIndex(new_dates)))
    assert_allclose(model.covariance_, expected)
    assert model.last_date_ == X.index[-1]


@pytest.mark.parametrize(
    ("fitted_frequency", "new_dates"),
    [
        ("B", ["2020-06-01 18:30", "2020-06-02", "2020-06-15", "2020-06-16", "2020-08-03"]),
        ("W-FRI", ["2020-06-01", "2020-06-12", "2020-06-16", "2020-07-03"]),  # last trading days
        ("W-SUN", ["2020-06-01", "2020-06-07"]),  # first trading days, from Sunday to Thursday
    ],
)
def test_partial_fit_accepts_closures_and_other_times_of_day(X, fitted_frequency, new_dates):
    X.index = pd.date_range(end="2020-05-29", periods=len(X), freq=fitted_frequency)
    model = FactorRiskModel().fit(X)
    for date in map(pd.Timestamp, new_dates):
        assert model.partial_fit(X.iloc[0].rename(date)).last_date_ == date


@ignore_warnings
def test_set_params_after_fit_changes_no_result(X):
    model = FactorRiskModel().fit(X)
    expected = model.covariance_
    assert_allclose(model.set_params(horizon=21, calibrate=False).covariance_, expected)
    analysis = HeteroskedasticFactorAnalysis(2).fit(X)
    expected = analysis.components_bias_
    assert expected.any()
    assert_allclose(analysis.set_params(rotation=None).components_bias_, expected)


def test_row_in_other_units_is_masked_by_fit_and_rejected_by_partial_fit(X):
    masked = X.copy()
    masked.iloc[-1] = np.nan
    X.iloc[-1] *= 100
    with pytest.warns(OutlierWarning, match="same units"):
        model = FactorRiskModel().fit(X)
    assert_allclose(model.covariance_, FactorRiskModel().fit(masked).covariance_)
    with pytest.raises(ValueError, match="same units"):
        FactorRiskModel().fit(X[:-1]).partial_fit(X.iloc[-1])
