import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skhetfa import BaiNgSelector, PCAFactorModel
from skhetfa._decomposition.pca.solvers import ragged
from skhetfa.datasets import make_heteroskedastic_factors
from tests.decomposition.panels import make_factor_panel, mask_at_random


def impute_by_textbook_em(X, count, standardize):
    missing_mask = np.isnan(X)
    imputed = np.where(missing_mask, np.nanmean(X, axis=0), X)
    for _ in range(2000):
        mean, scale = imputed.mean(axis=0), imputed.std(axis=0) if standardize else 1.0
        left, values, right = np.linalg.svd((imputed - mean) / scale, full_matrices=False)
        fitted = (left[:, :count] * values[:count]) @ right[:count] * scale + mean
        if np.abs(fitted - imputed)[missing_mask].max() < 1e-11:
            return imputed
        imputed[missing_mask] = fitted[missing_mask]
    raise AssertionError("the reference EM did not converge")


@pytest.mark.parametrize("shape", [(60, 8), (15, 90), (400, 220), (220, 400), (430, 420)])
@pytest.mark.parametrize(("standardize", "whiten"), [(True, False), (False, True)])
def test_complete_panels_match_scikit_learn(shape, standardize, whiten, seed):
    X = make_factor_panel(*shape, seed=seed)[0] + 5
    model = PCAFactorModel(4, standardize=standardize, whiten=whiten).fit(X)
    pca = PCA(4, whiten=whiten, svd_solver="full")
    reference = make_pipeline(StandardScaler(with_std=standardize), pca).fit(X)
    signs = np.sign(pca.components_.sum(axis=1))
    factors = model.transform(X)
    assert_allclose(factors, reference.transform(X) * signs, atol=1e-5)
    assert_allclose(factors, (X - model.mean_) @ model.weights_.T, atol=1e-10)
    assert_allclose(model.explained_variance_, pca.explained_variance_)
    assert_allclose(model.explained_variance_ratio_, pca.explained_variance_ratio_)
    assert_allclose(
        model.inverse_transform(factors),
        reference.inverse_transform(reference.transform(X)),
        atol=1e-5,
    )


@pytest.mark.parametrize("shape", [(9000, 30), (100, 3000), (600, 500)])
@pytest.mark.parametrize("unit", [1.0, 1e20])
def test_large_float32_panel_matches_float64(shape, unit, seed):
    X = (unit * (make_factor_panel(*shape, seed=seed)[0] + 100)).astype(np.float32)
    single, double = PCAFactorModel(3).fit(X), PCAFactorModel(3).fit(X.astype(float))
    assert_allclose(single.explained_variance_, double.explained_variance_, rtol=1e-5)
    assert_allclose(single.components_, double.components_, atol=1e-4)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("shape", [(120, 25), (40, 60)])
def test_imputation_reaches_textbook_em_fixed_point(shape, standardize, seed):
    X = make_factor_panel(*shape, count=2, seed=seed)[0] * np.linspace(1, 2, shape[1]) + 3
    X = mask_at_random(X, 0.05, seed)
    X[:12, :3] = np.nan
    imputed = impute_by_textbook_em(X, 2, standardize)
    model = PCAFactorModel(2, standardize=standardize, tol=1e-10).fit(X)
    expected = PCAFactorModel(2, standardize=standardize).fit(imputed)
    assert model.converged_
    assert_allclose(model.transform(X), expected.transform(imputed), atol=1e-6)
    for name in ("components_", "mean_", "scale_", "explained_variance_ratio_"):
        assert_allclose(getattr(model, name), getattr(expected, name), atol=1e-7)


def test_default_tol_matches_tight_tol(seed):
    X = mask_at_random(make_factor_panel(seed=seed)[0], 0.3, seed)
    tight = PCAFactorModel(3, tol=1e-11).fit_transform(X)
    assert_allclose(PCAFactorModel(3).fit_transform(X), tight, atol=1e-4)


def test_noiseless_panel_is_imputed_exactly(seed):
    X = make_factor_panel(count=2, noise=0, seed=seed)[0]
    model = PCAFactorModel()
    factors = model.fit_transform(mask_at_random(X, 0.2, seed))
    assert model.n_components_ == 2
    assert_allclose(model.inverse_transform(factors), X, atol=1e-4)


def test_uncached_blocks_match_cached_blocks(monkeypatch, seed):
    X = mask_at_random(make_factor_panel(seed=seed)[0], 0.1, seed)
    X[:16], X[16:32] = np.nan, make_factor_panel(seed=seed)[0][16:32]
    expected = PCAFactorModel().fit_transform(X)
    monkeypatch.setattr(ragged, "_MAX_CACHED_CELLS", 0)
    assert_allclose(PCAFactorModel().fit_transform(X), expected, atol=1e-9)


def mask_outside_random_spans(X, rng):
    rows, first = np.arange(len(X))[:, None], rng.integers(0, 130, X.shape[1])
    return (rows < first) | (rows >= first + rng.integers(40, 150, X.shape[1]))


def mask_half_at_random(X, rng):
    return rng.random(X.shape) < 0.5


def mask_disjoint_spans(X, rng):
    missing_mask = np.zeros(X.shape, dtype=bool)
    missing_mask[:100, 0] = missing_mask[100:, 1] = missing_mask[3:, 2] = True
    return missing_mask


@pytest.mark.parametrize(
    "pattern", [mask_outside_random_spans, mask_half_at_random, mask_disjoint_spans]
)
@pytest.mark.parametrize("count", ["auto", 6])
def test_imputation_beats_means_on_sparse_panels(pattern, count, seed):
    X, common = make_factor_panel(n_columns=60, seed=seed)
    missing_mask = pattern(X, np.random.default_rng([seed, 2]))
    X[missing_mask] = np.nan
    model = PCAFactorModel(count).fit(X)
    fitted = model.inverse_transform(model.transform(X))
    assert model.n_components_ == (3 if count == "auto" else 6)
    assert np.abs(fitted).max() < 1.5 * np.abs(common).max()
    assert np.mean((fitted - common)[missing_mask] ** 2) < np.mean(
        (np.nanmean(X, 0) - common)[missing_mask] ** 2
    )


def test_regularize_reduces_error_of_sparse_series(seed):
    X, common = make_factor_panel(n_columns=80, seed=seed)
    X[:, :20][np.arange(200)[:, None] // 5 != np.arange(20)] = np.nan  # five values each
    fits = [PCAFactorModel(3, regularize=flag).fit(X) for flag in (True, False)]
    errors = [
        np.mean((fit.inverse_transform(fit.transform(X)) - common)[:, :20] ** 2) for fit in fits
    ]
    assert errors[0] < min(errors[1], common.var())


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_constant_columns_and_empty_rows_are_ignored(missing_fraction, seed):
    X = mask_at_random(make_factor_panel(seed=seed)[0], missing_fraction, seed)
    padded = np.column_stack([X, np.full(len(X), 0.1), np.full(len(X), np.nan)])
    padded = np.vstack([padded, np.full((5, 42), np.nan)])
    model, expected = PCAFactorModel().fit(padded), PCAFactorModel().fit(X)
    assert not model.weights_[:, -2:].any()
    assert_allclose(model.explained_variance_, expected.explained_variance_)
    padded[:, -2:] = 7.0  # constant in the training rows only
    assert_allclose(model.transform(padded)[:-5], expected.transform(X), atol=1e-8)
    assert not model.transform(padded)[-5:].any()


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_full_rank_inverse_transform_recovers_input(missing_fraction, seed):
    X = mask_at_random(make_factor_panel(n_columns=5, seed=seed)[0], missing_fraction, seed)
    model = PCAFactorModel(5).fit(X)
    reconstructed = model.inverse_transform(model.transform(X))
    assert_allclose(reconstructed[~np.isnan(X)], X[~np.isnan(X)], atol=1e-5)


@pytest.mark.parametrize("extra", [np.ones(200), np.full(200, np.nan), "copy"])
def test_whitened_zero_variance_component_is_zero(extra):
    X = make_factor_panel(n_columns=3)[0]
    X = np.column_stack([X, X[:, 0] if isinstance(extra, str) else extra])
    factors = PCAFactorModel(4, whiten=True).fit_transform(X)
    assert_allclose(factors.var(axis=0, ddof=1), [1, 1, 1, 0], atol=1e-9)


def test_factors_are_invariant_to_container(seed):
    X = mask_at_random(make_factor_panel(seed=seed)[0], 0.1, seed)
    frame = pd.DataFrame(X).add_prefix("s")
    read_only = np.asfortranarray(X)
    read_only.flags.writeable = False
    expected = PCAFactorModel(3).fit(X).transform(X)
    nullable, arrow = frame.astype("Float64"), frame.astype("float64[pyarrow]")
    for container in (read_only, frame, nullable, arrow, pl.from_pandas(frame)):
        assert_allclose(PCAFactorModel(3).fit_transform(container), expected, atol=1e-9)


def test_summary_has_correlations_and_series_names(seed):
    names = ["S&P 500", "a.L1", "altın", "$x_1$"]
    X = pd.DataFrame(make_factor_panel(n_columns=4, seed=seed)[0], columns=names)
    model = PCAFactorModel(2, standardize=False).fit(X)
    table = model.summary()
    expected = np.corrcoef(X.T, model.transform(X).T)[:4, 4:]
    assert table.index.tolist() == names
    assert_allclose(table[["factor1", "factor2"]], expected)
    assert_allclose(table["R2"], (expected**2).sum(axis=1))


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
@pytest.mark.parametrize("parameters", [{}, {"standardize": False}, {"tol": 1e-8}])
def test_selector_matches_fixed_n_components(missing_fraction, parameters, seed):
    X = pd.DataFrame(
        mask_at_random(make_factor_panel(seed=seed)[0], missing_fraction, seed)
    ).add_prefix("s")
    selector = BaiNgSelector("ER")
    model = PCAFactorModel(selector, **parameters).fit(X)
    assert not hasattr(selector, "n_components_")
    assert_allclose(model.transform(X), PCAFactorModel(3, **parameters).fit_transform(X), atol=1e-9)
    assert_allclose(model.selector_.transform(X), BaiNgSelector("ER").fit_transform(X))


def test_estimator_with_n_components_attribute_is_a_selector():
    X = make_factor_panel()[0]
    assert PCAFactorModel(PCA(0.6)).fit(X).n_components_ == PCA(0.6).fit(X).n_components_


@pytest.mark.parametrize("n_columns", [7, 10, 17])
def test_automatic_count_on_narrow_panel(n_columns, seed):
    X = (
        make_factor_panel(500, n_columns, 1, seed=seed)[1]
        + make_factor_panel(500, n_columns, 0, seed=99)[0]
    )
    assert PCAFactorModel().fit(X).n_components_ <= 3


def test_max_iter_warns():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = PCAFactorModel(3, max_iter=1).fit(mask_at_random(make_factor_panel()[0], 0.2))
    assert not model.converged_


@pytest.mark.parametrize(
    ("parameters", "modify_input", "message"),
    [
        ({"n_components": 41}, lambda X: X, "n_components=41 .*40 columns"),
        ({"n_components": 5}, lambda X: X.iloc[:4], "n_components=5 .*4 rows"),
        ({"n_components": 0}, lambda X: X, "n_components"),
        ({"n_components": 2.0}, lambda X: X, "between 0 and 1, exclusive; got 2.0"),
        ({"n_components": "mle"}, lambda X: X, "an integer, 'auto' or a selector"),
        ({"whiten": "yes"}, lambda X: X, "whiten must be one of"),
        ({}, lambda X: X * 0, "constant or empty"),
        ({}, lambda X: X * np.nan, "constant or empty"),
        ({}, lambda X: X.assign(s1=-np.inf), "'s1'.*-inf at 2000-01-01"),
        ({}, lambda X: X.assign(s1="ND"), "'s1'.*'ND'"),
        ({}, lambda X: X.reset_index(names="date"), "'date'.*dates"),
        ({}, lambda X: X.rename(columns={"s1": "s0 (lag 1; h=3)"}), "factors=PCAFactorModel"),
    ],
)
def test_invalid_input_raises_and_preserves_state(parameters, modify_input, message):
    X = pd.DataFrame(make_factor_panel()[0], pd.date_range("2000", periods=200)).add_prefix("s")
    model = PCAFactorModel(2).fit(X)
    before = model.transform(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(modify_input(X))
    assert_array_equal(model.transform(X), before)


def test_inverse_transform_raises_on_column_count():
    X = make_factor_panel()[0]
    with pytest.raises(ValueError, match="40 columns, but the model has 2 factors"):
        PCAFactorModel(2).fit(X).inverse_transform(X)


def test_factors_are_invariant_to_threads_and_pickling():
    X = mask_at_random(make_factor_panel()[0], 0.1)
    with ThreadPoolExecutor(3) as pool:
        fits = list(pool.map(lambda _: PCAFactorModel().fit(X), range(3)))
    for fit in fits:
        assert_array_equal(pickle.loads(pickle.dumps(fit)).transform(X), fits[0].transform(X))


def test_summary_r2_excludes_imputed_values(seed):
    X, _ = make_factor_panel(2000, 100, 2, seed=seed, noise=2)
    expected = PCAFactorModel(2).fit(X).summary()["R2"][:10]
    X[500:, :10] = np.nan
    assert_allclose(PCAFactorModel(2).fit(X).summary()["R2"][:10], expected, atol=0.1)


def test_automatic_count_ignores_empty_columns(seed):
    X = make_heteroskedastic_factors(500, 12, 2, random_state=seed).data.to_numpy()
    padded = np.hstack([X, np.full((500, 10), np.nan)])
    assert_allclose(
        PCAFactorModel().fit_transform(padded), PCAFactorModel().fit_transform(X), atol=1e-8
    )


@pytest.mark.parametrize("missing_fraction", [0, 0.2])
def test_observed_scale_equals_standard_scaler_before_the_model(missing_fraction, seed):
    X = make_factor_panel(150, 20, seed=seed)[0] * np.arange(1, 21)
    X = mask_at_random(X, missing_fraction, seed)
    model = PCAFactorModel(3, standardize="observed").fit(X)
    expected = make_pipeline(StandardScaler(), PCAFactorModel(3, standardize=False))
    assert_allclose(model.transform(X), expected.fit_transform(X), atol=1e-8)
    assert_allclose(model.scale_, np.nanstd(X, axis=0))


def test_fitted_selector_is_refitted_and_not_modified(seed):
    frame = pd.DataFrame(make_factor_panel(200, 40, 2, seed=seed)[0]).add_prefix("s")
    selector = BaiNgSelector().fit(frame)
    model = PCAFactorModel(selector).fit(make_factor_panel(200, 60, 4, seed=seed)[0])
    assert (selector.n_components_, model.n_components_) == (2, 4)
    assert_array_equal(selector.feature_names_in_, frame.columns)
    assert not hasattr(model.selector_, "feature_names_in_")
