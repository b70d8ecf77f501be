"""A fitted diffusion-index regression: its coefficients, forecasts and forecast variances."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skhetfa._diffusion_index.solvers.candidates import (
    AveragedRegression,
    CandidateGrid,
    enumerate_candidates,
)
from skhetfa._diffusion_index.solvers.imputation import iter_imputations
from skhetfa._diffusion_index.solvers.robust import ArBounds, winsorize
from skhetfa._diffusion_index.solvers.volatility import VolatilityModel, fit_volatility
from skhetfa._linalg.arrays import Array
from skhetfa._stats.hac import estimate_long_run_covariance, select_hac_lags


@dataclass(frozen=True)
class DiffusionFit:
    """A fitted regression, whose methods take rows of the full design matrix of `grid`.

    The forecast is ``level + (regressors - center) @ slopes``. `solution` is the fit to the
    columns ``(regressors - center) @ basis``. `design` and `y` are the training rows.
    """

    grid: CandidateGrid
    horizon: int
    robust: bool
    volatility_half_life: float | None
    ar_bounds: ArBounds | None
    design: Array
    y: Array
    recency_weights: Array
    center: Array
    basis: Array
    level: float
    slopes: Array
    solution: AveragedRegression

    @property
    def candidates(self) -> Array:
        """Each candidate's numbers of factors, factor lags and AR terms."""
        return enumerate_candidates(self.grid)[0]

    @cached_property
    def chosen(self) -> tuple[int, int, int]:
        """The maximum numbers of factors, factor lags and AR terms among weighted candidates."""
        return tuple(self.candidates[self.solution.candidate_weights > 0].max(axis=0).tolist())

    @cached_property
    def columns(self) -> Array:
        """The indices of the regressors that forecasts depend on."""
        return np.flatnonzero(self._is_used)

    @cached_property
    def coefficients(self) -> Array:
        """The intercept and then the slopes."""
        return np.append(self.level - self.center @ self.slopes, self.slopes)

    @cached_property
    def standard_errors(self) -> Array:
        """The standard errors of `coefficients`: White's at horizon 1, else Newey-West."""
        contrasts = np.vstack([-self.center @ self.basis, self.basis])
        is_intercept = np.arange(len(contrasts)) == 0
        return np.sqrt(self._compute_contrast_variances(is_intercept, contrasts))

    @cached_property
    def noise_variance(self) -> float:
        """The variance of the errors at a volatility multiple of 1."""
        residuals = self._residuals
        if self.volatility_half_life:
            residuals = residuals / self._volatility_fit[1]
        if self.robust:
            residuals = winsorize(residuals)
        return float(np.average(residuals**2, weights=self.recency_weights))

    def predict(self, design: Array) -> Array:
        """Return the forecast of each row."""
        return self.level + self.compute_deviations(design)[0] @ self.slopes

    def compute_estimation_variance(self, design: Array) -> Array:
        """Return the forecast variance from estimated coefficients, imputation and clipping."""
        deviations, imputation_variance = self.compute_deviations(design)
        clipping_effect = np.nan_to_num(design - self._clip(design)) @ self.slopes
        coefficient_variance = self._compute_contrast_variances(
            np.ones(len(design)), deviations @ self.basis
        )
        return imputation_variance + clipping_effect**2 + coefficient_variance

    def predict_volatility(self, design: Array) -> Array | float:
        """Return each row's error standard deviation as a multiple of the unconditional one."""
        if not self.volatility_half_life:
            return 1.0
        return self._volatility_fit[0].predict(design[:, self.grid.ar_terms])

    def compute_deviations(self, design: Array) -> tuple[Array, Array]:
        """Return the clipped and imputed regressors minus `center`, and imputation variances."""
        deviations = np.where(self._is_used, self._clip(design) - self.center, 0.0)
        variances = np.zeros(len(design))
        for missing, rows, slopes in self._iter_imputations(deviations):
            deviations[np.ix_(rows, missing)] = np.nan_to_num(deviations[rows]) @ slopes
            training = self._weighted_training
            forecast_errors = (training[:, missing] - training @ slopes) @ self.slopes[missing]
            variances[rows] = forecast_errors @ forecast_errors
        return deviations, variances

    def compute_row_slopes(self, design: Array) -> Array:
        """Return each row's slopes, with a missing regressor's assigned to those that impute it."""
        result = np.tile(self.slopes, (len(design), 1))
        for missing, rows, slopes in self._iter_imputations(np.where(self._is_used, design, 0.0)):
            result[rows] = np.where(missing, 0.0, self.slopes + slopes @ self.slopes[missing])
        return result

    def _clip(self, design: Array) -> Array:
        return clip_ar_terms(design, self.grid, self.ar_bounds)

    def _iter_imputations(self, values: Array) -> Iterable[tuple[Array, Array, Array]]:
        return iter_imputations(values, self._weighted_training) if np.isnan(values).any() else ()

    def _compute_contrast_variances(self, level_weights: Array, slope_weights: Array) -> Array:
        contrasts = np.column_stack([level_weights, slope_weights])
        return np.maximum(np.vecdot(contrasts @ self._covariance, contrasts), 0.0)

    @cached_property
    def _is_used(self) -> Array:
        return np.all(self.grid.min_orders <= self.chosen, axis=1)

    @cached_property
    def _centered_training(self) -> Array:
        return self._clip(self.design) - self.center

    @cached_property
    def _weighted_training(self) -> Array:
        """The weighted training rows, with zeros in the columns that are unused or constant."""
        root_weights = np.sqrt(self.solution.row_weights)[:, None]
        return root_weights * self._centered_training * (self._is_used & self.basis.any(axis=1))

    @cached_property
    def _residuals(self) -> Array:
        """The training residuals, with the degrees-of-freedom correction."""
        residuals = self.y - self.level - self._centered_training @ self.slopes
        return residuals * np.sqrt(self.solution.variance_correction)

    @cached_property
    def _volatility_fit(self) -> tuple[VolatilityModel, Array]:
        ar_terms, half_life = self.design[:, self.grid.ar_terms], self.volatility_half_life or 1
        return fit_volatility(
            self._residuals, ar_terms, self.horizon, half_life, robust=self.robust
        )

    @cached_property
    def _covariance(self) -> Array:
        """The HAC covariance of `level` and of the slopes of `solution`."""
        n_rows = len(self.y)
        influence = self._centered_training @ self.basis @ self.solution.compute_inverse_gram()
        scores = np.column_stack([np.ones(n_rows), influence])
        scores *= (self.solution.row_weights * self._residuals)[:, None]
        n_lags = 0 if self.horizon == 1 else min(select_hac_lags(n_rows, self.horizon), n_rows - 1)
        return estimate_long_run_covariance(scores, n_lags) * n_rows


def clip_ar_terms(design: Array, grid: CandidateGrid, bounds: ArBounds | None) -> Array:
    """Return `design` with its AR terms within `bounds`."""
    if bounds is not None:
        design = design.copy(order="K")
        design[:, grid.ar_terms] = bounds.clip(design[:, grid.ar_terms])
    return design
