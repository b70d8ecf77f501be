"""Factor scores of complete and incomplete observations."""

import numpy as np

from skhetfa._linalg import batched_linalg
from skhetfa._linalg.arrays import Array, iter_row_blocks
from skhetfa._stats.moments import Moments, multiply_centered

_MIN_INFORMATION = 1e-8
_RIDGE = 1e-13


def score_rows(
    X: Array,
    moments: Moments,
    weights: Array,
    whitened: Array,
    inverse_noise: Array,
    *,
    complete: bool,
    prior: float = 0.0,
) -> Array:
    """Score complete rows with the k x N `weights`, and incomplete ones on their observed series.

    `inverse_noise` is the reciprocal of each idiosyncratic standard deviation (0 excludes the
    series), and `whitened` is the k x N loadings of unit-variance factors times it. A `prior`
    precision of 0 gives least squares, and 1 the posterior mean.
    """
    scores = multiply_centered(X, moments, weights.T)
    if not complete:
        incomplete_rows = np.flatnonzero(np.isnan(X @ np.ones(X.shape[1], X.dtype)))
        k, floor = len(whitened), compute_information_floor(whitened)
        for block in iter_row_blocks(len(incomplete_rows), X.shape[1] + k * k):
            rows = incomplete_rows[block]
            whitened_rows = (X[rows] - moments.mean) * inverse_noise
            scores[rows] = _score_incomplete_rows(whitened_rows, whitened, prior, floor).T
    return scores


def compute_information_floor(whitened: Array) -> float:
    """Return the precision below which an incomplete row's factor estimate is shrunk."""
    smallest_eigenvalue = np.linalg.eigvalsh(whitened @ whitened.T)[0]
    return float(np.clip(smallest_eigenvalue / 2, _MIN_INFORMATION, 1.0))


def _score_incomplete_rows(rows: Array, whitened: Array, prior: float, floor: float) -> Array:
    """Solve each row's normal equations, with their eigenvalues bounded below by `floor`.

    A row with few series barely identifies some directions, where least squares amplifies the
    noise. The floor shrinks those directions toward 0 and leaves the others exact.
    """
    missing_mask = np.isnan(rows)
    np.copyto(rows, 0.0, where=missing_mask)
    right_hand_sides = whitened @ rows.T
    identity = np.eye(len(whitened))[:, :, None]
    # Consecutive rows often miss the same series, and then share one matrix.
    starts_run = np.append(True, (missing_mask[1:] != missing_mask[:-1]).any(axis=1))
    runs = starts_run.cumsum() - 1
    information = batched_linalg.compute_weighted_grams(whitened, ~missing_mask[starts_run].T)
    information += prior * identity
    # The ridge only keeps singular rows finite until they are recomputed below.
    ridge = _RIDGE * (np.trace(information) + floor)
    inverse, _ = batched_linalg.invert(information + ridge * identity)
    scores = batched_linalg.multiply_vectors(inverse[:, :, runs], right_hand_sides)
    ill_conditioned = np.flatnonzero(np.trace(inverse)[runs] * floor > 1)
    values, vectors = np.linalg.eigh(information[:, :, runs[ill_conditioned]].T)
    coordinates = np.einsum("nij,in->nj", vectors, right_hand_sides[:, ill_conditioned])
    coordinates /= np.maximum(values, floor)
    scores[:, ill_conditioned] = np.einsum("nij,nj->in", vectors, coordinates)
    return scores
