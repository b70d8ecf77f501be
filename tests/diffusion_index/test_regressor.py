import warnings
from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_score

from skhetfa import (
    BaiNgSelector,
    DiffusionIndexRegressor,
    PCAFactorModel,
    backtest,
    make_forecast_data,
)
from skhetfa.datasets import make_macro_panel
from skhetfa.exceptions import MissingValueWarning, SpecificationWarning, TimeOrderWarning
from tests.forecast_data.panels import make_macro_data

SELECTIONS = ["average", "bic"]


@pytest.mark.parametrize("selection", ["bic", "aic"])
@pytest.mark.parametrize(("counts", "horizon"), [([1, 3], 1), (range(6), 4)])
def test_search_matches_statsmodels(selection, counts, horizon, seed):
    macro = make_macro_panel(200, 20, target_persistence=0.4, random_state=seed)
    data = make_forecast_data(
        macro.data, macro.target, horizon=horizon, factor_lags=2, ar_lags=3, controls="x1"
    )
    X, y = data.X.to_numpy(), data.y.to_numpy()
    pca, kept, fits = PCA(5).fit(X[:, :19]), len(y) - horizon + 1, {}
    for k, m, p in product(counts, (1, 2), range(4)):
        factors = [pca.transform(X[:, 19 * lag : 19 * lag + 19])[:, :k] for lag in range(m)]
        design = np.column_stack([np.ones(len(y)), *factors, X[:, 38 : 38 + p], X[:, -1]])
        fits[k, m, p] = sm.OLS(y[:kept], design[:kept]).fit(), design
    best = min(fits, key=lambda key: getattr(fits[key][0], selection))
    fit, design = fits[best]

    model = DiffusionIndexRegressor(PCA(5), n_factors=counts, selection=selection)
    model.fit(data.X, data.y)
    assert (model.n_factors_, model.factor_lags_, model.ar_lags_) == best
    assert_allclose(model.predict(data.X), design @ fit.params, atol=1e-9)
    robust = fit.model.fit(
        cov_type="HAC", cov_kwds={"maxlags": 2 * (horizon - 1), "use_correction": True}
    )
    summary = model.summary()
    assert_allclose(
        summary, np.c_[robust.params, robust.bse, robust.tvalues, robust.pvalues], 1e-6, 1e-12
    )
    assert summary.index[-1] == f"x1 (control; h={horizon})"
    assert_allclose(model.transform(data.X), design[:, 1 : 1 + best[0]], atol=1e-9)


@pytest.mark.parametrize("selection", SELECTIONS)
def test_exact_lead_is_recovered_only_at_its_horizon(selection, seed):
    panel = pd.DataFrame(np.random.default_rng(seed).normal(size=(120, 3)))
    errors = []
    for horizon in (2, 3, 4):
        data = make_forecast_data(
            panel, panel[0].shift(3), horizon=horizon, outcome="last", ar_lags=2
        )
        model = DiffusionIndexRegressor(selection=selection).fit(data.X, data.y)
        errors.append(np.std(model.predict(data.X) - data.y))
    assert errors[1] < 1e-9
    assert min(errors[0], errors[2]) > 0.5


def test_averaging_is_efficient_with_strong_factors(seed):
    macro = make_macro_panel(5300, 40, predictability=0.8, random_state=seed)
    data = make_forecast_data(macro.data, macro.target, factor_lags=2, ar_lags=3)
    model = DiffusionIndexRegressor().fit(data.X[:300], data.y[:300])
    assert model.candidates_["weight"].sum() == pytest.approx(1)
    assert np.mean((model.predict(data.X[300:]) - data.y[300:]) ** 2) < 0.2 * 1.3


def test_skewed_target_mean_is_unbiased(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20_000, 3))
    for y in (rng.exponential(size=len(X)) ** 2, rng.random(len(X)) < 0.1):
        assert DiffusionIndexRegressor().fit(X, y).predict(X).mean() == pytest.approx(y.mean(), 0.1)


def test_outlier_rows_do_not_affect_later_forecasts(seed):
    macro = make_macro_panel(300, 30, target_persistence=0.4, random_state=seed)
    panel, z = macro.data.copy(), macro.target.copy()
    panel.iloc[250:252] *= 40
    z.iloc[250:252] = [-150, 60]
    clean_data, contaminated = (
        make_forecast_data(*given, factor_lags=2, ar_lags=4)
        for given in ((macro.data, macro.target), (panel, z))
    )
    moves = {}
    for selection in SELECTIONS:
        model = DiffusionIndexRegressor(selection=selection)
        before, after = (
            model.fit(d.X, d.y).predict(clean_data.X[-40:]) for d in (clean_data, contaminated)
        )
        moves[selection] = np.sqrt(np.mean((after - before) ** 2))
    assert moves["average"] < 0.2 < 0.5 < moves["bic"]


def test_half_life_and_alpha_equal_weighted_ridge(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, 3)) @ rng.normal(size=(3, 3))
    y, weights = X[:, 0] + rng.normal(size=150), 0.5 ** (np.arange(150)[::-1] / 40)
    whitened = PCA(whiten=True).fit_transform(X) * np.sqrt(150 / 149)
    ridge = Ridge(alpha=25).fit(whitened, y, weights / weights.mean())
    model = DiffusionIndexRegressor("passthrough", selection="bic", half_life=40, alpha=25)
    assert_allclose(model.fit(X, y).predict(X), ridge.predict(whitened), atol=1e-9)


class LabelSpy(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.labels_ = y
        return self

    def transform(self, X):
        return np.asarray(X)[:, :2]

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def test_transformer_is_fitted_once_with_the_y_that_it_declares():
    calls = []

    class Unsupervised(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None):
            calls.append(y)
            return self

        def transform(self, X):
            return np.asarray(X)[:, :2]

    class RequiresY(Unsupervised):
        def fit(self, X, y):
            return super().fit(X, y)

    class Undeclared(Unsupervised):
        def fit(self, X, y=None):
            return super().fit(X, y.mean())

    data = make_macro_data()
    DiffusionIndexRegressor(Unsupervised()).fit(data.X, data.y)
    assert calls == [None]
    DiffusionIndexRegressor(RequiresY()).fit(data.X, data.y)
    assert_array_equal(calls[1:], [data.y])
    with pytest.raises(AttributeError, match=r"set target_tags\.required"):
        DiffusionIndexRegressor(Undeclared()).fit(data.X, data.y)


class RefillingPCA(TransformerMixin, BaseEstimator):
    """Refits on an array that it changes in place, as an EM loop does."""

    def fit(self, X, y=None):
        values = np.array(X)
        for _ in range(2):
            self.pca_ = PCAFactorModel(2).fit(values)
            values[:50, :10] = 0
        return self

    def transform(self, X):
        return self.pca_.transform(np.asarray(X))


def test_in_place_transformer_in_backtest_equals_manual_fit():
    data, model = make_macro_data(), DiffusionIndexRegressor(RefillingPCA())
    row = backtest(model, data, start="2012-12", end="2012-12").forecasts.iloc[0]
    X, y = data.as_of(row["origin"], unlabelled=True)
    assert row["forecast"] == pytest.approx(model.fit(X, y).predict(X.tail(1)).item())


def test_unlabeled_rows_inform_only_unsupervised_factors():
    X, y = make_macro_data(horizon=4).as_of("2010", unlabelled=True)
    fitted = DiffusionIndexRegressor(PCA(2)).fit(X, y).factors_
    assert_allclose(fitted.mean_, X.mean())
    X, y = X[:-4], y[:-4]
    assert_array_equal(DiffusionIndexRegressor(LabelSpy()).fit(X, y).factors_.labels_, y[:-3])
    assert_array_equal(
        DiffusionIndexRegressor(LabelSpy(), purge=False).fit(X, y).factors_.labels_, y
    )
    selector = DiffusionIndexRegressor(SelectKBest(f_regression, k=2)).fit(X, y).factors_
    assert_allclose(selector.scores_, f_regression(X[:-3], y[:-3])[0])


def test_short_sample_excludes_saturated_candidates(seed):
    panel = np.random.default_rng(seed).normal(size=(60, 30))
    data = make_forecast_data(panel, 0, factor_lags=8, ar_lags=12)
    model = DiffusionIndexRegressor(selection="bic").fit(data.X, data.y)
    assert len(model.coef_) <= 6
    used = DiffusionIndexRegressor().fit(data.X, data.y).candidates_.query("weight > 0")
    assert used.eval("n_factors * factor_lags + ar_lags + 1").max() <= len(data.y) / 2


@pytest.mark.parametrize("selection", SELECTIONS)
def test_duplicate_and_constant_regressors_have_no_effect(selection):
    data = make_macro_data(n_series=4, ar_lags=2)
    padded = data.X.assign(copy=data.X["x1"], constant=0.1, total=data.X["x1"] + data.X["x2"])
    model = DiffusionIndexRegressor("passthrough", selection=selection)
    expected = model.fit(data.X, data.y).predict_interval(data.X)
    assert_allclose(model.fit(padded, data.y).predict_interval(padded), expected, atol=1e-7)
    assert_allclose(model.fit(padded, 0 * data.y + 7).predict_interval(padded), 7)


def test_missing_regressors_are_dropped_in_fit_and_imputed_in_predict():
    data = make_macro_data(n_series=3, ar_lags=1)
    X, name = data.X.copy(), "target (ar 0; h=1)"
    X.loc[X.index[[5, -1]], name] = np.nan
    complete = X.dropna()
    model = DiffusionIndexRegressor("passthrough", ar_lags=1, selection="bic").fit(X, data.y)
    design = sm.add_constant(complete)
    assert_allclose(model.summary()["coef"], sm.OLS(data.y[complete.index], design).fit().params)
    with pytest.warns(MissingValueWarning, match=r"'target \(ar 0; h=1\)', first at 2013-03-01"):
        filled = model.predict(X[-1:])
    expected = sm.OLS(design.pop(name), design).fit().predict([1, *X.iloc[-1, :3]])
    assert_allclose(filled, model.predict(X[-1:].fillna(expected.item())))


def test_searched_factor_counts_by_source():
    data = make_macro_data(ar_lags=1)

    def list_counts(X=data.X, **settings):
        model = DiffusionIndexRegressor(**settings).fit(X, data.y[: len(X)])
        return model.candidates_["n_factors"].unique().tolist()

    assert list_counts() == list(range(9))
    assert list_counts(data.X[:7]) == list(range(4))
    assert list_counts(n_factors=10) == [10]
    assert list_counts(data.X.iloc[:, 15:]) == list(range(6))
    assert list_counts(PCA(15).fit_transform(data.X.iloc[:, :20])) == [15]
    assert list_counts(factors="passthrough") == [20]
    assert list_counts(factors=PCA(4)) == [4]
    noise = data.X.iloc[:, :20] * 0 + np.random.default_rng(0).normal(size=(len(data.y), 20))
    assert list_counts(noise, factors=BaiNgSelector(min_components=0)) == [0]


def test_auto_factors_keep_names_and_ignore_column_order():
    data = make_macro_data(n_series=12)
    model = DiffusionIndexRegressor(n_factors=2)
    expected = model.fit(data.X, data.y).predict(data.X)
    assert model.factors_[-1].summary().index.equals(data.X.columns)
    reverse = data.X.iloc[:, ::-1]
    assert_allclose(model.fit(reverse, data.y).predict(reverse), expected)


def test_average_with_half_life_and_alpha_matches_sklearn():
    data = make_macro_data(n_series=3)
    X, weights = data.X.to_numpy(), 0.5 ** (np.arange(len(data.y))[::-1] / 40)
    model = DiffusionIndexRegressor("passthrough", robust=False, half_life=40, alpha=0)
    expected = LinearRegression().fit(X, data.y, weights).predict(X)
    assert_allclose(model.fit(X, data.y).predict(X), expected)
    white = PCA(whiten=True).fit_transform(X) / np.sqrt(1 - 1 / len(X))
    model.set_params(half_life=None, alpha=30).fit(X, data.y)
    assert_allclose(model.predict(X), Ridge(30).fit(white, data.y).predict(white))


def test_autoregression_skips_extraction_and_warns_without_regressors():
    data = make_macro_data()
    with pytest.warns(SpecificationWarning, match="historical mean"):
        model = DiffusionIndexRegressor(PCA(500), n_factors=0, selection="bic").fit(data.X, data.y)
    assert model.factors_ == "passthrough"
    assert_allclose(model.predict(data.X[:1]), data.y.mean())


@pytest.mark.parametrize("name", ["S&P 500", "a.L1", "altın", "$x_1$", 7, "a (lag 1)"])
def test_series_names_are_preserved(name):
    panel = pd.DataFrame({name: np.random.default_rng(0).normal(size=40)})
    data = make_forecast_data(panel, name)
    model = DiffusionIndexRegressor("passthrough").fit(data.X, data.y)
    assert model.summary().index.tolist() == ["const", str(name)]
    assert model.predict(data.X[-1:]).shape == (1,)


def test_leaking_folds_warn():
    data, model = make_macro_data(horizon=6, n_series=3), DiffusionIndexRegressor()
    for cv in (5, KFold(5, shuffle=True, random_state=0)):
        with pytest.warns(TimeOrderWarning, match=r"skip \d+% of their span.*data.cv\(\)"):
            cross_val_score(model, data.X, data.y, cv=cv)
    with pytest.warns(TimeOrderWarning, match="not in time order"):
        model.fit(data.X[::-1], data.y[::-1])
    with warnings.catch_warnings(action="error"):
        cross_val_score(model, data.X, data.y, cv=TimeSeriesSplit(), error_score="raise")


DATA = make_macro_data(horizon=3, factor_lags=2, ar_lags=2)
X, Y = DATA.X, DATA.y


@pytest.mark.parametrize(
    ("settings", "X", "y", "message"),
    [
        ({"ar_lags": 3}, X, Y, r"X holds 2. Build X with make_forecast_data\(..., ar_lags=3\)"),
        ({"factor_lags": [1, 2]}, X.to_numpy(), Y, "factor_lags asks for 2, but X holds 1"),
        ({"horizon": 1}, X, Y, "1 in the regressor's setting but 3 in y's name.*horizon=None"),
        ({}, X, Y.rename("z (mean; h=6)"), "6 in y's name but 3 in X's names"),
        ({"factors": PCA(2), "n_factors": 3}, X, Y, "asks for 3 factors, but there are 2"),
        ({"factors": "pca"}, X, Y, "one of 'auto', 'passthrough'; got 'pca'"),
        ({"selection": "hq"}, X, Y, "selection must be one of"),
        ({"n_factors": []}, X, Y, "a list of one or more"),
        ({"n_factors": range(10**12)}, X, Y, "values of n_factors is past the limit"),
        ({"n_factors": range(4000)}, X, Y, "24,000 candidates in the search is past the limit"),
        ({"factors": "passthrough"}, np.ones((3, 2001)), [1, 2, 3], "2,001 regressors"),
        ({}, X[1:], Y[:-1], "different indexes: X has 2000-03-01 where y has 2000-02-01"),
        ({}, X, Y[1:], "rows but y has"),
        ({}, X[:3], Y[:3], r"Only 1 sample\(s\) have a label once the last 2 are purged"),
        ({}, X.assign(**{"c (control; h=3)": np.nan}), Y, r"'c \(control; h=3\)' has most"),
        ({}, X.rename(columns=lambda c: c.replace(" ", "_")), Y, "columns were renamed"),
        ({}, X.iloc[:, -4:].rename(columns=str.upper), Y.values, "columns were renamed"),
        ({}, X.set_axis(range(42), axis=1), Y, "columns were renamed"),
        ({"factors": "passthrough"}, X.replace(X.iloc[9, 0], 1e160), Y, "'x1' .* too large"),
        ({}, X, Y.replace(Y.iloc[0], 1e160), "1e.160 at 2000-02-01, which is too large"),
        ({"half_life": 0}, X, Y, "half_life must be 'auto', None or a number from 1; got 0"),
        ({"alpha": np.nan}, X, Y, "alpha must be"),
        ({"robust": "yes"}, X, Y, "robust must be one of"),
        ({}, X.join(Y), Y, "is an outcome from the future"),
        ({}, X.assign(**{"c (control; h=1)": 1}), Y, r"horizons \[1, 3\]"),
        ({}, X.assign(extra=1), Y, "not lag 1 of 'extra'"),
        ({}, X.drop(columns="x1"), Y, r"has 'x1 \(lag 1; h=3\)' but not 'x1'"),
        ({}, X, Y.replace(Y.iloc[0], np.inf), "is inf at 2000-02-01"),
    ],
)
def test_invalid_input_raises_and_keeps_fitted_state(settings, X, y, message):
    model = DiffusionIndexRegressor(PCA(2)).fit(DATA.X, DATA.y)
    before = model.predict(DATA.X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**{"factors": "auto"} | settings).fit(X, y)
    assert_array_equal(model.predict(DATA.X), before)


def test_level_must_be_probability():
    with pytest.raises(ValueError, match=r"such as 0\.9 for 90%; got 90"):
        DiffusionIndexRegressor(n_factors=0).fit(X, Y).predict_interval(X, 90)


def test_search_over_many_factor_lags_matches_ols(seed):
    panel = np.random.default_rng(seed).normal(size=(300, 3))
    z = panel[:, 2] + np.roll(panel[:, 0], 7)
    data = make_forecast_data(panel[:, :2], z, factor_lags=12, ar_lags=1)
    model = DiffusionIndexRegressor("passthrough", n_factors=[1, 2], selection="bic")
    model.fit(data.X, data.y)
    fits = []
    for k, m, p in product((1, 2), range(1, 13), (0, 1)):
        columns = [2 * lag + j for lag in range(m) for j in range(k)] + [24] * p
        fits.append(sm.OLS(data.y, sm.add_constant(data.X.iloc[:, columns])).fit())
    assert_allclose(model.predict(data.X), min(fits, key=lambda fit: fit.bic).fittedvalues)


def test_single_column_is_passed_through_only_if_it_is_a_factor():
    rng = np.random.default_rng(0)
    X, y = rng.normal(1, size=(60, 3)), rng.normal(size=60)
    factor = PCAFactorModel(1).fit_transform(X)
    assert DiffusionIndexRegressor().fit(factor, y).factors_ == "passthrough"
    assert DiffusionIndexRegressor().fit(X[:, :1], y).factors_[-1].n_components_ == 1


def test_short_series_does_not_add_a_component():
    rng = np.random.default_rng(0)
    X, y = rng.normal(1, size=(80, 5)), rng.normal(size=80)
    X[:-2, 4], X[::10, 3], y[-2:] = np.nan, np.nan, np.nan
    model = DiffusionIndexRegressor().fit(X, y)
    assert model.factors_[-1].n_components_ == 4
    assert np.abs(model.predict(X[-2:])).max() < 1


@pytest.mark.parametrize(("n_long_series", "n_observed"), [(1, 2), (1, 24), (30, 2)])
def test_short_series_does_not_distort_the_latest_forecasts(n_long_series, n_observed, seed):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=220)
    X = factor[:, None] + 0.3 * rng.normal(size=(220, n_long_series + 1))
    X[:, -1] += rng.normal(size=220)
    X[: 200 - n_observed, -1] = np.nan
    y = factor + 0.3 * rng.normal(size=220)
    forecasts, expected = (
        DiffusionIndexRegressor().fit(panel[:200], y[:200]).predict(panel[200:])
        for panel in (X, X[:, :-1])
    )
    assert np.sqrt(np.mean((forecasts - expected) ** 2)) < 0.2


def test_scale_of_two_training_values_does_not_reject_new_rows(seed):
    X = np.random.default_rng(seed).normal(size=(120, 2))
    X[:98, 1], X[98:100, 1] = np.nan, [1.0, 1.001]
    model = DiffusionIndexRegressor().fit(X[:100], X[:100, 0])
    assert_allclose(model.predict(X[100:]), X[100:, 0], atol=0.1)
