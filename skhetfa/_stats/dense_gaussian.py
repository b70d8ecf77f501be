"""Held-out scores of a Gaussian with a dense precision matrix, with missing values marginalized."""

from typing import NamedTuple

import numpy as np

from skhetfa._linalg.arrays import Array, iter_row_blocks, iter_row_patterns


class GaussianScores(NamedTuple):
    """The mean log-density of the rows, and the mean leave-one-out R² of the columns."""

    log_likelihood: float
    r2: float


def score_gaussian(deviations: Array, precision: Array) -> GaussianScores:
    """Score T x N `deviations` from the mean, with NaN for missing values.

    With P the precision of a row's observed values x, the error of predicting ``x_i`` from the
    others is ``(P x)_i / P_ii``. Raise `LinAlgError` unless `precision` is positive definite.
    """
    # A unit diagonal keeps the factorizations accurate for columns of any scale.
    scales = np.sqrt(precision.diagonal())
    precision = precision / scales / scales[:, None]
    log_determinant = _compute_log_determinant(precision)
    normalizers = np.log(2 * np.pi) - 2 * np.log(scales)

    error_squares, total_squares = np.zeros((2, len(precision)))
    deviance = 0.0
    for is_missing, rows in iter_row_patterns(np.isnan(deviations)):
        is_observed = ~is_missing
        # The marginal precision is the Schur complement P - U'U.
        missing_precision = precision[np.ix_(is_missing, is_missing)]
        cholesky = np.linalg.cholesky(missing_precision)
        update = np.linalg.solve(cholesky, precision[is_missing])
        diagonal = 1 - np.sum(update[:, is_observed] ** 2, axis=0)
        marginal_log_determinant = log_determinant - 2 * np.log(cholesky.diagonal()).sum()
        deviance += len(rows) * (normalizers[is_observed].sum() - marginal_log_determinant)
        for block in iter_row_blocks(len(rows), len(precision)):
            values = np.where(is_missing, 0.0, deviations[rows[block]] * scales)
            products = values @ precision - (values @ update.T) @ update
            deviance += np.vdot(values, products)
            error_squares[is_observed] += np.sum(products**2, axis=0)[is_observed] / diagonal**2
            total_squares += np.sum(values**2, axis=0)

    is_scored = total_squares > 0
    if not is_scored.any():
        return GaussianScores(np.nan, np.nan)
    r2 = 1 - np.mean(error_squares[is_scored] / total_squares[is_scored])
    return GaussianScores(float(-deviance / (2 * len(deviations))), float(r2))


def _compute_log_determinant(matrix: Array) -> float:
    return float(2 * np.log(np.linalg.cholesky(matrix).diagonal()).sum())
