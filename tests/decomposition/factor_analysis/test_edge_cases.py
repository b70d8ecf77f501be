"""Edge cases, warnings and invalid parameters of HeteroskedasticFactorAnalysis."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning

from skhetfa import HeteroskedasticFactorAnalysis as Model
from skhetfa import OutlierMasker, exceptions
from skhetfa._decomposition.factor_analysis import estimation
from skhetfa.datasets import make_heteroskedastic_factors
from tests.decomposition.panels import make_factor_panel, mask_at_random

METHODS = pytest.mark.parametrize("method", ["gmm", "likelihood"])
IGNORE_UNIDENTIFIED = pytest.mark.filterwarnings("ignore:The rotation is not identified")


@pytest.fixture(scope="module")
def truth():
    return make_heteroskedastic_factors(3000, 12, 2)


@METHODS
@pytest.mark.parametrize(
    "extra",
    [
        lambda t: t.factors.iloc[:, 0] + 1e-6 * np.cos(np.arange(3000)),
        lambda t: t.data.iloc[:, 0],
        lambda t: t.data.iloc[:, :3].sum(axis=1),
    ],
    ids=["factor", "duplicate", "sum"],
)
@IGNORE_UNIDENTIFIED
def test_heywood_warning_names_the_series(truth, extra, method):
    X = truth.data.assign(extra=extra(truth))
    with pytest.warns(exceptions.HeywoodWarning, match="'extra'"):
        model = Model(2, method=method).fit(X)
    density = multivariate_normal(model.mean_, model.get_covariance())
    assert_allclose(model.score_samples(X[:20]), density.logpdf(X[:20]))


@METHODS
@pytest.mark.parametrize("fill_value", [0.1, np.nan])
def test_excluded_column_is_absent_from_score_and_summary(truth, method, fill_value):
    model = Model(2, method=method).fit(truth.data.assign(constant=fill_value))
    expected = Model(2, method=method).fit(truth.data).score(truth.data)
    assert model.score(truth.data.assign(constant=5.0)) == pytest.approx(expected)
    assert not model.summary().loc["constant"].any()


def test_sparse_series_has_zero_weight(truth):
    X = truth.data.copy()
    X.iloc[:-3, 0] = np.nan
    with pytest.warns(exceptions.MissingValueWarning, match=repr(X.columns[0])):
        assert not Model(2).fit(X).weights_[:, 0].any()


@METHODS
def test_empty_rows_and_ragged_edges_change_loadings_little(truth, method):
    X = truth.data.copy()
    X.iloc[500:900], X.iloc[:1500, 0], X.iloc[1500:, 1], X.iloc[-2:, 5:] = (np.nan,) * 4
    model = Model(2, method=method).fit(X)
    assert_allclose(
        model.components_, Model(2, method=method).fit(truth.data).components_, atol=0.15
    )
    assert_allclose(Model(2, method=method).fit_transform(X), model.transform(X))


@pytest.mark.parametrize("has_missing", [False, True])
@IGNORE_UNIDENTIFIED
def test_uniqueness_bound_is_relaxed_for_a_nearly_noiseless_panel(has_missing):
    X, _ = make_factor_panel(500, 10, 2, noise=0.01)
    X[:100, 0] = np.nan if has_missing else X[:100, 0]
    with warnings.catch_warnings(action="ignore", category=exceptions.HeywoodWarning):
        assert np.median(Model(2).fit(X).noise_variance_) == pytest.approx(1e-4, rel=0.3)


@IGNORE_UNIDENTIFIED
def test_unidentified_n_components_warns_or_raises(truth):
    with pytest.raises(ValueError, match=r"13.*12"):
        Model(13).fit(truth.data)
    with pytest.raises(ValueError, match="limit of 100"):
        Model(101).fit(np.eye(120))
    with warnings.catch_warnings(record=True, action="always") as captured_warnings:
        Model(3).fit(truth.data.iloc[:, :5])
    assert any("at most 2 factors" in str(warning.message) for warning in captured_warnings)
    with warnings.catch_warnings(record=True, action="always") as captured_warnings:
        model = Model(3).fit(truth.data.iloc[:, :2].assign(duplicate=truth.data.iloc[:, 0]))
    assert any("only 2 factors" in str(warning.message) for warning in captured_warnings)
    assert any("'duplicate'" in str(warning.message) for warning in captured_warnings)
    assert model.n_components_ == 2


@METHODS
@pytest.mark.filterwarnings("ignore::skhetfa.exceptions.HeywoodWarning")
def test_factors_beyond_the_panel_rank_are_dropped(method):
    X = make_factor_panel(200, 30, 1, noise=0)[0]
    with pytest.warns(exceptions.IdentificationWarning, match="only 1 factor"):
        assert Model(3, method=method).fit_transform(X).std(axis=0) == pytest.approx([1], abs=0.01)


@pytest.mark.parametrize("volatility", ["constant", "shared"])
def test_constant_or_proportional_volatility_warns(volatility, seed):
    X = make_heteroskedastic_factors(3000, 20, 3, volatility=volatility, random_state=seed).data
    with pytest.warns(exceptions.IdentificationWarning, match="rotation is not identified"):
        Model(3).fit(X)


@METHODS
def test_single_window_warns_and_skips_the_rotation(truth, method):
    with pytest.warns(exceptions.IdentificationWarning, match="127 rows, and X has 100"):
        factors = Model(2, method=method, period=21).fit_transform(truth.data[:100])
    assert_allclose(factors, Model(2, rotation=None).fit_transform(truth.data[:100]))
    with pytest.warns(exceptions.IdentificationWarning, match="two different labels"):
        Model(2, method=method).fit(truth.data, regimes=np.zeros(3000))


@METHODS
@pytest.mark.filterwarnings("ignore::skhetfa.exceptions.SkhetfaWarning")
def test_max_iter_warns(truth, method):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert not Model(2, method=method, max_iter=1).fit(truth.data).converged_


def test_unsorted_dates_warn(truth):
    with pytest.warns(exceptions.TimeOrderWarning, match="sort_index"):
        Model(2).fit(truth.data[::-1])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"method": "em"}, "method must be one of 'gmm', 'likelihood'"),
        ({"period": "fortnight"}, "pandas period such as"),
        ({"period": 0}, "period == 0"),
        ({"n_init": 0}, "n_init == 0"),
        ({"tol": 0.0}, "tol must be above 0"),
        ({"tol": np.nan}, "tol must be above 0"),
        ({"n_components": OutlierMasker()}, "OutlierMasker has no n_components_"),
        ({"period": 2000, "aggregate": True}, "2 periods for 2 factors"),
    ],
)
def test_invalid_parameter_raises_and_preserves_the_fit(truth, parameters, message):
    model = Model(2).fit(truth.data)
    expected = model.transform(truth.data)
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(truth.data.iloc[:, :8])
    assert_allclose(model.transform(truth.data), expected)


@pytest.mark.parametrize(
    ("regimes", "message"),
    [
        (lambda index: [0, 1], "each of the 3000 rows"),
        (lambda index: pd.Series(0, index.shift(1, "D")), "different indexes"),
        (lambda index: [None, *[0] * 2999], "no label at"),
        (lambda index: [np.nan, *["calm"] * 2999], "no label at 2000-01-03"),
        (lambda index: np.arange(3000), "3000 different labels"),
    ],
)
def test_invalid_regimes_raise(truth, regimes, message):
    with pytest.raises(ValueError, match=message):
        Model(2).fit(truth.data, regimes=regimes(truth.data.index))


def test_calendar_period_requires_dates(truth):
    with pytest.raises(ValueError, match="needs a date for every row"):
        Model(2, period="M").fit(truth.data.to_numpy())


def test_ordered_regimes_keep_their_order(truth):
    regimes = pd.qcut(truth.factor_variances.iloc[:, 0], 3, ["low", "middle", "high"])
    model = Model(2).fit(truth.data, regimes=regimes)
    assert model.window_ends_.tolist() == ["low", "middle", "high"]
    assert (np.diff(model.local_variances_, axis=0) > 0).all(axis=0).any()


@pytest.mark.parametrize("missing_fraction", [0, 0.2])
def test_joint_likelihood_is_insensitive_to_aggregate(truth, missing_fraction):
    X = mask_at_random(truth.data, missing_fraction)
    plain, summed = (Model(2, method="likelihood", aggregate=a).fit(X) for a in (False, True))
    assert_allclose(summed.noise_variance_, plain.noise_variance_, rtol=0.05)
    assert_allclose(summed.components_, plain.components_, atol=0.03)


def test_missing_values_do_not_bias_pca_idiosyncratic_variance(seed):
    X, _ = make_factor_panel(1000, 100, 1, seed=seed)
    X[200:, :10] = np.nan
    noise = Model(1, first_stage="pca").fit(X).noise_variance_
    assert noise[:10].mean() == pytest.approx(1, abs=0.15)


@IGNORE_UNIDENTIFIED
def test_extra_factor_converges_with_disjoint_series():
    X = make_heteroskedastic_factors(3000, 20, 3).data.copy()
    X.iloc[:1500, 0] = X.iloc[1500:, 1] = np.nan
    model = Model(4).fit(X)
    with warnings.catch_warnings(action="ignore"):
        precise = Model(4, tol=1e-12, max_iter=600).fit(X)
    assert model.converged_
    assert model.score(X) > precise.score(X) - 1e-4


def test_weakly_correlated_series_are_not_treated_as_components(seed):
    rng = np.random.default_rng(seed)
    X = 0.45 * rng.normal(size=(5000, 1)) + rng.normal(size=(5000, 8))
    assert Model().fit(X).n_components_ == 1


def test_collapsed_joint_fit_is_repeated_with_fewer_factors(truth, monkeypatch):
    def collapse_factors(X, start, windows, *args, **kwargs):
        loadings = start.loadings.copy()
        loadings[1:] = 0.0
        return replace(start, loadings=loadings), np.ones((len(loadings), windows.count))

    monkeypatch.setattr(estimation, "fit_jointly", collapse_factors)
    with pytest.warns(exceptions.IdentificationWarning, match="only 1 factors were fitted"):
        factors = Model(2, method="likelihood").fit_transform(truth.data)
    assert_allclose(factors, Model(1).fit_transform(truth.data))


@METHODS
@IGNORE_UNIDENTIFIED
@pytest.mark.parametrize("aggregate", [False, True])
def test_outlier_warning_names_the_series_and_date(truth, method, aggregate):
    prices = (1 + truth.data / 100).cumprod()
    prices.loc["2004-03-02", "x5"] *= 100
    with pytest.warns(exceptions.OutlierWarning, match="1 series.*'x5' at 2004-03-02.*NaN"):
        Model(2, method=method, aggregate=aggregate).fit(prices.pct_change())


@IGNORE_UNIDENTIFIED
def test_corrupt_rows_warn_and_a_crash_does_not(seed):
    X = make_heteroskedastic_factors(5000, 30, 3, noise_df=4, random_state=seed).data
    crashed, corrupted = X.copy(), X.copy()
    crashed.iloc[[100, 2000]] = -20 * X.std()
    corrupted.iloc[[100, 2000]] = np.random.default_rng(seed).choice([-20, 20], (2, 30)) * [X.std()]
    Model(3).fit(crashed)
    with pytest.warns(exceptions.OutlierWarning, match=f"{X.index[100]:%Y-%m-%d}"):
        Model(3).fit(corrupted)


@IGNORE_UNIDENTIFIED
@pytest.mark.parametrize("n_rows", [120, 3000])
def test_price_levels_warn(truth, n_rows):
    prices = (1 + truth.data[:n_rows] / 100).cumprod()
    with pytest.warns(exceptions.SpecificationWarning, match="look like levels.*pct_change"):
        Model(4).fit(prices)


@IGNORE_UNIDENTIFIED
def test_missing_values_do_not_attenuate_period_sum_correlations(seed):
    X = make_heteroskedastic_factors(6000, 20, 2, random_state=seed).data.to_numpy()
    complete, ragged = (Model(2, aggregate=True).fit(Z) for Z in (X, mask_at_random(X, 0.25, seed)))
    assert ragged.summary()["R2"].mean() == pytest.approx(complete.summary()["R2"].mean(), abs=0.03)


@IGNORE_UNIDENTIFIED
def test_late_series_variance_is_bounded_by_its_sample_variance(truth):
    X = truth.data.copy()
    X.iloc[:1000] += 5 * truth.factors.to_numpy()[:1000] @ truth.components
    X.iloc[:1000, :3] = np.nan
    ratios = Model(2, method="likelihood").fit(X).get_covariance().diagonal() / X.var()
    assert ratios.max() < 2.5
    assert ratios.iloc[3:].between(0.7, 1.1).all()
