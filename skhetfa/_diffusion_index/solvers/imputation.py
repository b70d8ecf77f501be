"""Regression imputation of a row's missing regressors from its observed ones."""

from collections.abc import Iterator

import numpy as np

from skhetfa._linalg.arrays import Array, iter_row_patterns

_RANK_TOLERANCE = 1e-7


def iter_imputations(values: Array, training: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Yield each mask of missing columns, its rows, and the slopes that impute those columns.

    `values` and `training` are centered. The slopes have one row for each column, which is 0 for
    a missing column and for a column of zeros in `training`.
    """
    norms = np.linalg.norm(training, axis=0)
    for missing, rows in iter_row_patterns(np.isnan(values)):
        if missing.any():
            observed = (norms > 0) & ~missing
            normalized = training[:, observed] / norms[observed]
            slopes = np.zeros((len(missing), missing.sum()))
            slopes[observed] = np.linalg.lstsq(normalized, training[:, missing], _RANK_TOLERANCE)[0]
            slopes[observed] /= norms[observed, None]
            yield missing, rows, slopes
