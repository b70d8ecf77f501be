"""Find the rows that are large enough to add a factor by themselves, and ignore them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from skhetfa._decomposition.selection.solvers.criteria import Criteria, evaluate_criteria
from skhetfa._linalg.arrays import Array, invert_or_zero, iter_row_blocks
from skhetfa._stats.moments import Moments, compute_column_moments, is_constant, is_varying

# A row is extreme if its norm exceeds this multiple of this quantile of the rows' norms. So at
# most a tenth of the rows are removed, however heavy the tails.
_NORM_MULTIPLE = 2.0
_NORM_QUANTILE = 0.9


def find_extreme_rows(X: Array, moments: Moments, *, complete: bool) -> Array:
    """Return the mask of the extreme rows, which is all False if the other rows are constant.

    A row's norm is the root mean square of its observed values, standardized by `moments`.
    """
    varying_mask = moments.scale > 0
    mean_squares = np.empty(len(X))
    for rows in iter_row_blocks(*X.shape):
        standardized = X[rows] - moments.mean
        standardized *= moments.inverse_scale
        counts = np.count_nonzero(varying_mask)
        if not complete:
            missing_mask = np.isnan(standardized)
            standardized[missing_mask] = 0.0
            counts = np.count_nonzero(~missing_mask & varying_mask, axis=1)
        mean_squares[rows] = np.einsum("ti,ti->t", standardized, standardized)
        mean_squares[rows] /= np.maximum(counts, 1)
    if not mean_squares.any():
        return np.zeros(len(X), bool)
    quantile = np.quantile(mean_squares[mean_squares > 0], _NORM_QUANTILE, method="lower")
    extreme_mask = mean_squares > _NORM_MULTIPLE**2 * quantile
    columns = (X[~extreme_mask, column, None] for column in np.flatnonzero(varying_mask))
    return extreme_mask & any(map(is_varying, columns))


def prepare_trimmed_criteria(
    X: Array, moments: Moments, extreme_mask: Array, *, standardize: bool
) -> Callable[[int], Criteria]:
    """Decompose the other rows of a complete X, without a copy of them.

    The result evaluates the criteria for any `max_components`.
    """
    rows = np.flatnonzero(~extreme_mask)
    if X.shape[1] <= len(rows):
        gram, n_varying = _compute_column_gram(X, rows, moments.scale == 0, standardize)
    else:
        gram, n_varying = _compute_row_gram(X, rows, standardize)
    eigenvalues = np.linalg.eigvalsh(gram)[::-1].clip(0.0) / len(rows)
    return partial(evaluate_criteria, eigenvalues, len(rows), n_varying)


def _compute_column_gram(
    X: Array, rows: Array, constant_mask: Array, standardize: bool
) -> tuple[Array, int]:
    """Return Z'Z for the centered or standardized Z = X[rows], and its varying column count."""
    n_columns, shift = X.shape[1], X[rows[0]].astype(float)
    sums, gram = np.zeros(n_columns), np.zeros((n_columns, n_columns))
    for block in iter_row_blocks(len(rows), n_columns, min_rows=n_columns):
        shifted = X[rows[block]] - shift
        sums += np.ones(len(shifted)) @ shifted
        gram += shifted.T @ shifted
    shifted_mean = sums / len(rows)
    gram -= np.outer(sums, shifted_mean)
    scale = np.sqrt(np.maximum(gram.diagonal(), 0.0) / len(rows))
    scale[constant_mask | is_constant(shift + shifted_mean, scale)] = 0.0
    multipliers = invert_or_zero(scale) if standardize else np.sign(scale)
    gram *= multipliers
    gram *= multipliers[:, None]
    return gram, int(np.count_nonzero(scale))


def _compute_row_gram(X: Array, rows: Array, standardize: bool) -> tuple[Array, int]:
    """Return ZZ' for the centered or standardized Z = X[rows], and its varying column count."""
    gram, n_varying = np.zeros((len(rows), len(rows))), 0
    for columns in iter_row_blocks(X.shape[1], len(rows), min_rows=len(rows)):
        block = X[rows, columns].astype(float, copy=False)
        moments = compute_column_moments(block, complete=True)
        block -= moments.mean
        block *= moments.inverse_scale if standardize else np.sign(moments.scale)
        gram += block @ block.T
        n_varying += int(np.count_nonzero(moments.scale))
    return gram, n_varying
