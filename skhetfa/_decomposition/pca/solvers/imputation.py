"""The fixed point of the EM algorithm that imputes missing values by principal components.

EM (Stock and Watson, 2002) standardizes, extracts and imputes, often hundreds of times. At its
fixed point each row's factors, and each series' loadings, are least-squares fits to the observed
values. Alternating those two regressions reaches the same point in tens of iterations.

The state is a (k + 2) x N array in the units of `RaggedPanel`: each series' loadings on
unit-variance factors, then its mean, then the root mean square of its residuals over all rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal, TypeAlias

import numpy as np

from skhetfa._decomposition.pca.solvers.ragged import RaggedBlock, RaggedPanel
from skhetfa._decomposition.pca.solvers.spectrum import Spectrum
from skhetfa._linalg.arrays import Array, iter_row_blocks
from skhetfa._linalg.fixed_point import FixedPointResult, find_fixed_point
from skhetfa._linalg.symmetric import compute_eigenpairs

Standardize: TypeAlias = bool | Literal["observed"]

# The error variance that missing values add to a regression, relative to the variance of its
# coefficients. Up to this bound it is least squares; beyond it the prior's weight grows from 0.
_MAX_UNREGULARIZED_VARIANCE = 0.1
_MAX_SERIES_PRIOR_WEIGHT = 1.0
_MAX_ROW_PRIOR_WEIGHT = 4.0  # above 1, as imputation inflates the variances that the prior inverts
_EPSILON = 1e-12


@dataclass(frozen=True)
class PrincipalAxes:
    """A state as orthonormal `components` of the panel times `weights`, by decreasing variance.

    `rotation` maps the state's loadings to these axes.
    """

    components: Array
    variances: Array
    mean: Array
    scale: Array
    weights: Array
    noise_variance: float
    rotation: Array


class AlternatingImputer:
    """Alternating least squares on one panel. `regularize` shrinks ill-conditioned regressions.

    `fixed_weights` multiply the panel's standardized columns. With None, each iteration
    standardizes them again, including their imputed values.
    """

    def __init__(self, panel: RaggedPanel, *, standardize: Standardize, regularize: bool) -> None:
        self._panel = panel
        self._regularize = regularize
        self.fixed_weights: Array | None = None
        if standardize == "observed":
            self.fixed_weights = np.ones(len(panel.varying_columns))
        elif not standardize:
            self.fixed_weights = panel.moments.scale[panel.varying_columns]

    def solve(
        self, initial: Spectrum, n_components: int, *, max_iter: int, tol: float
    ) -> FixedPointResult:
        """Iterate from the `initial` components until the state changes by less than `tol`."""
        component_std = np.sqrt(initial.eigenvalues[:n_components, None])
        loadings = component_std * initial.components[:n_components] / initial.multipliers
        residual_variance = initial.moments.scale**2 - np.sum(loadings**2, axis=0)
        residual_std = np.sqrt(np.maximum(residual_variance, _EPSILON))
        state = np.vstack([loadings, initial.moments.mean, residual_std])
        return find_fixed_point(
            _DescentCheck(self._update_state), state, max_iter=max_iter, tol=tol
        )

    def compute_axes(self, state: Array) -> PrincipalAxes:
        """Rotate a state to its principal axes."""
        loadings, mean, residual_std = state[:-2], state[-2], state[-1]
        common_variance = np.einsum("ji,ji->i", loadings, loadings)
        scale = np.sqrt(common_variance + residual_std**2 + _EPSILON**2)
        weights = 1 / scale if self.fixed_weights is None else self.fixed_weights
        weighted_loadings = loadings * weights
        variances, rotation = compute_eigenpairs(weighted_loadings @ weighted_loadings.T)
        variances = np.maximum(variances, _EPSILON * variances[0])
        components = (rotation / np.sqrt(variances)[:, None]) @ weighted_loadings

        n_rows, (n_components, n_columns) = self._panel.n_rows, loadings.shape
        n_parameters = n_components * (n_rows + n_columns - n_components)
        residual_df = self._panel.observation_counts.sum() - n_parameters
        noise_variance = n_rows * float(residual_std**2 @ weights**2) / residual_df
        return PrincipalAxes(components, variances, mean, scale, weights, noise_variance, rotation)

    def impute(self, state: Array | None) -> Array:
        """Return the panel with the state's fitted values imputed, or the means for None."""
        panel, incomplete_columns = self._panel, self._panel.incomplete_columns
        imputed = np.empty((panel.n_rows, len(panel.varying_columns)), panel.dtype)
        if state is not None:
            axes = self.compute_axes(state)
            row_regression = _RowRegression(axes, incomplete_columns, self._regularize)
            loadings, means = state[:-2, incomplete_columns], state[-2, incomplete_columns]
            coefficients = np.vstack([axes.rotation @ loadings, means])
        start = 0
        for block in panel.iter_blocks():
            output = imputed[start : start + len(block.values)]
            start += len(output)
            output[:] = block.values
            if state is not None:
                design = row_regression.build_design(block)
                fitted = design[:, block.incomplete_rows].T @ coefficients
                missing_cells = np.flatnonzero(block.missing_indicators > 0)
                rows, columns = np.divmod(missing_cells, len(incomplete_columns))
                output[block.incomplete_rows[rows], incomplete_columns[columns]] = fitted[
                    rows, columns
                ]
        return imputed

    def _update_state(self, state: Array) -> Array:
        """Regress the rows on the loadings, and then the series on the resulting factors."""
        axes, k = self.compute_axes(state), len(state) - 2
        gram, cross_products, missing_grams = self._accumulate_moments(axes)
        coefficients, residual_std = self._regress_series(gram, cross_products, missing_grams, axes)

        # Absorb the factors' mean and covariance, so that they stay centered and white.
        factor_mean = gram[k, :k]
        factor_covariance = gram[:k, :k] - factor_mean[:, None] * factor_mean
        mean = coefficients[k] + factor_mean @ coefficients[:k]
        cholesky = np.linalg.cholesky(factor_covariance + _EPSILON * _get_identity(k))
        loadings = cholesky.T @ coefficients[:k]
        # Loadings are identified up to a rotation. Extrapolation needs the one nearest the input.
        left, _, right = np.linalg.svd(state[:k] @ loadings.T)
        return np.vstack([left @ right @ loadings, mean, residual_std])

    def _accumulate_moments(self, axes: PrincipalAxes) -> tuple[Array, Array, Array]:
        """Return D'D / T and D'X / T, for the design D of the rows' factors and a constant.

        The third result is the packed part of D'D / T that each incomplete column is missing.
        """
        panel, size = self._panel, len(axes.variances) + 1
        row_regression = _RowRegression(axes, panel.incomplete_columns, self._regularize)
        gram = np.zeros((size, size))
        cross_products = np.zeros((size, len(axes.mean)))
        missing_grams = np.zeros((len(panel.incomplete_columns), size * (size + 1) // 2))
        for block in panel.iter_blocks():
            design = row_regression.build_design(block)
            gram += design @ design.T
            cross_products += design @ block.values
            incomplete_design = design.take(block.incomplete_rows, axis=1)
            missing_grams += block.sum_over_missing(_pack_outer_products(incomplete_design))
        for sums in (gram, cross_products, missing_grams):
            sums /= panel.n_rows
        return gram, cross_products, missing_grams

    def _regress_series(
        self, gram: Array, cross_products: Array, missing_grams: Array, axes: PrincipalAxes
    ) -> tuple[Array, Array]:
        """Return each series' coefficients on the design, and its root mean square residual."""
        panel, size = self._panel, len(gram)
        gram = gram + _EPSILON * _get_identity(size)
        coefficients = np.linalg.inv(gram) @ cross_products
        explained = np.einsum("ji,ji->i", coefficients, cross_products)

        noise_to_signal = min(axes.noise_variance * len(axes.mean) / axes.variances.sum(), 1.0)
        prior = np.full(size, self._regularize * noise_to_signal * size / panel.n_rows)
        for batch in iter_row_blocks(len(panel.incomplete_columns), size * size):
            columns = panel.incomplete_columns[batch]
            missing_gram = _unpack_symmetric(missing_grams[batch], size)
            right_side = cross_products.T[columns]
            inverses = _invert_observed_grams(gram, missing_gram, prior, _MAX_SERIES_PRIOR_WEIGHT)
            solution = _multiply_batch(inverses, right_side)
            coefficients.T[columns] = solution
            left_side = solution @ gram - _multiply_batch(missing_gram, solution)
            explained[columns] = np.vecdot(solution, 2 * right_side - left_side)
        mean_square = panel.observation_counts / panel.n_rows  # the series are standardized
        return coefficients, np.sqrt(np.maximum(mean_square - explained, _EPSILON))


class _DescentCheck:
    """A surrogate loss for a map that minimizes none, such as EM with restandardization.

    The map's displacement acts as a negative gradient, so the loss has increased if it opposes
    the path from the last accepted point. This keeps extrapolation from stalling at a saddle.
    """

    def __init__(self, update: Callable[[Array], Array]) -> None:
        self._update = update
        self._last_accepted: tuple[Array, Array] | None = None

    def __call__(self, point: Array) -> tuple[Array, float]:
        output = self._update(point)
        if self._last_accepted is not None:
            last_point, last_output = self._last_accepted
            summed_displacement = output - point + last_output - last_point
            is_ascent = np.vdot(point - last_point, summed_displacement) < 0
            is_extrapolated = not np.array_equal(point, last_output)
            if is_ascent and is_extrapolated:
                return output, 1.0
        self._last_accepted = point, output
        return output, 0.0


class _RowRegression:
    """The regression of each row's observed values on fixed components."""

    def __init__(self, axes: PrincipalAxes, incomplete_columns: Array, regularize: bool) -> None:
        self._weights = axes.components * axes.weights
        self._offset = (self._weights @ axes.mean)[:, None]
        self._missing_offsets = self._weights[:, incomplete_columns] * axes.mean[incomplete_columns]
        self._outer_products = _pack_outer_products(axes.components[:, incomplete_columns])
        self._gram = axes.components @ axes.components.T
        self._prior = regularize * np.minimum(axes.noise_variance / axes.variances, 1.0)
        self._component_std = np.sqrt(axes.variances)[:, None]

    def build_design(self, block: RaggedBlock) -> Array:
        """Return the block's unit-variance factors as rows, followed by a row of ones."""
        k = len(self._prior)
        design = np.ones((k + 1, len(block.values)))
        factors = np.subtract(self._weights @ block.values.T, self._offset, out=design[:k])
        missing_gram = _unpack_symmetric(block.patterns @ self._outer_products, k)
        inverses = _invert_observed_grams(
            self._gram, missing_gram, self._prior, _MAX_ROW_PRIOR_WEIGHT
        )
        rows = block.incomplete_rows
        right_side = factors.T[rows] + block.missing_indicators @ self._missing_offsets.T
        factors.T[rows] = _multiply_batch(inverses.take(block.pattern_indices, axis=0), right_side)
        factors /= self._component_std
        return design


def _invert_observed_grams(
    gram: Array, missing_grams: Array, prior: Array, max_prior_weight: float
) -> Array:
    """Invert ``gram - missing_grams`` for a batch of regressions with missing observations.

    `gram` is near the identity. Where a coefficient is ill-determined, the missing observations
    are imputed by a fit shrunk by `prior` (Josse and Husson, 2012), which bounds the solution.
    """
    observed_grams = (gram + 1e-10 * _get_identity(len(gram))) - missing_grams
    inverses = np.linalg.inv(observed_grams)
    added_variances = (inverses.diagonal(axis1=1, axis2=2) - 1) * prior
    if added_variances.max(initial=0.0) > _MAX_UNREGULARIZED_VARIANCE:
        excess = added_variances.max(axis=1) / _MAX_UNREGULARIZED_VARIANCE - 1
        prior_weights = np.minimum(excess, max_prior_weight)
        shrunk = np.flatnonzero(prior_weights > 0)
        shrinkage = np.minimum(prior_weights[shrunk, None, None] * prior, 1.0)
        inverses[shrunk] = np.linalg.inv(observed_grams[shrunk] + missing_grams[shrunk] * shrinkage)
    return inverses


def _multiply_batch(matrices: Array, vectors: Array) -> Array:
    return np.einsum("nij,nj->ni", matrices, vectors)


def _pack_outer_products(vectors: Array) -> Array:
    """Return the upper triangle of each column's outer product, as a row."""
    rows, columns, _ = _get_triangle_indices(len(vectors))
    products = vectors.take(rows, axis=0)
    products *= vectors.take(columns, axis=0)
    return products.T


def _unpack_symmetric(packed: Array, size: int) -> Array:
    return packed.take(_get_triangle_indices(size)[2], axis=1)


@cache
def _get_triangle_indices(size: int) -> tuple[Array, Array, Array]:
    """Return the upper triangle's rows and columns, and each matrix entry's packed index."""
    rows, columns = np.triu_indices(size)
    packed_indices = np.empty((size, size), dtype=np.intp)
    packed_indices[rows, columns] = packed_indices[columns, rows] = np.arange(len(rows))
    return rows, columns, packed_indices


@cache
def _get_identity(size: int) -> Array:
    return np.eye(size)
