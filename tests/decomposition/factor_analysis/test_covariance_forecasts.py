import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn.exceptions import NotFittedError

from skhetfa import HeteroskedasticFactorAnalysis
from skhetfa._covariance.forecaster import InitialFactorModel
from skhetfa._utils.panel import check_panel
from skhetfa.datasets import make_heteroskedastic_factors
from skhetfa.exceptions import OutlierWarning

OUTPUTS = ("factors", "factor_variances", "noise_variances", "log_likelihood")


class FixedParameterModel(HeteroskedasticFactorAnalysis):
    """A model whose parameters are given, which isolates the filter."""

    def fit(self, X, components, noise_variance, mean=0.0):
        check_panel(self, X, reset=True)
        self.components_, self.noise_variance_ = components, noise_variance
        self.mean_ = mean + np.zeros(len(noise_variance))
        self._screened_model = InitialFactorModel(self.mean_, components, noise_variance)
        return self


def make_true_model(truth, X=None):
    return FixedParameterModel().fit(
        truth.data if X is None else X, truth.components, truth.noise_variance
    )


@pytest.fixture
def truth(seed):
    return make_heteroskedastic_factors(
        300, 10, 3, noise_volatility="stochastic", random_state=seed
    )


@pytest.fixture
def ragged(truth, seed):
    """Rows that the model misfits, with missing values, which exercise every stage."""
    rng = np.random.default_rng(seed)
    X = truth.data.to_numpy() + rng.standard_normal((300, 1)) * np.resize([0.7, -0.7, 0], 10)
    X[:, 0] *= 1.5
    X[100:][rng.random((200, 10)) < 0.1] = np.nan
    X[:40, 3] = X[150] = np.nan
    return X


def compute_log_density(row, mean, covariance):
    is_observed = ~np.isnan(row) & (covariance.diagonal() > 0)
    return multivariate_normal.logpdf(
        row[is_observed], mean[is_observed], covariance[np.ix_(is_observed, is_observed)]
    )


@pytest.mark.parametrize("t", [0, 1, 31, 32, 33, 95, 151, 256, 299])
def test_log_likelihood_matches_previous_forecast(truth, ragged, t):
    model = make_true_model(truth, ragged)
    result, forecast = model.filter(ragged), model.forecast_covariance(ragged[:t], factored=True)
    dense = model.forecast_covariance(ragged[:t])
    assert_allclose(
        result.log_likelihood[t], compute_log_density(ragged[t], model.mean_, dense), rtol=1e-11
    )

    loadings, covariance = forecast.components[:3], forecast.factor_covariance[:3, :3]
    assert_allclose(result.noise_variances[t], forecast.specific_variance)
    assert_allclose(result.noise_variances[t], np.diag(dense - loadings.T @ covariance @ loadings))


@pytest.mark.filterwarnings("ignore::skhetfa.exceptions.SkhetfaWarning")
@pytest.mark.parametrize("replacement", [np.nan, 0.0, 1e6, -1e130])
@pytest.mark.parametrize("t", [64, 70, 203])
def test_filter_has_no_lookahead(truth, ragged, t, replacement):
    model = make_true_model(truth, ragged)
    modified = ragged.copy()
    modified[t:] = replacement
    before, after, cut = (model.filter(X) for X in (ragged, modified, ragged[:t]))
    for name in OUTPUTS:
        assert_array_equal(getattr(after, name)[:t], getattr(before, name)[:t])
        assert_allclose(getattr(cut, name), getattr(before, name)[:t], atol=1e-12)
        assert np.isfinite(getattr(after, name)).all()
    assert_array_equal(after.noise_variances[t], before.noise_variances[t])
    assert_array_equal(after.factor_variances[t], before.factor_variances[t])


def test_iter_covariances_matches_forecast_covariance(truth):
    X, model = truth.data[:100], make_true_model(truth)
    forecasts = dict(model.iter_covariances(X, 3, start="2000-02", cumulative=True))
    assert list(forecasts) == X.loc["2000-02":].index.tolist()
    for t in (21, 32, 99):
        expected = model.forecast_covariance(X[:t], 3, cumulative=True)
        pd.testing.assert_frame_equal(forecasts[X.index[t]].to_dense(), expected)


def test_empty_row_has_zero_factors_and_log_likelihood(truth, ragged):
    result = make_true_model(truth, ragged).filter(ragged)
    assert result.log_likelihood[150] == 0
    assert_array_equal(result.factors[150], 0)


def test_filter_is_equivariant_to_units_and_column_order(truth, ragged, seed):
    order, units = np.random.default_rng(seed).permutation(10), np.logspace(-6, 6, 10)
    X = (ragged[:, order] + 5) * units
    parameters = truth.components[:, order] * units, truth.noise_variance[order] * units**2
    transformed, model = (
        FixedParameterModel().fit(X, *parameters, mean=5 * units),
        make_true_model(truth, ragged),
    )
    assert_allclose(transformed.filter(X).factors, model.filter(ragged).factors, atol=1e-9)
    assert_allclose(
        transformed.forecast_covariance(X) / np.outer(units, units),
        model.forecast_covariance(ragged)[np.ix_(order, order)],
        atol=1e-9,
    )


@pytest.mark.parametrize("volatility", ["garch", "stochastic", "regime"])
def test_filtered_factors_beat_gls_with_the_true_parameters(volatility, seed):
    truth = make_heteroskedastic_factors(4000, volatility=volatility, random_state=seed)
    gls = np.linalg.lstsq(
        (truth.components / np.sqrt(truth.noise_variance)).T,
        (truth.data / np.sqrt(truth.noise_variance)).T,
    )[0].T
    result = make_true_model(truth).filter(truth.data)
    baseline = pd.DataFrame(gls, truth.factors.index, truth.factors.columns)
    assert result.factors.corrwith(truth.factors).mean() > baseline.corrwith(truth.factors).mean()
    assert np.log(result.factor_variances).corrwith(np.log(truth.factor_variances)).mean() > 0.6


def test_log_likelihood_loss_under_constant_covariance(seed):
    truth = make_heteroskedastic_factors(3000, volatility="constant", random_state=seed)
    covariance = truth.components.T @ truth.components + np.diag(truth.noise_variance)
    best = multivariate_normal.logpdf(truth.data[1000:], cov=covariance).mean()
    loss = best - make_true_model(truth).filter(truth.data).log_likelihood[1000:].mean()
    assert loss < 0.01 * truth.data.shape[1]


@pytest.mark.parametrize("change", ["loadings", "noise correlation", "one noise variance"])
def test_filter_adapts_to_misspecified_fit(change, seed):
    truth = make_heteroskedastic_factors(1500, 20, 2, volatility="constant", random_state=seed)
    rng = np.random.default_rng(seed + 1)
    extra = np.resize([0.6, -0.6], 20) if change != "one noise variance" else 2 * np.eye(20)[0]
    source = truth.factors.iloc[:, 0] if change == "loadings" else rng.standard_normal(1500)
    X = truth.data + np.outer(source, extra)
    model = make_true_model(truth)
    fitted, best = (
        multivariate_normal.logpdf(X[500:], cov=covariance).mean()
        for covariance in (model.forecast_covariance(X[:0]), X.cov())
    )
    gain = model.filter(X).log_likelihood[500:].mean() - fitted
    assert gain > 0.75 * (best - fitted)


def test_forecasts_sum_over_horizons_and_revert_to_the_mean(truth):
    X = truth.data * np.linspace(1, 3, 300)[:, None]
    model = make_true_model(truth)
    rows = [model.forecast_covariance(X, horizon) for horizon in range(1, 6)]
    total = model.forecast_covariance(X, 5, cumulative=True)
    assert_allclose(np.diag(total), np.diag(sum(rows)))
    assert_allclose(total, sum(rows), atol=1e-3 * np.diag(total).min())
    later, far = (model.forecast_covariance(X, horizon) for horizon in (100, 10**6))
    assert np.trace(rows[0]) > np.trace(later) > np.trace(far) > 0.8 * X.var().sum()
    fitted = truth.components.T @ truth.components + np.diag(truth.noise_variance)
    assert_allclose(model.forecast_covariance(X[:0], 5), fitted, atol=1e-10)


def test_model_without_idiosyncratic_variance(truth):
    X = truth.data.to_numpy()[:, :3].copy()
    X[[50, 299], 1] = np.nan
    model = FixedParameterModel().fit(X, truth.components[:, :3], np.zeros(3))
    result = model.filter(X)
    for t in (298, 299):
        dense = model.forecast_covariance(X[:t])
        assert_allclose(
            result.log_likelihood[t], compute_log_density(X[t], model.mean_, dense), atol=1e-4
        )
    solved = model.forecast_covariance(X[:299], factored=True).solve(np.ones(3))
    assert_allclose(solved, np.linalg.solve(dense, np.ones(3)), rtol=1e-4)


def test_factored_forecast_aligns_by_name(truth):
    forecast = make_true_model(truth).forecast_covariance(truth.data, factored=True)
    dense, weights = forecast.to_dense(), truth.data[:2].T
    pd.testing.assert_frame_equal(forecast.dot(weights[::-1]), dense @ weights)
    pd.testing.assert_frame_equal(forecast.solve(dense @ weights), weights)
    pd.testing.assert_series_equal(forecast.dot(np.ones(10)), dense.sum())
    first = weights.iloc[:, 0]
    pd.testing.assert_series_equal(forecast @ first[::-1], dense @ first, check_names=False)
    assert_allclose((first[::-1] @ forecast)[first.index], first @ dense)
    assert_allclose(first.to_numpy() @ forecast @ first, first @ dense @ first)
    assert_allclose(weights.T.to_numpy() @ forecast, weights.T @ dense)
    assert_allclose(pickle.loads(pickle.dumps(forecast)), dense)
    with pytest.raises(ValueError, match="no value for 'x1'"):
        forecast.solve(weights[1:])
    with pytest.raises(ValueError, match="each of 10 series"):
        forecast.solve(np.ones(9))
    with pytest.raises(ValueError, match="NaN"):
        forecast.dot(np.full(10, np.nan))


def test_wide_panel_memory_is_linear():
    truth = make_heteroskedastic_factors(40, 6000, 2)
    X = truth.data.to_numpy()
    model = make_true_model(truth, X)
    tracemalloc.start()
    model.filter(X)
    forecast = model.forecast_covariance(X, factored=True)
    assert_allclose(forecast.dot(forecast.solve(X[0])), X[0], atol=1e-8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # the matrix would take 288 MB


def test_dense_forecast_over_the_limit_raises():
    X = np.eye(2, 20_001)
    model = FixedParameterModel().fit(X, X, np.ones(20_001))
    forecast = model.forecast_covariance(X, factored=True)
    for dense in (forecast.to_dense, lambda: model.forecast_covariance(X)):
        with pytest.raises(ValueError, match=r"20,001 series .* factored=True"):
            dense()


def test_containers_and_labels(seed):
    X = make_heteroskedastic_factors(1500, 12, 2, random_state=seed).data.astype("float32")
    X.iloc[-1, 0] = np.nan
    model = HeteroskedasticFactorAnalysis(2).fit(X)
    result = model.filter(X)
    assert result.factors.columns.tolist() == list(model.get_feature_names_out())
    assert result.noise_variances.columns.equals(X.columns)
    assert result.log_likelihood.index.equals(X.index)
    assert_allclose(model.forecast_covariance(X[:0]), model.get_covariance(), atol=1e-6)
    for other in (X.astype("Float64"), pl.from_pandas(X)):
        assert_allclose(model.filter(other).log_likelihood, result.log_likelihood)
    values = X.to_numpy()
    values.flags.writeable = False
    plain = HeteroskedasticFactorAnalysis(2).fit(values).filter(values)
    assert_allclose(plain.log_likelihood, result.log_likelihood)


@pytest.mark.parametrize("method", ["filter", "forecast_covariance"])
def test_invalid_history_raises(truth, method):
    call, X = getattr(make_true_model(truth), method), truth.data
    for invalid, message in [
        (X[::-1], "oldest date first"),
        (X.set_axis(X.index.astype(str))[::-1], "oldest date first"),
        (pd.concat([X, X[-1:]]), "duplicate dates"),
        (X.iloc[:, ::-1], "same order"),
        (X.assign(x1=np.inf), "'x1' of X is inf at 2000-01-03"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(invalid)
    with pytest.raises(NotFittedError):
        getattr(FixedParameterModel(), method)(X)


def test_invalid_horizon_raises(truth):
    with pytest.raises(ValueError, match="horizon == 0"):
        make_true_model(truth).forecast_covariance(truth.data, 0)
    with pytest.raises(ValueError, match="summed rows is past the limit"):
        make_true_model(truth).forecast_covariance(truth.data, 10**9, cumulative=True)


def test_start_after_last_row_raises(truth):
    model = HeteroskedasticFactorAnalysis(1).fit(truth.data)
    with pytest.raises(ValueError, match="start='2100' is after X's last row"):
        model.iter_covariances(truth.data, start="2100")


@pytest.mark.parametrize("multiplier", [0.01, 10])
def test_price_error_in_fit_does_not_move_later_forecast(multiplier):
    X = make_heteroskedastic_factors(1500, 20, 2).data.to_numpy()
    corrupt = X.copy()
    corrupt[300:302, 3] = (100 + X[300:302, 3]) * [multiplier, 1 / multiplier] - 100
    with pytest.warns(OutlierWarning):
        model = HeteroskedasticFactorAnalysis(2, rotation=None).fit(corrupt)
    reference = HeteroskedasticFactorAnalysis(2, rotation=None).fit(X)
    # A short history, so that the forecast depends on the initial loadings.
    expected = reference.forecast_covariance(X[-60:])
    assert_allclose(model.forecast_covariance(X[-60:])[3], expected[3], atol=0.05 * expected[3, 3])


@pytest.mark.parametrize("multiplier", [0.0, 0.01], ids=["stale", "pegged"])
def test_outlier_in_series_with_degenerate_iqr_does_not_move_later_forecast(multiplier):
    X = make_heteroskedastic_factors(1500, 20, 2).data.to_numpy().copy()
    X[:1000, 3] *= multiplier
    corrupt = X.copy()
    corrupt[1200, 3] = 5000.0
    with pytest.warns(OutlierWarning):
        model = HeteroskedasticFactorAnalysis(2, rotation=None).fit(corrupt)
    reference = HeteroskedasticFactorAnalysis(2, rotation=None).fit(X)
    expected = reference.forecast_covariance(X[-60:])
    assert_allclose(model.forecast_covariance(X[-60:])[3], expected[3], atol=0.05 * expected[3, 3])
