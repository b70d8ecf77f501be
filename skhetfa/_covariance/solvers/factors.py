"""Factor scores, their covariance, and time-varying loadings."""

from dataclasses import dataclass, replace

import numpy as np

from skhetfa._covariance.solvers.constants import (
    MIN_HISTORY_LENGTH,
    MIN_OBSERVATIONS,
    MIN_VARIANCE_FRACTION,
    PRIOR_MARKET_LOADING,
    SCORE_REGULARIZATION,
    WINSORIZATION_THRESHOLD,
)
from skhetfa._covariance.solvers.cross_section import compute_row_quantiles
from skhetfa._covariance.solvers.ewma import EWMA, DiscountedSum, HalfLives
from skhetfa._covariance.solvers.shrinkage import EncompassingWeight
from skhetfa._covariance.solvers.state import FilterStage, RowArrays
from skhetfa._linalg.arrays import Array, invert_or_zero


@dataclass(frozen=True)
class InitialFactorModel:
    """A static factor model in the input's units, with factors of unit variance.

    A series with no variance is unknown to the model.
    """

    mean: Array
    components: Array  # n_factors x n_series
    noise_variance: Array
    n_observations: Array | int = MIN_HISTORY_LENGTH  # of each series, in the fit

    @classmethod
    def make_uninformative(cls, n_series: int) -> "InitialFactorModel":
        """Return a model whose one factor is the mean of the standardized series."""
        return cls(np.zeros(n_series), np.zeros((1, n_series)), np.zeros(n_series))

    @property
    def scale(self) -> Array:
        """Each series' standard deviation."""
        return np.sqrt((self.components**2).sum(axis=0) + self.noise_variance)

    @property
    def history_lengths(self) -> Array:
        """The observations that the fit credits to each series, from 0 to `MIN_HISTORY_LENGTH`.

        The longest series always gets the maximum, so a complete panel may mix units.
        """
        counts = np.minimum(self.n_observations, MIN_HISTORY_LENGTH) * (self.scale > 0)
        return MIN_HISTORY_LENGTH * counts / max(counts.max(), 1)

    def refit_series(
        self, columns: list[int], returns: Array, factors: Array
    ) -> "InitialFactorModel":
        """Regress the series at `columns` on the factor scores. NaN marks missing `returns`."""
        mean, components, noise = (
            self.mean.copy(),
            self.components.copy(),
            self.noise_variance.copy(),
        )
        for column in columns:
            is_observed = ~np.isnan(returns[:, column])
            if is_observed.sum() > MIN_OBSERVATIONS * len(components):
                values, scores = returns[is_observed, column], factors[is_observed]
                loadings = np.linalg.lstsq(scores - scores.mean(axis=0), values - values.mean())[0]
                mean[column], components[:, column] = values.mean(), loadings
                noise[column] = np.var(values - scores @ loadings)
        return replace(self, mean=mean, components=components, noise_variance=noise)


@dataclass(frozen=True)
class FactorEstimates(RowArrays):
    """Each row's factor scores, and the estimates from the rows before it."""

    scores: Array  # n_rows x n_factors
    moments: Array  # n_rows x n_half_lives x n_factors x n_factors
    loadings: Array  # n_rows x n_factors x n_series, in the input's units

    def forecast_covariance(self, weights: Array) -> Array:
        """Combine the EWMAs of the scores' products."""
        return np.einsum("h,thij->tij", weights, self.moments)


class FactorTracker(FilterStage):
    """Estimates scores by cross-sectional regression, and loadings by time-series regression.

    The scores are Bartlett's (1937), on the initial loadings. The loadings are discounted
    weighted least squares, shrunk toward the initial loadings as in Vasicek (1973).
    """

    def __init__(self, model: InitialFactorModel, half_lives: HalfLives) -> None:
        n_factors, n_series = model.components.shape
        is_fitted = model.scale > 0
        loadings = model.components * invert_or_zero(model.scale)
        self.default_loadings = np.full((n_factors, 1), PRIOR_MARKET_LOADING)
        if is_fitted.any():
            mean_loadings = loadings[:, is_fitted].mean(axis=1, keepdims=True)
            norm = max(float(np.linalg.norm(mean_loadings)), PRIOR_MARKET_LOADING)
            self.default_loadings = mean_loadings * (PRIOR_MARKET_LOADING / norm)
        self.prior_loadings = np.where(is_fitted, loadings, self.default_loadings)

        self.moments = EWMA(half_lives.variances, n_factors**2)
        self.gram = DiscountedSum((half_lives.loadings,), n_factors, n_factors)
        self.cross_products = DiscountedSum((half_lives.loadings,), n_factors, n_series)
        self.coverage = DiscountedSum((half_lives.loadings,), n_series)
        self.counts = DiscountedSum((half_lives.long_run,), n_series)
        self.drift_weight = EncompassingWeight(half_lives.long_run)
        self.prior_weight = MIN_OBSERVATIONS * np.log(2) / half_lives.loadings

    @property
    def prior_uniqueness(self) -> Array:
        """The fraction of each series' variance that the prior loadings leave."""
        return np.maximum(1 - (self.prior_loadings**2).sum(axis=0), MIN_VARIANCE_FRACTION)

    def advance(
        self, centered: Array, is_used: Array, scale: Array, row_weights: Array
    ) -> FactorEstimates:
        """Process centered returns, whose long-run standard deviations are `scale`."""
        standardized = centered / scale
        scores = self._estimate_scores(standardized, is_used)
        n_rows, n_factors = scores.shape
        identity = np.eye(n_factors)
        products = scores[:, :, None] * scores[:, None]
        moments = self.moments.advance(products.reshape(n_rows, -1), row_weights, identity.ravel())
        moments = moments.reshape(n_rows, -1, n_factors, n_factors)
        moments += MIN_VARIANCE_FRACTION**2 * identity

        # Weight rows by their precision, and bound the leverage of any one of them.
        forecast_variance = np.einsum("thii->t", moments) / moments.shape[1]
        winsorized_variance = (scores**2).sum(axis=1) / WINSORIZATION_THRESHOLD**2
        precision = n_factors / np.maximum(forecast_variance, winsorized_variance)
        errors = standardized - scores @ self.prior_loadings
        drift = self._estimate_drift(scores, errors * is_used, precision, is_used)
        row_scales = np.sqrt(precision)[:, None] * is_used
        fitted_drift = np.einsum("tk,tkn->tn", scores, drift)
        drift *= self.drift_weight.advance(fitted_drift * row_scales, errors * row_scales)
        return FactorEstimates(scores, moments, (self.prior_loadings + drift) * scale[:, None])

    def select_series(self, indices: Array) -> None:
        """Keep the series at `indices`."""
        loadings = self.prior_loadings[:, indices]
        self.prior_loadings = np.where(indices >= 0, loadings, self.default_loadings)
        self.cross_products.select_series(indices)
        self.coverage.select_series(indices)
        self.counts.select_series(indices)

    def _estimate_scores(self, standardized: Array, is_used: Array) -> Array:
        """Regress each winsorized row on the prior loadings, by weighted least squares."""
        row_scale = np.maximum(compute_row_quantiles(np.abs(standardized), is_used, 0.5), 1.0)
        limit = WINSORIZATION_THRESHOLD * row_scale
        winsorized = np.clip(standardized, -limit, limit)
        weighted = self.prior_loadings / np.maximum(self.prior_uniqueness, SCORE_REGULARIZATION)
        information = (weighted * is_used[:, None]) @ self.prior_loadings.T
        information += SCORE_REGULARIZATION * np.eye(len(weighted))
        return np.linalg.solve(information, (winsorized @ weighted.T)[:, :, None])[:, :, 0]

    def _estimate_drift(
        self, scores: Array, errors: Array, precision: Array, is_used: Array
    ) -> Array:
        """Return the ridge regression of the prior loadings' `errors` on the earlier scores."""
        weighted = (scores * precision[:, None])[:, :, None]
        products = weighted * scores[:, None]
        gram = self.gram.advance(products)[:, 0]
        cross_products = self.cross_products.advance(weighted * errors[:, None])[:, 0]
        # A series with missing values gets the common Gram matrix, scaled to its own trace.
        traces = self.coverage.advance(np.einsum("tii->t", products)[:, None] * is_used)
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        fractions = eigenvalues * invert_or_zero(eigenvalues.sum(axis=1, keepdims=True))
        rotated = np.einsum("tij,tin->tjn", eigenvectors, cross_products)
        # As in `EWMA`, the prior stands in for the rows that are missing.
        prior_weights = (1 - self.counts.advance(is_used.astype(float))) * self.prior_weight
        rotated /= fractions[:, :, None] * traces + prior_weights + MIN_VARIANCE_FRACTION
        return np.einsum("tij,tjn->tin", eigenvectors, rotated)
