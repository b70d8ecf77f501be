"""Linear algebra for ``root.T @ root + diag(noise_variance)``, in time linear in its size."""

import numpy as np

from skhetfa._linalg.arrays import Array, invert_or_zero, iter_row_patterns


def solve_low_rank(root: Array, noise_variance: Array, values: Array) -> Array:
    """Return the inverse covariance times the columns of `values`, by the Woodbury identity.

    Series with loadings but no noise are solved for through their Schur complement. Series with
    zero variance get 0, as with the pseudo-inverse.
    """
    if root.shape[1] <= len(root):  # the dense system is the smaller one
        covariance = root.T @ root + np.diag(noise_variance)
        has_variance = covariance.diagonal() > 0
        return np.linalg.solve(covariance + np.diag(~has_variance), values * has_variance[:, None])
    noise_precision = invert_or_zero(noise_variance)
    weighted_root = root * noise_precision
    information = np.eye(len(root)) + weighted_root @ root.T
    factors = np.linalg.solve(information, weighted_root @ values)
    solution = np.zeros(values.shape)
    is_noiseless = (noise_variance == 0) & root.any(axis=0)
    if is_noiseless.any():
        loadings = root[:, is_noiseless]
        gain = np.linalg.solve(information, loadings)
        innovations = values[is_noiseless] - loadings.T @ factors
        solution[is_noiseless] = np.linalg.solve(loadings.T @ gain, innovations)
        factors += gain @ solution[is_noiseless]
    return solution + noise_precision[:, None] * (values - root.T @ factors)


def evaluate_gaussian(root: Array, noise_variance: Array, rows: Array) -> tuple[Array, Array]:
    """Return the squared Mahalanobis distance and the normal log-density of each centered row.

    Missing values are marginalized. `noise_variance` must be positive.
    """
    distances, log_normalizers = np.zeros((2, len(rows)))
    for is_observed, indices in iter_row_patterns(~np.isnan(rows)):
        loadings, noise = root[:, is_observed], noise_variance[is_observed]
        values = rows[np.ix_(indices, is_observed)].T
        distances[indices] = (values * solve_low_rank(loadings, noise, values)).sum(axis=0)
        information = np.eye(len(root)) + loadings / noise @ loadings.T
        log_determinant = np.linalg.slogdet(information)[1] + np.log(noise).sum()
        log_normalizers[indices] = log_determinant + len(noise) * np.log(2 * np.pi)
    return distances, -(distances + log_normalizers) / 2


def evaluate_whitened(roots: Array, rows: Array) -> tuple[Array, Array]:
    """Return ``x' Σ⁻¹ x`` and ``log det Σ`` for each row x, with its own ``Σ = root' root + I``.

    One Cholesky factorization gives both: that of a matrix A bordered by a vector b has
    ``b' A⁻¹ b`` as the sum of squares of its last row, without the diagonal element.
    """
    _, n_factors, n_series = roots.shape
    is_dense, size = n_series <= n_factors, min(n_series, n_factors)
    vectors, squares = roots.mT if is_dense else roots, np.vecdot(rows, rows)
    bordered = np.zeros((len(rows), size + 1, size + 1))  # only the lower triangle is read
    np.matmul(vectors, vectors.mT, out=bordered[:, :-1, :-1])
    bordered[:, -1, :-1] = rows if is_dense else np.vecdot(roots, rows[:, None])
    bordered[:, -1, -1] = 2 * squares  # exceeds b' A⁻¹ b
    np.einsum("tii->ti", bordered)[:] += 1
    cholesky = np.linalg.cholesky(bordered)
    forms = np.vecdot(cholesky[:, -1, :-1], cholesky[:, -1, :-1])
    log_determinants = 2 * np.log(np.einsum("tii->ti", cholesky)[:, :-1]).sum(axis=1)
    return forms if is_dense else squares - forms, log_determinants


def draw_gaussian(
    root: Array, noise_variance: Array, n_draws: int, rng: np.random.Generator
) -> Array:
    """Return `n_draws` centered normal rows. The covariance may be singular."""
    draws = rng.standard_normal((n_draws, root.shape[1]))
    if root.shape[1] <= len(root):  # a square root needs no further draws
        return draws @ np.linalg.qr(np.vstack([root, np.diag(np.sqrt(noise_variance))]), mode="r")
    draws *= np.sqrt(noise_variance)
    draws += rng.standard_normal((n_draws, len(root))) @ root
    return draws


def regress_on_series(
    root: Array, noise_variance: Array, indices: Array
) -> tuple[Array, Array, Array]:
    """Regress every series on those at `indices`.

    Return the coefficients, the covariance of the regressors and the root of the low-rank part of
    the residual covariance. Its diagonal part is `noise_variance`, with 0 at `indices`.
    """
    loadings, noise = root[:, indices], noise_variance[indices]
    cross_covariance = loadings.T @ root
    cross_covariance[np.arange(len(indices)), indices] += noise
    covariance = cross_covariance[:, indices]
    coefficients = np.linalg.solve(covariance, cross_covariance)
    coefficients[:, indices] = np.eye(len(indices))
    information = np.eye(len(root)) + loadings / noise @ loadings.T
    residual_root = np.linalg.solve(np.linalg.cholesky(information), root)
    residual_root[:, indices] = 0.0
    return coefficients, covariance, residual_root
