"""Joint draws of a panel's cells from the predictive distribution."""

import numpy as np

from skhetfa._dynamic_factor.solvers.equations import get_aggregation
from skhetfa._dynamic_factor.solvers.forecast_variance import PredictiveDistribution
from skhetfa._dynamic_factor.solvers.prediction import CellPredictor
from skhetfa._linalg.arrays import Array

_MAX_BATCH_VALUES = 4_000_000  # of factor draws held at once
_BLOCK_ROWS = 32  # keeps the dense weight matrices small, and time linear in the horizon


def draw_cells(
    predictive: PredictiveDistribution, rows: Array, out: list[Array], rng: np.random.Generator
) -> None:
    """Draw every series in `rows` jointly, into its array of shape (n_rows, n_paths) in `out`."""
    posterior, n_paths = predictive.posterior, out[0].shape[1]
    predictors = [CellPredictor(posterior, series, rows) for series in range(len(out))]
    for series, (cells, draws) in enumerate(zip(predictors, out, strict=True)):
        residuals = _draw_residuals(predictive, series, cells, n_paths, rng)
        np.add(residuals, cells.means[:, None], out=draws)

    first_period = min(int(cells.factor_rows.min()) for cells in predictors)
    batch_size = max(_MAX_BATCH_VALUES // posterior.mean[first_period:].size, 1)
    for start in range(0, n_paths, batch_size):
        n_draws = min(batch_size, n_paths - start)
        factor_errors = posterior.precision.draw_errors(first_period, n_draws, rng)
        for cells, draws in zip(predictors, out, strict=True):
            _add_common_errors(
                draws[:, start : start + n_draws], cells, factor_errors, first_period
            )


def _add_common_errors(
    draws: Array, cells: CellPredictor, factor_errors: Array, first_period: int
) -> None:
    """Add to one series' `draws` the effect of the factors' errors, given from `first_period`."""
    for start in range(0, len(draws), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        periods, weights = _build_weight_matrix(
            cells.factor_rows[block], cells.factor_weights[block]
        )
        draws[block] += weights @ (cells.loadings @ factor_errors[periods - first_period])


def _draw_residuals(
    predictive: PredictiveDistribution,
    series: int,
    cells: CellPredictor,
    n_paths: int,
    rng: np.random.Generator,
) -> Array:
    """Draw the part of the idiosyncratic terms that the neighboring observations do not explain.

    A draw of the AR(1) process, minus its regression on its own values at the neighbors, has the
    conditional covariance (Durbin and Koopman, 2002).
    """
    posterior = predictive.posterior
    neighbors, weights = _build_weight_matrix(cells.neighbors, cells.neighbor_weights)
    rows = np.union1d(cells.rows, neighbors)
    process = _apply_autoregression(
        rng.standard_normal((len(rows), n_paths)),
        rows,
        posterior.parameters.autocorrelations[series],
        get_aggregation(posterior.equations.quarterly[series])[1],
    )
    std = predictive.get_idiosyncratic_std(series, cells.rows)[:, None]
    residuals = std * process[np.searchsorted(rows, cells.rows)]
    if len(neighbors):
        outlier_std = np.sqrt(predictive.outlier_variances[neighbors, series])
        outlier_errors = rng.standard_normal((len(neighbors), n_paths))
        residuals -= (std * weights) @ process[np.searchsorted(rows, neighbors)]
        residuals += (weights * outlier_std) @ outlier_errors
    return residuals


def _build_weight_matrix(rows: Array, weights: Array) -> tuple[Array, Array]:
    """Return the distinct `rows` that have nonzero `weights`, and each cell's weight on each."""
    distinct_rows = np.flatnonzero(np.bincount(rows[weights != 0]))
    return distinct_rows, np.vecdot(rows[:, None] == distinct_rows[:, None], weights[:, None])


def _apply_autoregression(
    innovations: Array, rows: Array, autocorrelation: float, rows_per_period: int
) -> Array:
    """Convert standard normal `innovations`, in place, to an AR(1) of unit variance at `rows`.

    Rows that are not a whole number of periods apart are independent.
    """
    if not autocorrelation:
        return innovations
    previous_by_phase: dict[int, int] = {}
    for index, row in enumerate(rows.tolist()):
        if (previous := previous_by_phase.get(row % rows_per_period)) is not None:
            correlation = autocorrelation ** ((row - rows[previous]) // rows_per_period)
            innovations[index] *= np.sqrt(1 - correlation**2)
            innovations[index] += correlation * innovations[previous]
        previous_by_phase[row % rows_per_period] = index
    return innovations
