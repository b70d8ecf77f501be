"""A Gaussian vector time series whose precision matrix is block-banded.

A band is an array of shape (n_periods, n_lags + 1, k, k), whose entry [t, l] is the block that
pairs period t with period t + l.
"""

import math

import numpy as np
from scipy.linalg import lapack

from skhetfa._linalg.arrays import Array

_MIN_BLOCK_SIZE = 16  # for smaller matrices, the loop over blocks costs more than their products


class BandedPrecision:
    """The Cholesky factorization of a precision matrix that is given as a band."""

    def __init__(self, band: Array) -> None:
        n_periods, width, k, _ = band.shape
        self._shape = n_periods, k
        self._block_periods = max(width - 1, math.ceil(_MIN_BLOCK_SIZE / k))
        n_padded = math.ceil(n_periods / self._block_periods) * self._block_periods
        # LAPACK's lower band storage, padded to whole blocks with an identity matrix.
        packed = np.zeros((n_padded, k, width * k))
        for i in range(k):
            packed[:n_periods, i, : width * k - i] = band[:, :, i].reshape(n_periods, -1)[:, i:]
        packed[n_periods:, :, 0] = 1.0
        self._cholesky, info = lapack.dpbtrf(
            packed.reshape(n_padded * k, -1).T, lower=True, overwrite_ab=True
        )
        if info:
            raise np.linalg.LinAlgError("The factors' precision is not positive definite.")
        self.log_determinant = 2 * float(np.log(self._cholesky[0]).sum())

    def solve(self, right_side: Array) -> Array:
        """Multiply an array of shape (n_periods, k) by the covariance matrix."""
        cholesky = self._cholesky[:, : right_side.size]
        return lapack.dpbtrs(cholesky, right_side.ravel(), lower=True)[0].reshape(self._shape)

    def draw_errors(self, first_period: int, n_draws: int, rng: np.random.Generator) -> Array:
        """Return centered draws from `first_period` on, of shape (n_periods, k, n_draws).

        With the precision L L', a draw solves L' x = z. Back substitution starts from the last
        period, so earlier periods are not needed.
        """
        n_periods, k = self._shape
        cholesky = self._cholesky[:, first_period * k : n_periods * k]
        normals = rng.standard_normal((n_draws, cholesky.shape[1])).T
        errors = lapack.dtbtrs(cholesky, normals, uplo="L", trans="T", overwrite_b=True)[0]
        return np.ascontiguousarray(errors).reshape(-1, k, n_draws)

    def compute_covariance_band(self, n_lags: int) -> Array:
        """Return the band of the covariance matrix, which may be wider than the precision's.

        Blocks of periods form a Markov chain. A backward recursion gives each block's covariance,
        and one product gives each further off-diagonal block (Takahashi et al., 1973).
        """
        n_periods, k = self._shape
        gains, residual_covariances = self._compute_backward_chain()
        n_blocks, size = gains.shape[:2]
        n_block_lags = max(math.ceil(n_lags / self._block_periods), 1)
        # Entry (i, j) of the covariance matrix is at i * stride + j, so that its blocks and its
        # band are two views of one buffer.
        stride = (n_block_lags + 1) * size
        buffer = np.zeros(n_blocks * size * (stride + 1))
        blocks = _view_band(buffer, (n_blocks, n_block_lags + 1, size, size), stride)
        covariance = np.zeros((size, size))
        for block in reversed(range(n_blocks)):
            gain = gains[block]
            blocks[block, 1] = cross_covariance = gain.dot(covariance)
            covariance = residual_covariances[block] + cross_covariance.dot(gain.T)
            blocks[block, 0] = covariance
        for lag in range(2, n_block_lags + 1):
            np.matmul(gains[:-1], blocks[1:, lag - 1], out=blocks[:-1, lag])
        return _view_band(buffer, (n_periods, n_lags + 1, k, k), stride)

    def _compute_backward_chain(self) -> tuple[Array, Array]:
        """Return each block's regression on the next block, and its residual covariance."""
        size = self._block_periods * self._shape[1]
        packed = self._cholesky.T.reshape(-1, size, len(self._cholesky))
        # Reshaping to rows that are one entry shorter shifts row i right by i, onto the diagonal.
        skewed = np.zeros((len(packed), size, 2 * size + 1))
        skewed[:, :, : packed.shape[2]] = packed
        upper = skewed.reshape(len(packed), -1)[:, :-size].reshape(-1, size, 2 * size)
        inverses = upper[:, :, :size].copy()
        for inverse in inverses:
            lapack.dtrtri(inverse.T, lower=True, overwrite_c=True)
        return -inverses @ upper[:, :, size:], inverses @ inverses.swapaxes(1, 2).copy()


def _view_band(buffer: Array, shape: tuple[int, int, int, int], stride: int) -> Array:
    """Return a band of the matrix whose entry (i, j) is ``buffer[i * stride + j]``."""
    size = shape[-1]
    strides = np.array([size * (stride + 1), size, stride, 1]) * buffer.itemsize
    return np.ndarray(shape, buffer.dtype, buffer, strides=strides)
