"""The vector autoregression (VAR) of the factors, started from its stationary distribution."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skhetfa._linalg.arrays import Array

_MAX_SPECTRAL_RADIUS = 0.9999  # closer to 1, the stationary covariance is ill-conditioned
_MAX_DOUBLINGS = 64  # at the largest spectral radius, about 18 reach machine precision
_MAX_STEP_HALVINGS = 12
_YULE_WALKER_RIDGE = 1e-3  # keeps the estimate valid for collinear or deterministic factors


@dataclass(frozen=True)
class Autoregression:
    """``f[t] = coefficients @ (f[t-p], ..., f[t-1]) + shock``, where `covariance` is the shock's.

    The state is p consecutive periods of factors, oldest first.
    """

    coefficients: Array
    covariance: Array

    @property
    def order(self) -> int:
        """The number of lags, p."""
        return self.coefficients.shape[1] // len(self.covariance)

    @cached_property
    def companion(self) -> Array:
        """The transition matrix of the state."""
        n_factors, state_size = self.coefficients.shape
        shift = np.eye(state_size - n_factors, state_size, n_factors)
        return np.vstack([shift, self.coefficients])

    @cached_property
    def spectral_radius(self) -> float:
        """The largest modulus of the companion matrix's eigenvalues."""
        return float(np.abs(np.linalg.eigvals(self.companion)).max())

    @cached_property
    def is_valid(self) -> bool:
        """Whether the VAR is stationary and `covariance` is positive definite."""
        is_stationary = self.spectral_radius < _MAX_SPECTRAL_RADIUS
        return is_stationary and np.linalg.eigvalsh(self.covariance)[0] > 0

    @cached_property
    def stationary_covariance(self) -> Array:
        """The unconditional covariance of the state."""
        n_factors = len(self.covariance)
        state_shock_covariance = np.zeros_like(self.companion)
        state_shock_covariance[-n_factors:, -n_factors:] = self.covariance
        return _solve_lyapunov(self.companion, state_shock_covariance)

    @cached_property
    def stationary_precision(self) -> Array:
        """The inverse of `stationary_covariance`."""
        return np.linalg.inv(self.stationary_covariance)

    @property
    def factor_covariance(self) -> Array:
        """The unconditional covariance of one period's factors."""
        n_factors = len(self.covariance)
        return self.stationary_covariance[:n_factors, :n_factors]

    @cached_property
    def shock_form(self) -> Array:
        """The quadratic form in p + 1 periods that is the last shock's Mahalanobis distance."""
        shock_map = np.hstack([-self.coefficients, np.eye(len(self.covariance))])
        return shock_map.T @ np.linalg.solve(self.covariance, shock_map)

    @cached_property
    def _log_determinants(self) -> tuple[float, float]:
        matrices = self.stationary_covariance, self.covariance
        initial_term, shock_term = (float(np.linalg.slogdet(matrix)[1]) for matrix in matrices)
        return initial_term, shock_term

    def compute_log_determinant(self, n_shocks: int) -> float:
        """Return the log-determinant of the covariance of p + `n_shocks` consecutive periods."""
        initial_term, shock_term = self._log_determinants
        return initial_term + n_shocks * shock_term

    def build_precision_band(self, shock_weights: Array) -> Array:
        """Return the band of the factors' prior precision, each shock's scaled by its weight.

        The initial state shares the weight of the first shock.
        """
        k, order = len(self.covariance), self.order
        shock_band = _convert_to_band(self.shock_form, k).reshape(order + 1, -1)
        band = (_build_window_matrix(shock_weights, order) @ shock_band).reshape(
            -1, order + 1, k, k
        )
        band[:order, :order] += shock_weights[0] * _convert_to_band(self.stationary_precision, k)
        return band

    def compute_squared_shocks(self, moments: Array) -> Array:
        """Return each shock's expected Mahalanobis distance, from the band of second moments.

        The first includes that of the initial state.
        """
        k, order = len(self.covariance), self.order
        shock_band, moments = _convert_to_band(self.shock_form, k), moments[:, : order + 1]
        shock_band[:, 1:] *= 2  # the band stores each off-diagonal block once
        terms = shock_band.reshape(order + 1, -1) @ moments.reshape(len(moments), -1).T
        n_shocks = len(moments) - order
        squares = np.sum([terms[row, row : row + n_shocks] for row in range(order + 1)], axis=0)
        squares[0] += np.vdot(self.stationary_precision, _convert_to_dense(moments[:order]))
        return squares

    def transform_factors(self, matrix: Array) -> "Autoregression":
        """Return the VAR of ``matrix @ f``."""
        state_inverse = np.kron(np.eye(self.order), np.linalg.inv(matrix))
        coefficients = matrix @ self.coefficients @ state_inverse
        return Autoregression(coefficients, matrix @ self.covariance @ matrix.T)


def update_autoregression(
    var: Autoregression, moments: Array, shock_weights: Array
) -> Autoregression:
    """Return a stationary VAR whose expected log-likelihood is no lower than that of `var`.

    The update is weighted least squares, corrected by the gradient of the initial state's density
    so that its fixed point is the exact maximum. A step that raises the loss is halved.
    `moments` is the band of the factors' second moments.
    """
    k, n_shocks = len(var.covariance), len(shock_weights)
    initial_moments = shock_weights[0] * _convert_to_dense(moments[: var.order])
    window_matrix = _build_window_matrix(shock_weights, var.order)
    moment_sum = _convert_to_dense(np.tensordot(window_matrix.T, moments[:, : var.order + 1], 1))

    def compute_loss(candidate: Autoregression) -> float:
        initial_term = np.vdot(candidate.stationary_precision, initial_moments)
        shock_term = np.vdot(candidate.shock_form, moment_sum)
        return candidate.compute_log_determinant(n_shocks) + initial_term + shock_term

    precision = var.stationary_precision
    adjoint = _solve_lyapunov(var.companion.T, precision @ initial_moments @ precision - precision)
    gradient = var.covariance @ adjoint[-k:] @ var.companion @ var.stationary_covariance
    coefficients = np.linalg.solve(moment_sum[:-k, :-k], moment_sum[:-k, -k:] + gradient.T).T

    shock_map = np.hstack([-coefficients, np.eye(k)])
    scatter = shock_map @ moment_sum @ shock_map.T
    scatter += var.covariance @ adjoint[-k:, -k:] @ var.covariance
    covariance = (scatter + scatter.T) / (2 * n_shocks)

    current_loss = compute_loss(var)
    for _ in range(_MAX_STEP_HALVINGS):
        candidate = Autoregression(coefficients, covariance)
        if candidate.is_valid and compute_loss(candidate) <= current_loss:
            return candidate
        coefficients = (coefficients + var.coefficients) / 2
        covariance = (covariance + var.covariance) / 2
    return var


def estimate_yule_walker(factors: Array, order: int) -> Autoregression:
    """Return the Yule-Walker estimate, which is stationary for any `factors`."""
    n_periods, k = factors.shape
    lagged = np.zeros((n_periods + order, order + 1, k))
    for row in range(order + 1):
        lagged[order - row : order - row + n_periods, row] = factors
    lagged = lagged.reshape(n_periods + order, -1)
    moments = lagged.T @ lagged / n_periods + _YULE_WALKER_RIDGE * np.eye(lagged.shape[1])
    coefficients = np.linalg.solve(moments[:-k, :-k], moments[:-k, -k:]).T
    return Autoregression(coefficients, moments[-k:, -k:] - coefficients @ moments[:-k, -k:])


def _build_window_matrix(shock_weights: Array, order: int) -> Array:
    """Return at [t, j] the weight of the shock in whose window of p + 1 periods t is the jth."""
    matrix = np.zeros((len(shock_weights) + order, order + 1))
    for column in range(order + 1):
        matrix[column : column + len(shock_weights), column] = shock_weights
    return matrix


def _convert_to_band(matrix: Array, k: int) -> Array:
    """Return the band of a symmetric matrix of k x k blocks."""
    n_periods = len(matrix) // k
    blocks = matrix.reshape(n_periods, k, n_periods, k).swapaxes(1, 2)
    band = np.zeros((n_periods, n_periods, k, k))
    for row in range(n_periods):
        band[row, : n_periods - row] = blocks[row, row:]
    return band


def _convert_to_dense(band: Array) -> Array:
    """Invert `_convert_to_band`, ignoring the blocks after the band's last period."""
    n_periods, k = len(band), band.shape[-1]
    matrix = np.empty((n_periods, k, n_periods, k))
    for row in range(n_periods):
        blocks = band[row, : n_periods - row]
        matrix[row, :, row:] = blocks.swapaxes(0, 1)
        matrix[row:, :, row] = blocks.swapaxes(1, 2)
    return matrix.reshape(n_periods * k, -1)


def _solve_lyapunov(transition: Array, constant: Array) -> Array:
    """Return the symmetric solution of ``X = transition @ X @ transition.T + constant``.

    The solution is a series in the powers of `transition`, and each step doubles the number of
    its terms. At this size, that is several times faster than scipy's Schur decomposition.
    """
    solution, power = constant, transition
    for _ in range(_MAX_DOUBLINGS):
        solution = solution + power.dot(solution).dot(power.T)
        power = power.dot(power)
        if np.vdot(power, power) < np.finfo(float).eps:
            break
    return (solution + solution.T) / 2
