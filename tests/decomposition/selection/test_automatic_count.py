"""The automatic number of factors, and the detection of already extracted factors."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline, make_union

from skhetfa import (
    BaiNgSelector,
    DiffusionIndexRegressor,
    FactorCountCV,
    HeteroskedasticFactorAnalysis,
    PCAFactorModel,
)
from skhetfa._decomposition.selection.component_detection import is_component_panel
from skhetfa._decomposition.selection.solvers.extreme_rows import prepare_trimmed_criteria
from skhetfa._stats.moments import compute_column_moments
from skhetfa.datasets import make_heteroskedastic_factors
from skhetfa.exceptions import FactorCountWarning
from tests.decomposition.panels import make_factor_panel, mask_at_random


@pytest.mark.parametrize(
    ("step", "missing_fraction"),
    [
        (PCA(15), 0),
        (PCAFactorModel(3), 0),
        (PCAFactorModel(3, keep_means=True), 0),
        (PCAFactorModel(3), 0.2),
        (PCAFactorModel(3, keep_means=True), 0.2),
        (PCAFactorModel(3, whiten=True), 0.2),
        (HeteroskedasticFactorAnalysis(3), 0),
        (HeteroskedasticFactorAnalysis(3), 0.2),
    ],
)
def test_factor_step_output_is_detected(step, missing_fraction, seed):
    X = make_heteroskedastic_factors(2000, 30, 3, random_state=seed).data.to_numpy() + 1
    assert is_component_panel(step.fit_transform(mask_at_random(X, missing_fraction, seed)))


@pytest.mark.filterwarnings("ignore:The rotation is not identified")
@pytest.mark.parametrize("estimator", [HeteroskedasticFactorAnalysis, PCAFactorModel])
@pytest.mark.parametrize(
    ("n_series", "count", "missing_fraction"),
    [(8, 3, 0), (8, 3, 0.1), (17, 4, 0.2), (21, 12, 0), (100, 8, 0), (100, 10, 0), (60, 9, 0.1)],
)
def test_automatic_count_equals_true_count(estimator, n_series, count, missing_fraction, seed):
    X = make_heteroskedastic_factors(2520, n_series, count, random_state=seed).data
    assert estimator().fit(mask_at_random(X, missing_fraction, seed)).n_components_ == count


@pytest.mark.filterwarnings("ignore:The rotation is not identified")
@pytest.mark.parametrize("estimator", [HeteroskedasticFactorAnalysis, PCAFactorModel])
@pytest.mark.parametrize("random_state", range(3))
def test_missing_block_with_many_factors(estimator, random_state):
    X = np.array(make_heteroskedastic_factors(1000, 45, 15, random_state=random_state).data)
    X[:600, :22] = np.nan
    assert estimator().fit(X).n_components_ == 15


def test_search_extends_beyond_default_max_components(seed):
    model = PCAFactorModel().fit(make_factor_panel(400, 200, 45, seed=seed)[0])
    assert model.n_components_ == model.selector_.n_components_ == 45


def test_search_warns_at_max_searchable_count(seed):
    with pytest.warns(FactorCountWarning, match="max_components=30, so the limit binds"):
        PCAFactorModel().fit(make_factor_panel(500, 60, 40, seed=seed, noise=0.1)[0])


def test_raw_series_are_not_detected_as_components(seed):
    correlated, independent = (make_factor_panel(2000, 12, count, seed=seed)[0] for count in (1, 0))
    frame = pd.DataFrame(mask_at_random(independent[:, :3], 0.1, seed))
    scaled = [((frame - frame.mean()) / frame.std(ddof=ddof)).to_numpy() for ddof in (0, 1)]
    centered = [X - X.mean(axis=0) for X in (correlated, independent * np.arange(1, 13))]
    for X in (correlated, independent, *centered, *scaled):
        assert not is_component_panel(X)


@pytest.mark.parametrize("rate", [1e-6, 1e-4, 0.004])
@pytest.mark.parametrize("estimator", [HeteroskedasticFactorAnalysis, PCAFactorModel])
def test_fixed_rate_return_is_constant(estimator, rate):
    X = make_heteroskedastic_factors(1000, 24, 2, volatility="regime").data
    price = pd.Series(100 * (1 + rate) ** np.arange(1000), X.index)
    padded = X.assign(simple=price.pct_change().bfill(), log=25200 * np.log(price).diff().bfill())
    model = estimator().fit(padded)
    assert not model.weights_[:, -2:].any()
    assert_allclose(model.transform(padded), estimator().fit_transform(X), atol=1e-6)


@pytest.mark.parametrize("rate", [1e-6, 1e-4, 0.004])
@pytest.mark.parametrize("estimator", [HeteroskedasticFactorAnalysis, PCAFactorModel])
def test_float32_fixed_rate_return_is_constant_but_small_series_is_not(estimator, rate):
    X = make_heteroskedastic_factors(1000, 24, 2, volatility="regime").data
    price = pd.Series(100 * (1 + rate) ** np.arange(1000), X.index, dtype="float32")
    simple, small = price.pct_change(), rate + 1e-7 * X.pop(X.columns[0])
    padded = X.assign(small=small, simple=simple, percent=100 * simple, log=np.log(price).diff())
    for panel in (padded, padded[1:]):
        weights = estimator(2).fit(panel).weights_
        assert weights[:, :-3].all()
        assert not weights[:, -3:].any()


def test_aggregate_ignores_rounding_error_series():
    X = make_heteroskedastic_factors(2000, 24, 2).data
    price = pd.Series(100 * 1.0001 ** np.arange(2000), X.index)
    padded = X.assign(double=price.pct_change(), single=price.astype("float32").pct_change())
    for panel in (padded, padded[1:]):
        model = HeteroskedasticFactorAnalysis(2, rotation=None, aggregate=True).fit(panel)
        assert not model.weights_[:, -2:].any()


@pytest.mark.filterwarnings("ignore:The rotation is not identified")
def test_factors_with_means_from_a_ragged_panel_are_all_kept(seed):
    X = make_heteroskedastic_factors(1000, 30, 5, random_state=seed).data.to_numpy() + 1
    X = mask_at_random(X, 0.1, seed)
    X[:400, :20] = np.nan
    pipeline = make_pipeline(PCAFactorModel(5, keep_means=True), HeteroskedasticFactorAnalysis())
    assert pipeline.fit(X)[-1].n_components_ == 5


@pytest.mark.parametrize("second_model", [PCAFactorModel(2), PCA(2)], ids=str)
def test_union_of_factor_models_is_passed_through(second_model, seed):
    X = make_heteroskedastic_factors(600, 20, 3, random_state=seed).data
    union = make_union(HeteroskedasticFactorAnalysis(2, rotation=None), second_model)
    factors = union.set_output(transform="pandas").fit_transform(X)
    y = X.iloc[:, 0].to_numpy()
    expected = DiffusionIndexRegressor(factors="passthrough").fit(factors, y).predict(factors)
    assert_allclose(DiffusionIndexRegressor().fit(factors, y).predict(factors), expected)


@pytest.mark.filterwarnings("ignore::skhetfa.exceptions.SkhetfaWarning")
@pytest.mark.parametrize("estimator", [HeteroskedasticFactorAnalysis, PCAFactorModel])
@pytest.mark.parametrize(
    ("shape", "missing_fraction"),
    [((60, 30), 0), ((500, 30), 0.1), ((120, 100), 0), ((500, 100), 0.1)],
)
@pytest.mark.parametrize("magnitude", [6, 20, 1000])
def test_extreme_rows_add_no_factor(estimator, shape, missing_fraction, magnitude, seed):
    X = make_factor_panel(*shape, 4, seed=seed)[0]
    X[[3, 40]] = (
        magnitude * X.std(axis=0) * np.random.default_rng([seed, 2]).normal(size=(2, shape[1]))
    )
    assert estimator().fit(mask_at_random(X, missing_fraction, seed)).n_components_ == 4


def test_extreme_rows_are_excluded_from_the_count_only(seed):
    X = make_factor_panel(200, 60, seed=seed)[0]
    X[5] = 40 * np.random.default_rng([seed, 2]).normal(size=60)
    selector = BaiNgSelector("auto").fit(X)
    assert selector.selections_.equals(BaiNgSelector().fit(X).selections_)
    assert_allclose(selector.transform(X), PCAFactorModel(3).fit_transform(X), atol=1e-9)


def test_sparse_series_does_not_change_the_likelihood_count(seed):
    X = make_factor_panel(400, 15, 4, seed=seed)[0]
    X[5:, 0] = np.nan
    assert BaiNgSelector("auto").fit(X).n_components_ == 4


@pytest.mark.parametrize("start", ["1999", "2010"])
def test_nine_currencies_have_two_to_four_factors(data_file, start):
    euro_rates = pd.read_csv(data_file("euro_exchange_rates.csv.gz"), index_col=0)[start:]
    dollar_rates = euro_rates.assign(EUR=1.0).div(euro_rates["USD"], axis=0)
    returns = np.log(dollar_rates.drop(columns=["USD", "BGN", "CZK"])).diff()
    assert 2 <= PCAFactorModel().fit(returns).n_components_ <= 4


def test_noise_free_yield_curve_warns(data_file):
    changes = pd.read_csv(data_file("us_zero_yields_daily.csv.gz"), index_col=0).diff()
    with pytest.warns(FactorCountWarning, match="almost no idiosyncratic variance"):
        PCAFactorModel().fit(changes)
    assert PCAFactorModel(0.98).fit(changes).n_components_ == 3


@pytest.mark.filterwarnings("ignore::skhetfa.exceptions.HeywoodWarning")
@pytest.mark.parametrize(
    "selector", [BaiNgSelector("auto"), FactorCountCV(max_components=6)], ids=str
)
@pytest.mark.parametrize("noise", [0, 0.01])
def test_duplicate_column_adds_at_most_one_factor(selector, noise, seed):
    X = make_factor_panel(600, 14, 3, seed=seed)[0]
    duplicate = X[:, 0] + noise * np.random.default_rng([seed, 2]).normal(size=600)
    assert selector.fit(np.column_stack([X, duplicate])).n_components_ in (3, 4)


def test_named_whitened_factors_with_means_are_detected(seed):
    X = mask_at_random(make_factor_panel(300, 14, seed=seed)[0] + 1, 0.2, seed)
    X[:150, :8] = np.nan
    step = PCAFactorModel(3, whiten=True, keep_means=True).set_output(transform="pandas")
    factors = step.fit_transform(X)
    assert is_component_panel(factors.to_numpy(), factors.columns)
    correlated = make_factor_panel(300, 3, 1, seed=seed, noise=0.1)[0]
    assert not is_component_panel(correlated, factors.columns)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("shape", [(3000, 60), (70, 4000)])
def test_trimmed_criteria_equal_those_of_the_copied_rows(shape, standardize, seed):
    X = 1e4 + make_factor_panel(*shape, seed=seed)[0]
    X[:, :2] = 1.0
    X[[0, 50], 1:] *= 1e6  # column 1 varies in the extreme rows only
    extreme_mask = np.isin(np.arange(len(X)), [0, 50])
    moments = compute_column_moments(X, complete=True)
    criteria = prepare_trimmed_criteria(X, moments, extreme_mask, standardize=standardize)(8)
    expected = BaiNgSelector(standardize=standardize).fit(X[~extreme_mask])
    assert_allclose(criteria.values.T, expected.criteria_, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("shape", [(20_000, 100), (200, 10_000)])
def test_extreme_rows_are_excluded_without_a_copy(shape, seed):
    X = make_factor_panel(*shape, seed=seed)[0]
    X[5] *= 40
    tracemalloc.start()
    try:
        PCAFactorModel().fit(X)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < X.nbytes / 2
