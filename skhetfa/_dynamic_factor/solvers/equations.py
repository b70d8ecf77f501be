"""The observed cells of a panel, as measurement equations with independent errors.

With AR(1) idiosyncratic terms, each cell is quasi-differenced against the previous observation of
its series. Cells with the same frequency and the same distance to that observation form a group,
whose equations are evaluated together.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skhetfa._dynamic_factor.solvers.redundancy import Redundancy
from skhetfa._dynamic_factor.solvers.stencils import Stencil, StencilMap
from skhetfa._linalg.arrays import Array

MONTHLY_WEIGHTS = np.ones(1)
# A quarterly growth rate's weights on lags 0 to 4 of the factors (Mariano and Murasawa, 2003).
QUARTERLY_WEIGHTS = np.array([1, 2, 3, 2, 1]) / 3
# In rows. After a longer run of missing values the AR(1) term restarts from its stationary
# distribution, because the cost is quadratic in this distance.
MAX_DIFFERENCING_DISTANCE = 24


@dataclass(frozen=True)
class EquationGroup:
    """The cells of one frequency that lie `distance` rows after their previous observation.

    Attributes
    ----------
    rows, columns : ndarray
        The panel's rows and columns that contain a cell of the group.
    distance, n_periods : int
        The distance to the previous observation, in rows and in periods of the series. Both are 0
        if the cells are not quasi-differenced.
    observed : ndarray of shape (n_rows, n_columns)
        1 for the cells of the group, and 0 elsewhere.
    series_weights, counts : ndarray of shape (n_columns,)
        Each series' weight in the log-likelihood, and that weight times its number of cells.
    values : ndarray of shape (n_sides, n_rows, n_columns)
        The sides of the quasi-difference: the cell and, if there is one, its previous observation.
    lag_weights : ndarray of shape (n_sides, distance + n_aggregation_lags)
        The weight of each lag of the factors, from 0, in the aggregate on which each side loads.
    """

    rows: Array
    columns: Array
    distance: int
    n_periods: int
    observed: Array
    series_weights: Array
    counts: Array
    values: Array
    lag_weights: Array

    def compute_correlations(self, autocorrelations: Array) -> Array:
        """Return the correlation of each series' idiosyncratic term with the previous one."""
        return bool(self.n_periods) * autocorrelations[self.columns] ** self.n_periods


@dataclass(frozen=True)
class Equations:
    """The equation groups of a standardized panel.

    The factors start `presample` rows before the panel, and their precision has `n_lags`
    off-diagonal blocks. `row_counts` is the sum of the series weights of each row's observed cells.
    """

    values: Array
    quarterly: Array
    redundancy: Redundancy
    groups: list[EquationGroup]
    row_counts: Array
    presample: int
    n_lags: int

    @property
    def n_factor_rows(self) -> int:
        """The number of periods of factors, including the presample."""
        return len(self.values) + self.presample

    @property
    def n_observations(self) -> float:
        """The weighted number of observed cells."""
        return float(self.row_counts.sum())

    @cached_property
    def aggregator(self) -> StencilMap:
        """The map from the factors to the aggregate on which each side of each row loads."""
        stencils = []
        for group in self.groups:
            sides, lags = np.nonzero(group.lag_weights)
            weights = group.lag_weights[sides, lags]
            stencils.append(Stencil(group.rows + self.presample, sides, -lags, weights))
        return StencilMap(stencils, self.n_factor_rows)

    @cached_property
    def moment_aggregator(self) -> StencilMap:
        """The map from a band of second moments to each row's term in each power of correlation."""
        stencils, width = [], self.n_lags + 1
        for group in self.groups:
            sides, lags = np.nonzero(group.lag_weights)
            weights = group.lag_weights[sides, lags]
            powers, products = np.add.outer(sides, sides), np.outer(weights, weights)
            offsets = np.abs(np.subtract.outer(lags, lags)) - np.maximum.outer(lags, lags) * width
            origins = (group.rows + self.presample) * width
            stencils.append(Stencil(origins, powers.ravel(), offsets.ravel(), products.ravel()))
        return StencilMap(stencils, self.n_factor_rows * width)

    def merge_groups(self, group_arrays: list[Array]) -> Array:
        """Return an array of the panel's shape from one for each group, with 0 in missing cells."""
        merged = np.zeros(self.values.shape)
        for group, array in zip(self.groups, group_arrays, strict=True):
            merged[np.ix_(group.rows, group.columns)] += array * group.observed
        return merged

    def split_groups(self, array: Array) -> list[Array]:
        """Invert `merge_groups`."""
        return [array[np.ix_(group.rows, group.columns)] * group.observed for group in self.groups]


def get_aggregation(quarterly: bool) -> tuple[Array, int]:
    """Return a series' weights on the lags of the factors, and the rows in one of its periods."""
    return (QUARTERLY_WEIGHTS, 3) if quarterly else (MONTHLY_WEIGHTS, 1)


def build_equations(
    values: Array, quarterly: Array, redundancy: Redundancy, *, order: int, noise_ar: bool
) -> Equations:
    """Group the observed cells of a standardized panel."""
    observed, series_weights = ~np.isnan(values), redundancy.weights
    distances = _compute_distances(observed) if noise_ar else np.zeros(values.shape, np.int32)
    aggregation_lags = np.where(quarterly, len(QUARTERLY_WEIGHTS) - 1, 0)
    presample = max(order + 1, int(aggregation_lags.max()))
    n_lags = max(order, int((distances.max(axis=0) + aggregation_lags).max()))
    groups = []
    for is_quarterly in (False, True):
        frequency_mask = observed & (quarterly == is_quarterly)
        for distance in np.flatnonzero(np.bincount(distances[frequency_mask])).tolist():
            mask = frequency_mask & (distances == distance)
            groups.append(_build_group(values, mask, series_weights, is_quarterly, distance))
    return Equations(
        values, quarterly, redundancy, groups, observed @ series_weights, presample, n_lags
    )


def _compute_distances(observed: Array) -> Array:
    """Return the rows from each cell to its previous observation, or 0 if none is in range."""
    rows = np.arange(len(observed), dtype=np.int32)[:, None]
    last_observed = np.maximum.accumulate(np.where(observed, rows, -MAX_DIFFERENCING_DISTANCE - 1))
    distances = np.zeros(observed.shape, dtype=np.int32)
    distances[1:] = rows[1:] - last_observed[:-1]
    return distances * (observed & (distances <= MAX_DIFFERENCING_DISTANCE))


def _build_group(
    values: Array, mask: Array, series_weights: Array, quarterly: bool, distance: int
) -> EquationGroup:
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    aggregation_weights, rows_per_period = get_aggregation(quarterly)
    shifts = [0, distance] if distance else [0]
    observed = mask[rows][:, columns]
    sides = np.zeros((len(shifts), *observed.shape))
    lag_weights = np.zeros((len(shifts), distance + len(aggregation_weights)))
    for side, shift in enumerate(shifts):
        np.copyto(sides[side], values[rows - shift][:, columns], where=observed)
        lag_weights[side, shift : shift + len(aggregation_weights)] = aggregation_weights
    return EquationGroup(
        rows=rows,
        columns=columns,
        distance=distance,
        n_periods=distance // rows_per_period,
        observed=np.ascontiguousarray(observed, dtype=float),
        series_weights=series_weights[columns],
        counts=observed.sum(axis=0) * series_weights[columns],
        values=sides,
        lag_weights=lag_weights,
    )
