"""Joint estimation of loadings and volatility paths, by variational EM.

Each factor and each idiosyncratic error is Student's t with a time-varying variance. Given their
latent scale weights, an observation is Gaussian with diagonal factor and idiosyncratic precisions,
so its factors have a Gaussian posterior. Every update is a weighted regression on the moments of
that posterior.
"""

from dataclasses import dataclass, replace

import numpy as np

from skhetfa._decomposition.factor_analysis.solvers.factor_model import FactorModel
from skhetfa._decomposition.factor_analysis.solvers.local_covariances import Windows
from skhetfa._decomposition.factor_analysis.solvers.options import SolverOptions
from skhetfa._decomposition.factor_analysis.solvers.profile_likelihood import MIN_UNIQUENESS
from skhetfa._decomposition.factor_analysis.solvers.variance_paths import (
    estimate_degrees_of_freedom,
    estimate_variance_paths,
)
from skhetfa._linalg import batched_linalg
from skhetfa._linalg.arrays import Array, invert_or_zero, iter_row_blocks
from skhetfa._linalg.batched_linalg import compute_outer_products, get_diagonals, multiply_vectors
from skhetfa._stats.moments import compute_column_moments

_N_WARM_UP_ITER = 3  # before the residuals are used to estimate the degrees of freedom
_FACTOR_TIME_CONSTANT = 0.7  # periods
_MOMENTUM = 0.7
_STEP_REDUCTION = 0.7  # after an oscillation
_UNMIXING_DAMPING = 0.7  # the regressions make part of the same update
_MAX_UNMIXING_STEP = 0.3
_MIN_PAIR_CURVATURE = 0.03
_TOL_MULTIPLIER = 20  # further iterations are costly, and change far less than sampling error
_MIN_INITIAL_UNIQUENESS = 1e-8
_MAX_COMMON_VARIANCE_RATIO = 1.5  # to a series' sample variance
_MAX_SQUARED_FACTOR_RATIO = 50  # to its local variance, in the estimate of a factor's scale


def fit_jointly(
    X: Array, initial: FactorModel, windows: Windows, options: SolverOptions, *, complete: bool
) -> tuple[FactorModel, Array]:
    """Refine a rotated model; also return its factors' k x W variances in the windows."""
    em = _VariationalEM(X, initial, windows, complete)
    previous_loadings, previous_step = em.loadings, np.zeros_like(em.loadings)
    step_length, n_iter, converged = 1.0, 0, False
    while n_iter < options.max_iter and not converged:
        n_iter += 1
        step = em.compute_step(step_length, with_residual_moments=n_iter == _N_WARM_UP_ITER)
        velocity = em.loadings + step - previous_loadings
        em.loadings = previous_loadings = em.loadings + step
        if n_iter > _N_WARM_UP_ITER:
            change = _compute_divergence(initial, step) + _compute_divergence(initial, velocity)
            converged = change < _TOL_MULTIPLIER * options.tol
            # The variance paths adapt to the loadings, which flattens the likelihood. Momentum
            # compensates for that, but can cause oscillation on short panels.
            norms = np.linalg.norm(step) * np.linalg.norm(previous_step)
            if np.vdot(step, previous_step) < -0.5 * norms:
                step_length *= _STEP_REDUCTION
            elif not converged and np.vdot(step, velocity) > 0:
                em.loadings = previous_loadings + _MOMENTUM * velocity
        previous_step = step

    posterior = em.compute_posterior(with_residual_moments=True)
    loadings, uniquenesses = em.compute_unconditional_parameters(posterior)
    model = replace(
        initial,
        loadings=loadings,
        uniquenesses=uniquenesses,
        n_iter=max(n_iter, initial.n_iter),
        converged=converged,
        is_pca=False,
    )
    period_sums = np.add.reduceat(posterior.second_moments, windows.starts, axis=1)
    return model, windows.sum_periods(period_sums) / windows.sum_periods(windows.lengths)


def _compute_divergence(model: FactorModel, change: Array) -> float:
    """Return tr(ΔC Σ⁻¹ ΔC') / 2, about the effect of ΔC on the mean log-likelihood."""
    whitening = 1 / np.sqrt(np.maximum(model.uniquenesses, MIN_UNIQUENESS))
    loadings, change = model.loadings * whitening, change * whitening
    projections = loadings @ change.T
    solved = np.linalg.solve(loadings @ loadings.T + np.eye(len(change)), projections)
    return float(np.vdot(change, change) - np.vdot(projections, solved)) / 2


@dataclass
class _Posterior:
    """The result of an E-step, for k factors, T rows, N series and P periods."""

    means: Array  # k x T
    variances: Array  # k x T
    weighted_covariance: Array  # k x k: the sum of the covariances times the factors' precisions
    grams: Array  # k x k x N, of each series' weighted regression on the factors
    products: Array  # k x N, of the same regressions
    residual_squares: Array  # N x P, weighted
    residual_counts: Array  # N x P: degrees of freedom
    # Zero unless residual moments were requested:
    geary_sums: Array  # the three arguments of `estimate_degrees_of_freedom`
    unweighted_squares: Array  # N

    @property
    def second_moments(self) -> Array:
        """The k x T expected squares of the factors."""
        return self.means**2 + self.variances


class _VariationalEM:
    """The parameters, variance paths and latent scale weights, with the rows sorted by period."""

    def __init__(self, X: Array, initial: FactorModel, windows: Windows, complete: bool) -> None:
        self.X, self.initial, self.windows, self.complete = X, initial, windows, complete
        self.loadings = initial.loadings
        k, n_columns = self.loadings.shape
        n_periods = len(windows.starts)
        self.period_indices = np.repeat(np.arange(n_periods), windows.lengths)
        self.mean_period_length = windows.n_rows / n_periods
        uniquenesses = np.maximum(initial.uniquenesses, _MIN_INITIAL_UNIQUENESS)
        self.min_uniquenesses = np.minimum(uniquenesses, MIN_UNIQUENESS)
        precisions = initial.active / uniquenesses
        self.error_precisions = np.repeat(precisions[:, None], n_periods, axis=1)
        self.factor_precisions, self.factor_weights = np.ones((2, k, len(X)))
        self.error_df, self.factor_df = np.array(8.0), np.full((k, 1), 30.0)
        # Smaller blocks than the default, because an E-step holds several arrays of their size.
        self.blocks = list(iter_row_blocks(len(X), n_columns + 2 * k * k, min_rows=24))
        self.error_weights = [np.ones((n_columns, 1), np.float32) for _ in self.blocks]

    def compute_step(self, step_length: float, *, with_residual_moments: bool) -> Array:
        """Run one iteration: update the variances, and return the change of the loadings."""
        posterior = self.compute_posterior(with_residual_moments=with_residual_moments)
        self._update_factor_variances(posterior)
        self._update_idiosyncratic_variances(posterior)
        return self._update_loadings(posterior, step_length) - self.loadings

    def compute_posterior(self, *, with_residual_moments: bool) -> _Posterior:
        """Run the E-step in one pass over the rows, and update the errors' scale weights."""
        k, n_columns = self.loadings.shape
        posterior = _Posterior(
            means=np.empty_like(self.factor_weights),
            variances=np.empty_like(self.factor_weights),
            weighted_covariance=np.zeros((k, k)),
            grams=np.zeros((k, k, n_columns)),
            products=np.zeros((k, n_columns)),
            residual_squares=np.zeros_like(self.error_precisions),
            residual_counts=np.zeros_like(self.error_precisions),
            geary_sums=np.zeros(3),
            unweighted_squares=np.zeros(n_columns),
        )
        loading_products = compute_outer_products(self.loadings).reshape(k * k, -1)
        for index in range(len(self.blocks)):
            self._accumulate_block(posterior, index, loading_products, with_residual_moments)
        return posterior

    def _accumulate_block(
        self,
        posterior: _Posterior,
        index: int,
        loading_products: Array,
        with_residual_moments: bool,
    ) -> None:
        k, rows, order = len(self.loadings), self.blocks[index], self.windows.order
        moments = self.initial.moments
        block = self.X[rows if order is None else order[rows]].T
        values = np.subtract(block, moments.mean[:, None], order="C")
        values *= moments.inverse_scale[:, None]
        period_indices = self.period_indices[rows]
        periods = slice(period_indices[0], period_indices[-1] + 1)
        lengths = np.bincount(period_indices - periods.start)
        starts = lengths.cumsum() - lengths
        precisions = np.repeat(self.error_precisions[:, periods], lengths, axis=1)
        observed_counts = lengths
        if not self.complete:
            missing_mask = np.isnan(values)
            values[missing_mask] = precisions[missing_mask] = 0.0
            observed_counts = lengths - np.add.reduceat(missing_mask, starts, axis=1, dtype=float)

        # The factors' posterior. One N x B buffer is reused from here on, to stay in cache.
        buffer = precisions * self.error_weights[index]
        information = (loading_products @ buffer).reshape(k, k, -1)
        get_diagonals(information)[:] += self.factor_precisions[:, rows]
        covariances, _ = batched_linalg.invert(information)
        projections = self.loadings @ np.multiply(buffer, values, out=buffer)
        factors = multiply_vectors(covariances, projections)
        posterior.means[:, rows] = factors
        posterior.variances[:, rows] = get_diagonals(covariances)
        posterior.weighted_covariance += np.einsum(
            "ijt,it->ij", covariances, self.factor_precisions[:, rows]
        )

        # The expected squared errors.
        squares = self.loadings.T @ factors
        np.square(np.subtract(squares, values, out=squares), out=squares)
        fitted_variances = loading_products.T @ covariances.reshape(k * k, -1)
        expected_squares = np.add(squares, fitted_variances, out=buffer)
        if with_residual_moments:
            posterior.unweighted_squares += np.sum(expected_squares, axis=1, where=precisions > 0)
            ratios = squares * precisions
            counts = (precisions > 0) * np.maximum(1 - fitted_variances * precisions, 0)
            posterior.geary_sums += np.sqrt(ratios * counts).sum(), ratios.sum(), counts.sum()

        # Student's t weights: (df + 1) / (df + the standardized expected square).
        denominators = np.multiply(expected_squares, precisions, out=buffer)
        denominators += self.error_df
        weights = np.divide(self.error_df + 1, denominators, out=buffer)
        self.error_weights[index] = weights.astype(np.float32)

        # The regressions use the updated weights: with the previous ones, iterations oscillate.
        weights *= precisions
        second_moments = covariances + compute_outer_products(factors)
        posterior.grams += batched_linalg.combine(second_moments, weights.T)
        for array in (values, squares, fitted_variances):
            array *= weights
        posterior.products += factors @ values.T
        posterior.residual_squares[:, periods] += np.add.reduceat(squares, starts, axis=1)
        leverage_sums = np.add.reduceat(fitted_variances, starts, axis=1)
        posterior.residual_counts[:, periods] += observed_counts - leverage_sums

    def _update_factor_variances(self, posterior: _Posterior) -> None:
        """Update the factors' paths by MacKay's rule, and their Student's t parameters."""
        counts = np.maximum(1 - posterior.variances * self.factor_precisions, 0.0)
        squares = self.factor_weights * posterior.means**2
        if self.windows.are_regimes:
            square_sums, count_sums = np.add.reduceat(
                [squares, counts], self.windows.starts, axis=2
            )
            variances = estimate_variance_paths(square_sums, count_sums, None)
            variances = variances[:, self.period_indices]
        else:
            time_constant = max(_FACTOR_TIME_CONSTANT * self.mean_period_length, 4.0)
            variances = estimate_variance_paths(squares, counts, time_constant)
        ratios = posterior.means**2 / variances
        if posterior.geary_sums.any():
            self.error_df = estimate_degrees_of_freedom(*posterior.geary_sums)
            geary_sums = np.sum([np.sqrt(ratios * counts), ratios, counts], axis=2, keepdims=True)
            self.factor_df = estimate_degrees_of_freedom(*geary_sums)
        ratios += posterior.variances / variances
        self.factor_weights = (self.factor_df + 1) / (self.factor_df + ratios)
        self.factor_precisions = self.factor_weights / variances

    def _update_idiosyncratic_variances(self, posterior: _Posterior) -> None:
        """Update each series' path by MacKay's rule, unless the model is saturated."""
        if not self.initial.uniquenesses.any():
            return
        windows, active_indices = self.windows, np.flatnonzero(self.initial.active)
        time_constant = None
        if not windows.are_regimes:
            time_constant = max(windows.size / 2, 20 / self.mean_period_length)
        for batch in iter_row_blocks(len(active_indices), 2 * len(windows.starts)):
            columns = active_indices[batch]
            squares = posterior.residual_squares[columns] / self.error_precisions[columns]
            counts = posterior.residual_counts[columns]
            variances = estimate_variance_paths(squares, counts, time_constant)
            inflation = np.maximum(self.min_uniquenesses[columns] / variances.mean(axis=1), 1.0)
            self.error_precisions[columns] = 1 / (variances * inflation[:, None])

    def _update_loadings(self, posterior: _Posterior, step_length: float) -> Array:
        """Return the loadings on the unmixed and rescaled factors, and rescale their precisions."""
        k, n_rows = posterior.means.shape
        grams = posterior.grams + np.eye(k)[:, :, None] * ~self.initial.active
        loadings = multiply_vectors(batched_linalg.invert(grams)[0], posterior.products)
        unmixing = self._compute_unmixing_matrix(posterior, step_length)
        # A factor can grow without bound on a few outliers, so winsorize it to set its scale.
        max_squares = np.minimum(
            _MAX_SQUARED_FACTOR_RATIO * self.factor_weights / self.factor_precisions,
            2 * np.sqrt(n_rows),
        )
        squares = np.minimum((unmixing @ posterior.means) ** 2 + posterior.variances, max_squares)
        variances = squares.mean(axis=1, keepdims=True)
        self.factor_precisions *= variances
        return np.linalg.solve((unmixing / np.sqrt(variances)).T, loadings)

    def _compute_unmixing_matrix(self, posterior: _Posterior, step_length: float) -> Array:
        """Take a Newton step of Pham's (2001) joint diagonalization.

        The regressions alone would need thousands of iterations to rotate the loadings.
        """
        k, n_rows = posterior.means.shape
        weighted_products = (self.factor_precisions * posterior.means) @ posterior.means.T
        gradient = (posterior.weighted_covariance + weighted_products) / n_rows
        ratios = self.factor_precisions @ posterior.second_moments.T / n_rows
        # Each pair's Hessian is [[r_ij, 1], [1, r_ji]], shifted to be positive definite.
        min_eigenvalues = (ratios + ratios.T) / 2 - np.hypot((ratios - ratios.T) / 2, 1.0)
        ratios += np.maximum(_MIN_PAIR_CURVATURE - min_eigenvalues, 0.0)
        step = (gradient.T - ratios.T * gradient) / (ratios * ratios.T - 1)
        np.fill_diagonal(step, 0.0)
        excess = max(np.abs(step).max() / _MAX_UNMIXING_STEP, 1.0)
        return np.eye(k) + _UNMIXING_DAMPING * step_length * step / excess

    def compute_unconditional_parameters(self, posterior: _Posterior) -> tuple[Array, Array]:
        """Return the loadings and average uniquenesses, bounded by the sample variances."""
        moments = self.initial.moments
        sample_scales = compute_column_moments(self.X, complete=self.complete).scale
        sample_variances = (sample_scales * moments.inverse_scale) ** 2
        # A series with a short history may have missed a factor's most volatile periods.
        common_variances = np.sum(self.loadings**2, axis=0)
        capped_variances = np.minimum(
            common_variances, _MAX_COMMON_VARIANCE_RATIO * sample_variances
        )
        loadings = self.loadings * np.sqrt(capped_variances * invert_or_zero(common_variances))
        # Downweighted rows have large residuals, which count only up to the sample variance.
        robust_uniquenesses = invert_or_zero(self.error_precisions).mean(axis=1)
        max_uniquenesses = np.maximum(sample_variances - capped_variances, robust_uniquenesses)
        mean_squares = posterior.unweighted_squares / np.maximum(moments.counts, 1)
        uniquenesses = np.maximum(np.minimum(mean_squares, max_uniquenesses), self.min_uniquenesses)
        return loadings, uniquenesses * (self.initial.uniquenesses > 0)
