import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from skhetfa import (
    FactorCountCV,
    HeteroskedasticFactorAnalysis,
    OutlierMasker,
    PCAFactorModel,
    plot,
)
from tests.decomposition.panels import make_factor_panel, mask_at_random

X = make_factor_panel(300, 30, 3)[0]
VARIANCE_RATIOS = np.linalg.eigvalsh(np.corrcoef(X.T))[::-1] / 30


def get_bar_heights(ax):
    return np.array([bar.get_height() for bar in ax.patches])


@pytest.mark.parametrize(("missing_fraction", "rtol"), [(0, 1e-9), (0.005, 0.15)])
def test_scree_of_pca_extends_beyond_the_fitted_factors(missing_fraction, rtol):
    ax = plot.scree(PCAFactorModel(2).fit(mask_at_random(X, missing_fraction)))
    assert_allclose(get_bar_heights(ax), VARIANCE_RATIOS[:20], rtol=rtol)


@pytest.mark.filterwarnings("ignore::skhetfa.exceptions.SkhetfaWarning")
@pytest.mark.parametrize(
    "parameters", [{}, {"first_stage": "pca"}, {"method": "likelihood"}, {"rotation": None}]
)
@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_scree_of_factor_analysis_extends_beyond_the_fitted_factors(parameters, missing_fraction):
    panel = np.c_[mask_at_random(X, missing_fraction), np.ones(len(X))]
    heights = get_bar_heights(plot.scree(HeteroskedasticFactorAnalysis(2, **parameters).fit(panel)))
    assert_allclose(heights[2:], VARIANCE_RATIOS[2:20], atol=0.01 if missing_fraction else 1e-6)


@pytest.mark.parametrize("panel", [None, X], ids=["stored", "panel"])
def test_scree_of_many_components_extends_beyond_them(panel):
    ax = plot.scree(PCAFactorModel(20).fit(X), panel)
    assert_allclose(get_bar_heights(ax), VARIANCE_RATIOS[:30])


def test_scree_without_stored_eigenvalues_draws_their_mean():
    model = PCA(3).fit(X)
    heights = get_bar_heights(plot.scree(model, max_components=30))
    assert np.ptp(heights[3:]) == 0
    assert heights.sum() == pytest.approx(1)


def test_scree_with_panel_draws_its_eigenvalues():
    corrupted = X.copy()
    corrupted[0, 0] = 1e3
    model = HeteroskedasticFactorAnalysis(3, rotation=None)
    pipeline = make_pipeline(OutlierMasker(), model).fit(corrupted)
    assert_allclose(
        get_bar_heights(plot.scree(pipeline, corrupted)), VARIANCE_RATIOS[:20], rtol=0.02
    )
    expected = np.linalg.eigvalsh(np.cov(X.T, ddof=0))[::-1] / 30
    assert_allclose(get_bar_heights(plot.scree(PCA(3).fit(X), X)), expected[:20])


def test_cv_scores_draws_means_and_paired_standard_errors():
    model = PCAFactorModel(FactorCountCV(max_components=5)).fit(X)
    results = pd.DataFrame(model.selector_.cv_results_)
    ax = plot.cv_scores(model)
    curve, _, (error_bars,) = ax.containers[0]
    assert_allclose(curve.get_ydata().astype(float), results["mean_test_score"])
    differences = results.filter(like="split") - results.filter(like="split").iloc[2]
    half_lengths = [np.ptp(segment[:, 1]) / 2 for segment in error_bars.get_segments()]
    assert_allclose(half_lengths, differences.std(axis=1) / np.sqrt(5), atol=1e-12)
    assert ax.lines[-1].get_xdata()[0] == 3
    with pytest.raises(TypeError, match="takes a fitted FactorCountCV"):
        plot.cv_scores(PCAFactorModel(2).fit(X))
