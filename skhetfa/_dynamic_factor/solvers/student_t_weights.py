"""Student's t errors, as gamma-distributed weights on the precision of each row and each cell.

A row's weight multiplies the precision of its shock and of all its idiosyncratic innovations. A
volatile period therefore has less influence on the parameters, at an unchanged signal-to-noise
ratio. A cell's weight downweights that observation alone. Both are estimated by mean-field
variational EM.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, gammaln

from skhetfa._dynamic_factor.solvers.equations import Equations
from skhetfa._dynamic_factor.solvers.posterior import (
    Parameters,
    Posterior,
    PrecisionWeights,
    whiten_group,
)
from skhetfa._linalg.arrays import Array

# The lower bound keeps the variance finite. The upper allows a crisis after a calm training sample.
MIN_ROW_DEGREES_OF_FREEDOM, MAX_ROW_DEGREES_OF_FREEDOM = 2.5, 30.0
# Fixed: an estimate from clean data would not be robust to a later data error, and the heavier
# tails estimated on macroeconomic panels downweight the series that lead a recession.
CELL_DEGREES_OF_FREEDOM = 10.0
N_REWEIGHTINGS = 10  # fixed, so that a forecast is a smooth function of the data
_INITIAL_OUTLIER_THRESHOLD = 30.0  # standard deviations of the idiosyncratic innovation
_COMMON_SHOCK_THRESHOLD, _COMMON_SHOCK_FRACTION = 4.0, 0.25  # a z-score; a fraction of the row


@dataclass(frozen=True)
class StudentWeights:
    """The expected weight of each shock's row, and of each group's cells (0 if missing)."""

    rows: Array
    cells: list[Array]

    def get_panel_rows(self, equations: Equations) -> Array:
        """Return the row weights without those of the presample."""
        return self.rows[-len(equations.values) :]

    def compute_precision_weights(self, equations: Equations) -> PrecisionWeights:
        """Return the multiplier of each cell's and each shock's precision."""
        row_weights = self.get_panel_rows(equations)
        cells = [
            cell_weights * row_weights[group.rows, None] * group.series_weights
            for group, cell_weights in zip(equations.groups, self.cells, strict=True)
        ]
        return PrecisionWeights(cells, self.rows)


def compute_min_cell_weights(equations: Equations) -> Array:
    """Return a lower bound on each cell's weight, which is 0 except in a common shock.

    Parameters from a calm sample would explain a crisis in a row of few series as independent
    outliers. So where two series that are not copies, and a quarter of the row, have extreme
    z-scores, a cell is an outlier only relative to their magnitude.
    """
    counts = np.count_nonzero(~np.isnan(equations.values), axis=1)
    ranks = np.maximum(np.ceil(_COMMON_SHOCK_FRACTION * counts).astype(int), 2)
    n_extreme = np.sum(np.abs(equations.values) > _COMMON_SHOCK_THRESHOLD, axis=1)
    rows = np.flatnonzero(n_extreme >= ranks)
    squares = np.nan_to_num(equations.values[rows]) ** 2
    representatives = equations.redundancy.representatives
    distinct_squares = np.zeros(squares.shape)
    np.maximum.at(distinct_squares.T, representatives, squares.T)
    common_squares = np.sort(distinct_squares)[np.arange(len(rows)), -ranks[rows], None]
    variances = 1 + np.maximum(common_squares - _COMMON_SHOCK_THRESHOLD**2, 0)
    weights = compute_expected_weight(CELL_DEGREES_OF_FREEDOM, 1, squares / variances)
    min_weights = np.zeros(equations.values.shape)
    min_weights[rows] = np.minimum(weights, 1) * (1 - 1 / variances)
    return min_weights


def initialize_weights(equations: Equations, parameters: Parameters) -> StudentWeights:
    """Return the initial weights, which in the Gaussian model are 1 and final."""
    cells = [group.observed for group in equations.groups]
    if parameters.degrees_of_freedom is not None:
        cells = [
            initialize_cell_weights(whiten_group(group, parameters).values) * group.observed
            for group in equations.groups
        ]
    return StudentWeights(np.ones(equations.n_factor_rows - parameters.var.order), cells)


def initialize_cell_weights(errors: Array) -> Array:
    """Downweight extreme whitened errors, which the row weight would otherwise absorb."""
    return 1 / np.maximum(1, (errors / _INITIAL_OUTLIER_THRESHOLD) ** 2)


def compute_expected_weight(
    degrees_of_freedom: float, n_errors: Array | float, sum_of_squares: Array
) -> Array:
    """Return the posterior mean of the weight that `n_errors` whitened errors share."""
    return (degrees_of_freedom + n_errors) / (degrees_of_freedom + sum_of_squares)


def update_weights(
    posterior: Posterior,
    weights: StudentWeights,
    degrees_of_freedom: float,
    min_cells: list[Array] | None = None,
) -> StudentWeights:
    """Update the cell weights given the row weights, and then the row weights."""
    equations = posterior.equations
    row_weights = weights.get_panel_rows(equations)
    row_squares = posterior.parameters.var.compute_squared_shocks(posterior.moments)
    cells = []
    for index, squares in enumerate(posterior.compute_squared_errors()):
        group = equations.groups[index]
        scaled_squares = squares * row_weights[group.rows, None]
        cell_weights = compute_expected_weight(CELL_DEGREES_OF_FREEDOM, 1, scaled_squares)
        cell_weights *= group.observed
        if min_cells:
            np.maximum(cell_weights, min_cells[index], out=cell_weights)
        row_squares[group.rows - len(row_weights)] += (
            cell_weights * squares
        ) @ group.series_weights
        cells.append(cell_weights)
    rows = compute_expected_weight(degrees_of_freedom, _count_row_errors(posterior), row_squares)
    return StudentWeights(rows, cells)


def infer_weights(
    equations: Equations,
    parameters: Parameters,
    n_reweightings: int,
    row_weights: Array | None = None,
) -> StudentWeights:
    """Return the weights for fixed parameters, optionally from initial weights of the rows."""
    weights = initialize_weights(equations, parameters)
    if parameters.degrees_of_freedom is None:
        return weights
    if row_weights is not None:
        weights.get_panel_rows(equations)[:] = row_weights
    min_cells = equations.split_groups(compute_min_cell_weights(equations))
    weights = replace(weights, cells=list(map(np.maximum, weights.cells, min_cells)))
    for _ in range(n_reweightings):
        posterior = Posterior(equations, parameters, weights.compute_precision_weights(equations))
        weights = update_weights(posterior, weights, parameters.degrees_of_freedom, min_cells)
    return weights


def infer_posterior(
    equations: Equations, parameters: Parameters, n_reweightings: int = N_REWEIGHTINGS
) -> tuple[Posterior, StudentWeights]:
    """Return the posterior of the factors and the weights, for fixed parameters."""
    weights = infer_weights(equations, parameters, n_reweightings)
    return Posterior(equations, parameters, weights.compute_precision_weights(equations)), weights


def compute_log_likelihood(posterior: Posterior, weights: StudentWeights) -> float:
    """Return the log-likelihood or, with Student's t errors, its variational lower bound."""
    row_df, cell_df = posterior.parameters.degrees_of_freedom, CELL_DEGREES_OF_FREEDOM
    if row_df is None:
        return posterior.log_likelihood
    n_errors = _count_row_errors(posterior)
    row_terms = (row_df + n_errors) * np.log(weights.rows) - row_df * weights.rows
    weight_terms = (_compute_bound_constant(row_df, n_errors) + row_terms).sum()
    weight_terms += posterior.equations.n_observations * _compute_bound_constant(cell_df, 1)
    for group, cell_weights in zip(posterior.equations.groups, weights.cells, strict=True):
        log_weights = np.log(cell_weights + (1 - group.observed))
        cell_terms = (cell_df + 1) * log_weights.sum(axis=0) - cell_df * cell_weights.sum(axis=0)
        weight_terms += cell_terms @ group.series_weights
    return posterior.log_likelihood + float(weight_terms) / 2


def update_degrees_of_freedom(
    posterior: Posterior, weights: StudentWeights, degrees_of_freedom: float
) -> tuple[StudentWeights, float]:
    """Rescale the row weights to a mean of 1, and return them with EM's degrees of freedom.

    The variances absorb the scale at the next update. This parameter expansion converges much
    faster than plain EM (Liu, Rubin and Wu, 1998).
    """
    bounds = MIN_ROW_DEGREES_OF_FREEDOM, MAX_ROW_DEGREES_OF_FREEDOM
    rows = weights.rows / weights.rows.mean()
    posterior_gaps = _compute_jensen_gap(degrees_of_freedom + _count_row_errors(posterior))
    target = np.mean(posterior_gaps - np.log(rows))
    target = np.clip(target, _compute_jensen_gap(bounds[1]), _compute_jensen_gap(bounds[0]))
    estimate = brentq(lambda candidate: _compute_jensen_gap(candidate) - target, *bounds)
    return StudentWeights(rows, weights.cells), float(estimate)


def _count_row_errors(posterior: Posterior) -> Array:
    """Count the shocks and idiosyncratic errors that share each row's weight."""
    row_counts, n_factors = posterior.equations.row_counts, posterior.mean.shape[1]
    n_errors = np.full(len(posterior.weights.shocks), float(n_factors))
    n_errors[0] += n_factors * posterior.parameters.var.order
    n_errors[-len(row_counts) :] += row_counts
    return n_errors


def _compute_bound_constant(degrees_of_freedom: float, n_errors: Array | int) -> Array:
    """Return twice the constant with which the bound equals Student's density at its maximum."""
    prior_shape, shape = degrees_of_freedom / 2, (degrees_of_freedom + n_errors) / 2
    prior_term = prior_shape * np.log(prior_shape) - gammaln(prior_shape)
    return 2 * (prior_term + gammaln(shape) - shape * np.log(shape) + shape)


def _compute_jensen_gap(degrees_of_freedom: Array | float) -> Array:
    """Return ``log E[w] - E[log w]`` for a gamma-distributed weight."""
    return np.log(degrees_of_freedom / 2) - digamma(degrees_of_freedom / 2)
