"""The distribution of the factors given the parameters, the weights and the whole panel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skhetfa._dynamic_factor.solvers.autoregression import Autoregression
from skhetfa._dynamic_factor.solvers.banded import BandedPrecision
from skhetfa._dynamic_factor.solvers.equations import EquationGroup, Equations
from skhetfa._linalg.arrays import Array


@dataclass(frozen=True)
class Parameters:
    """The parameters of a model of standardized series.

    `variances` and `autocorrelations` are those of the idiosyncratic terms. `degrees_of_freedom`
    is that of the row weights, or None in the Gaussian model.
    """

    loadings: Array
    variances: Array
    autocorrelations: Array
    var: Autoregression
    degrees_of_freedom: float | None


@dataclass(frozen=True)
class PrecisionWeights:
    """The multipliers of the precision of each group's cells (0 if missing) and of each shock."""

    cells: list[Array]
    shocks: Array


@dataclass(frozen=True)
class WhitenedGroup:
    """A group's equations, quasi-differenced and divided by the `innovation_std` of each series.

    `loadings` and `loading_products` have a row for each series, with the coefficients on the
    terms of `Equations.aggregator` and of `Equations.moment_aggregator`.
    """

    innovation_std: Array
    values: Array
    loadings: Array
    loading_products: Array


class Posterior:
    """The Gaussian posterior of the factors in all periods, including the presample.

    `log_likelihood` omits the log-determinant of the weights, which is grouped with their prior.
    """

    def __init__(
        self, equations: Equations, parameters: Parameters, weights: PrecisionWeights
    ) -> None:
        self.equations, self.parameters, self.weights = equations, parameters, weights
        self.whitened = [whiten_group(group, parameters) for group in equations.groups]
        k = parameters.loadings.shape[1]
        deviance = parameters.var.compute_log_determinant(len(weights.shocks))
        row_precisions, row_information = [], []
        for group, whitened, cell_weights in zip(
            equations.groups, self.whitened, weights.cells, strict=True
        ):
            row_precisions.append(cell_weights @ whitened.loading_products)
            weighted_values = cell_weights * whitened.values
            row_information.append(weighted_values @ whitened.loadings)
            deviance += np.vdot(weighted_values, whitened.values)
            deviance += group.counts @ np.log(2 * np.pi * whitened.innovation_std**2)
        information = equations.aggregator.apply_transpose(row_information, k)
        band = equations.moment_aggregator.apply_transpose(row_precisions, k * k)
        band = band.reshape(equations.n_factor_rows, -1, k, k)
        # The band stores a pair of distinct periods once, so each of its two orders counts half.
        band[:, 1:] /= 2
        band[:, : parameters.var.order + 1] += parameters.var.build_precision_band(weights.shocks)
        self.precision = BandedPrecision(band)
        self.mean = self.precision.solve(information)
        deviance += self.precision.log_determinant - np.vdot(information, self.mean)
        self.log_likelihood = -0.5 * float(deviance)

    @cached_property
    def moments(self) -> Array:
        """The band of the factors' second moments."""
        band = self.precision.compute_covariance_band(self.equations.n_lags)
        padded = np.concatenate([self.mean, np.zeros_like(band[0, 1:, 0])])
        later = padded[np.arange(len(band))[:, None] + np.arange(band.shape[1])]
        moments = np.einsum("ti,tlj->tlij", self.mean, later)
        moments += band
        return moments

    @cached_property
    def group_moments(self) -> list[tuple[Array, Array]]:
        """For each group, the aggregated factors' means by side and second moments by power.

        The second moments enter only quadratic forms, so they are not symmetrized.
        """
        means = self.equations.aggregator.apply(self.mean)
        moments = self.moments.reshape(-1, self.mean.shape[1] ** 2)
        return list(zip(means, self.equations.moment_aggregator.apply(moments), strict=True))

    def compute_squared_errors(self) -> list[Array]:
        """Return the expected square of each cell's whitened error, by group."""
        results = []
        for whitened, (means, moments) in zip(self.whitened, self.group_moments, strict=True):
            # x * (x - 2 E[common]) + E[common ** 2], in place because the arrays are large.
            squares = means @ (-2 * whitened.loadings.T)
            squares += whitened.values
            squares *= whitened.values
            squares += moments @ whitened.loading_products.T
            results.append(np.maximum(squares, 0, out=squares))
        return results

    def compute_gradient(self, combination: Array) -> Array:
        """Return the derivative of ``sum(combination * mean)`` in each cell of the panel."""
        directions = self.equations.aggregator.apply(self.precision.solve(combination))
        gradient = np.zeros(self.equations.values.shape)
        for group, whitened, cell_weights, direction in zip(
            self.equations.groups, self.whitened, self.weights.cells, directions, strict=True
        ):
            slopes = cell_weights * (direction @ whitened.loadings.T) / whitened.innovation_std
            correlations = group.compute_correlations(self.parameters.autocorrelations)
            gradient[np.ix_(group.rows, group.columns)] += slopes
            gradient[np.ix_(group.rows - group.distance, group.columns)] -= correlations * slopes
        return gradient


def whiten_group(group: EquationGroup, parameters: Parameters) -> WhitenedGroup:
    """Return a group's equations with errors of unit variance under `parameters`."""
    n_sides, n_series = len(group.values), len(group.columns)
    correlations = group.compute_correlations(parameters.autocorrelations)
    powers = np.vander(-correlations, 2 * n_sides - 1, increasing=True)[:, :, None]
    innovation_std = np.sqrt(parameters.variances[group.columns] * (1 - correlations**2))
    loadings = parameters.loadings[group.columns, None] / innovation_std[:, None, None]
    products = (loadings.mT * loadings).reshape(n_series, 1, -1)
    values = -correlations * group.values[-1]
    values += group.values[0]
    values /= innovation_std
    return WhitenedGroup(
        innovation_std=innovation_std,
        values=values,
        loadings=(powers[:, :n_sides] * loadings).reshape(n_series, -1),
        loading_products=(powers * products).reshape(n_series, -1),
    )
