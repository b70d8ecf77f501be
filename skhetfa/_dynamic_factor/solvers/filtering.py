"""A Kalman filter in information form, whose matrices do not grow with the number of series."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, lapack

from skhetfa._dynamic_factor.solvers.autoregression import Autoregression
from skhetfa._dynamic_factor.solvers.equations import EquationGroup, Equations
from skhetfa._dynamic_factor.solvers.posterior import Parameters, whiten_group
from skhetfa._dynamic_factor.solvers.student_t_weights import (
    CELL_DEGREES_OF_FREEDOM,
    N_REWEIGHTINGS,
    compute_expected_weight,
    compute_min_cell_weights,
    initialize_cell_weights,
)
from skhetfa._linalg.arrays import Array

_WEIGHT_TOLERANCE = 0.05  # reweighting stops once no cell's weight changes by more


@dataclass(frozen=True)
class _RowEquations:
    """One row's whitened equations: ``values = loadings @ aggregator @ state + error``."""

    values: Array
    n_observations: float
    series_weights: Array
    min_cell_weights: Array
    loadings: Array
    aggregator: Array
    shock_covariance: Array  # of ``aggregator @ state``, at a row weight of 1
    identity: Array  # of the size of `shock_covariance`


def filter_factors(equations: Equations, parameters: Parameters) -> tuple[Array, Array]:
    """Return the factors' filtered means and variances. No weight depends on a later row."""
    var, k = parameters.var, parameters.loadings.shape[1]
    # The state is the factors of the last n_lags + 1 periods, oldest first.
    state_size = (equations.n_lags + 1) * k
    coefficients = np.pad(var.coefficients, ((0, 0), (state_size - var.coefficients.shape[1], 0)))
    state_var = Autoregression(coefficients, var.covariance)
    mean, covariance = np.zeros(state_size), state_var.stationary_covariance
    means, variances = np.empty((2, len(equations.values), k))
    for index, row in enumerate(_iter_row_equations(equations, parameters)):
        mean = state_var.companion.dot(mean)
        covariance = _propagate_covariance(covariance, coefficients)
        errors = row.values - row.loadings.dot(row.aggregator.dot(mean))
        row_weight, gradient, information = _infer_row(errors, row, covariance, parameters)
        covariance[-k:, -k:] += var.covariance / row_weight
        cross_covariance = row.aggregator.dot(covariance)
        mean += gradient.dot(cross_covariance)
        covariance -= cross_covariance.T.dot(information.dot(cross_covariance))
        covariance = (covariance + covariance.T) / 2
        means[index], variances[index] = mean[-k:], covariance.diagonal()[-k:]
    return means, np.maximum(variances, 0)


def _propagate_covariance(covariance: Array, coefficients: Array) -> Array:
    """Return the covariance of the next state without its shock. Older periods only shift."""
    k, cross_covariance = len(coefficients), coefficients.dot(covariance)
    propagated = np.empty_like(covariance)
    propagated[:-k, :-k] = covariance[k:, k:]
    propagated[-k:, :-k] = cross_covariance[:, k:]
    propagated[:-k, -k:] = cross_covariance[:, k:].T
    propagated[-k:, -k:] = cross_covariance.dot(coefficients.T)
    return propagated


def _infer_row(
    errors: Array, row: _RowEquations, propagated_covariance: Array, parameters: Parameters
) -> tuple[float, Array, Array]:
    """Return a row's weight, and the gradient and information of its density in the aggregates.

    `propagated_covariance` is the predicted covariance of the state without the row's shock.
    """
    k, df = parameters.loadings.shape[1], parameters.degrees_of_freedom
    loadings, shock_covariance, identity = row.loadings, row.shock_covariance, row.identity
    past_covariance = row.aggregator.dot(propagated_covariance).dot(row.aggregator.T)
    row_weight, cell_weights, n_errors = 1.0, np.ones(len(errors)), k + row.n_observations
    if df is not None:
        cell_weights = np.maximum(initialize_cell_weights(errors), row.min_cell_weights)
    is_final = df is None
    for n_reweightings in range(1, N_REWEIGHTINGS + 2):
        prior_covariance = past_covariance + shock_covariance / row_weight
        weighted_loadings = loadings.T * (cell_weights * row.series_weights * row_weight)
        precision = weighted_loadings.dot(loadings)
        # LAPACK directly: at this size, the checks of numpy.linalg cost more than the solve.
        shrinkage = lapack.dgesv(identity + precision.dot(prior_covariance), identity)[2]
        gradient = shrinkage.dot(weighted_loadings.dot(errors))
        information = shrinkage.dot(precision)
        if is_final:
            break
        squares = (errors - loadings.dot(prior_covariance.dot(gradient))) ** 2
        squares += np.vecdot(loadings.dot(prior_covariance.dot(shrinkage)), loadings)
        shock_update = gradient.dot(shock_covariance).dot(gradient)
        shock_update -= np.vdot(information, shock_covariance)
        squared_shock = (k + shock_update / row_weight) / row_weight

        previous_cell_weights, previous_row_weight = cell_weights, row_weight
        cell_weights = compute_expected_weight(CELL_DEGREES_OF_FREEDOM, 1, row_weight * squares)
        cell_weights = np.maximum(cell_weights, row.min_cell_weights)
        sum_of_squares = squared_shock + (cell_weights * squares).dot(row.series_weights)
        row_weight = float(compute_expected_weight(df or 0.0, n_errors, sum_of_squares))
        is_final = n_reweightings == N_REWEIGHTINGS or (
            abs(row_weight / previous_row_weight - 1) < _WEIGHT_TOLERANCE
            and np.abs(cell_weights - previous_cell_weights).max(initial=0) < _WEIGHT_TOLERANCE
        )
    return row_weight, gradient, information


def _iter_row_equations(equations: Equations, parameters: Parameters) -> Iterator[_RowEquations]:
    """Yield each row's equations. Rows with cells in the same groups share their matrices."""
    k, groups = parameters.loadings.shape[1], equations.groups
    whitened = [whiten_group(group, parameters) for group in groups]
    aggregators = [np.kron(_build_lag_weights(group, equations), np.eye(k)) for group in groups]
    min_cell_weights = compute_min_cell_weights(equations)
    # For each row, the index of each group that has cells in it, and its own index in that group.
    row_groups: list[dict[int, int]] = [{} for _ in equations.values]
    for index, group in enumerate(groups):
        for group_row, row in enumerate(group.rows.tolist()):
            row_groups[row][index] = group_row

    def stack_groups(indices: tuple[int, ...]) -> tuple[Array, ...]:
        if not indices:  # one equation that is never observed
            aggregator = np.zeros((1, (equations.n_lags + 1) * k))
            return np.zeros(1, int), np.zeros((1, 1)), aggregator, np.eye(1), np.eye(1)
        aggregator = np.vstack([aggregators[index] for index in indices])
        return (
            np.concatenate([groups[index].columns for index in indices]),
            block_diag(*(whitened[index].loadings for index in indices)),
            aggregator,
            aggregator[:, -k:] @ parameters.var.covariance @ aggregator[:, -k:].T,
            np.eye(len(aggregator)),
        )

    stacks = {indices: stack_groups(indices) for indices in set(map(tuple, row_groups))}
    for row, group_rows in enumerate(row_groups):
        columns, loadings, aggregator, shock_covariance, identity = stacks[tuple(group_rows)]
        masks = [groups[index].observed[group_row] for index, group_row in group_rows.items()]
        values = [whitened[index].values[group_row] for index, group_row in group_rows.items()]
        observed = np.concatenate(masks or [[0]]).nonzero()[0]
        columns = columns[observed]
        yield _RowEquations(
            values=np.concatenate(values or [[0]])[observed],
            n_observations=float(equations.row_counts[row]),
            series_weights=equations.redundancy.weights[columns],
            min_cell_weights=min_cell_weights[row][columns],
            loadings=loadings.take(observed, axis=0),
            aggregator=aggregator,
            shock_covariance=shock_covariance,
            identity=identity,
        )


def _build_lag_weights(group: EquationGroup, equations: Equations) -> Array:
    """Return the weight of each period of the state in each side of a group's equations."""
    n_older_lags = equations.n_lags + 1 - group.lag_weights.shape[1]
    return np.pad(group.lag_weights, ((0, 0), (0, n_older_lags)))[:, ::-1]
