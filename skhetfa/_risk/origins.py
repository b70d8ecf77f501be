"""Fit a covariance estimator at each origin, and evaluate its portfolios until the next."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.linalg.blas import dtrsv
from scipy.special import ndtri
from sklearn.base import clone
from sklearn.utils import get_tags

from skhetfa._linalg.arrays import Array
from skhetfa._risk.model import FactorRiskModel
from skhetfa._risk.universe import CASH, INCLUDED, UniverseSelector
from skhetfa._stats.moments import is_varying
from skhetfa._utils.panel import describe_names, describe_row
from skhetfa._utils.typing import Estimator
from skhetfa._utils.warn import capture_warnings
from skhetfa.exceptions import BacktestError

_N_RANDOM_PORTFOLIOS = 10
STANDARD_PORTFOLIOS = ["equal", "optimised", *["random"] * _N_RANDOM_PORTFOLIOS]


@dataclass(frozen=True)
class Origin:
    """What all models share at one origin."""

    training_rows: slice
    test_rows: slice  # until the next origin
    period_starts: Array  # the first row of each holding period that is scored
    status: Array  # of each series; see `universe.STATUSES`
    user_weights: Array  # series x portfolios

    @cached_property
    def universe(self) -> Array:
        """The indices of the series in the standard portfolios."""
        return np.flatnonzero(self.status == INCLUDED)

    @cached_property
    def held_series(self) -> Array:
        """The indices of the risky series in any portfolio."""
        is_held = self.user_weights.any(axis=1) & (self.status != CASH)
        return np.flatnonzero(is_held | (self.status == INCLUDED))


@dataclass(frozen=True)
class OriginResult:
    """One model's forecasts at one origin, and the outcomes."""

    minimum_variance_weights: Array  # over all the series
    returns: Array  # holding periods x portfolios
    volatilities: Array
    value_at_risk: Array
    log_likelihood: Array  # of each test row
    warnings: list[Warning]


@dataclass(frozen=True)
class RiskBacktestConfig:
    """The inputs that every task of a risk backtest shares."""

    models: dict[Hashable, Estimator]
    declared_series: dict[Hashable, Array]  # indices of each model's cash and observed factors
    returns: pd.DataFrame
    realised: Array
    selector: UniverseSelector
    is_expanding: bool
    horizon: int
    level: float
    seed: int

    def is_online(self, name: Hashable) -> bool:
        """Return whether a model is updated with `partial_fit` instead of being refitted."""
        model = self.models[name]
        return self.is_expanding and hasattr(model, "partial_fit") and _is_nan_allowed(model)

    def run_task(self, task: tuple[Hashable, Sequence[Origin]]) -> list[OriginResult]:
        """Return one model's results at consecutive origins."""
        name, origins = task
        model, is_online = clone(self.models[name]), self.is_online(name)
        results, columns, n_processed_rows = [], self.declared_series[name], 0
        for origin in origins:
            try:
                with capture_warnings() as captured_warnings:
                    if is_online:
                        new_rows = slice(n_processed_rows, origin.training_rows.stop)
                        columns = self._update(model, columns, new_rows, origins[-1])
                    else:
                        columns = np.union1d(origin.held_series, self.declared_series[name])
                        self._refit(model, columns, origin.training_rows)
                    results.append(self._evaluate(model, columns, origin, captured_warnings))
            except Exception as error:
                date = self.describe_origin(origin)
                raise BacktestError(f"{name!r} failed at {date}: {error}") from error
            n_processed_rows = origin.training_rows.stop
        return results

    def describe_origin(self, origin: Origin) -> str:
        """Format the label of the last row that is known at `origin`."""
        return describe_row(self.returns.index[origin.training_rows.stop - 1])

    def check_origin(self, origin: Origin) -> None:
        """Raise if the universe is empty, or if a user's portfolio holds a series without data."""
        if not len(origin.universe):
            raise BacktestError(
                f"At {self.describe_origin(origin)} no series that varies has values in "
                f"{self.selector.min_coverage:.0%} of the latest rows. Use a later start, a "
                "shorter window or a lower min_coverage."
            )
        outside = origin.held_series[origin.status[origin.held_series] != INCLUDED]
        if not len(outside):
            return
        has_data = is_varying(self.selector.returns[origin.training_rows, outside])
        if not has_data.all():
            raise BacktestError(
                f"At {self.describe_origin(origin)} weights holds "
                f"{describe_names(self.returns.columns[outside[~has_data]])}, with no returns that "
                "vary in the window. Use a later start, dated weights, or FactorRiskModel's cash."
            )

    def _refit(self, model: Estimator, columns: Array, rows: slice) -> None:
        if _is_nan_allowed(model):
            values = self.selector.returns[rows, columns]
        else:
            values = self.selector.impute(rows, columns)
        model.fit(self._build_frame(values, rows, columns))

    def _update(self, model: Estimator, columns: Array, rows: slice, last_origin: Origin) -> Array:
        """Pass `rows` to `partial_fit`, and return the indices of the model's columns.

        A model with `reindex` receives a series only once it has an observation, so that later
        listings cannot affect it. Any other needs all its columns from the first call.
        """
        is_first_call, previous_count = rows.start == 0, len(columns)
        if hasattr(model, "reindex"):
            columns = np.union1d(columns, self._find_observed_series(rows))
            if not is_first_call and len(columns) > previous_count:
                model.reindex(self._series_names[columns])
        elif is_first_call:
            columns = np.union1d(columns, self._find_observed_series(last_origin.training_rows))
        model.partial_fit(self._build_frame(self.selector.returns[rows, columns], rows, columns))
        return columns

    @cached_property
    def _series_names(self) -> pd.Index:
        """The columns, with strings as objects. scikit-learn would convert them in each fit."""
        names = self.returns.columns
        return names.astype(object) if names.inferred_type == "string" else names

    def _build_frame(self, values: Array, rows: slice, columns: Array) -> pd.DataFrame:
        names = self._series_names[columns]
        return pd.DataFrame(values, self.returns.index[rows], names, copy=False)

    def _find_observed_series(self, rows: slice) -> Array:
        return np.flatnonzero(~np.isnan(self.selector.returns[rows]).all(axis=0))

    def _evaluate(
        self, model: Estimator, columns: Array, origin: Origin, captured_warnings: list[Warning]
    ) -> OriginResult:
        """Build and score the portfolios. `columns` are the indices of the model's series."""
        covariance, location = _get_moments(model)
        universe, held_series = origin.universe, origin.held_series
        indices = np.searchsorted(columns, universe)
        centered = self.realised[origin.test_rows, universe] - location[indices]
        minimum_variance, log_likelihood = _solve_and_score(
            _select_submatrix(covariance, indices), centered
        )
        weights = self._build_weights(origin, minimum_variance)

        indices = np.searchsorted(columns, held_series)
        held_weights = weights[held_series]
        variances = (held_weights * (_select_submatrix(covariance, indices) @ held_weights)).sum(0)
        volatilities = np.sqrt(variances * self.horizon)
        if self.horizon > 1 and isinstance(model, FactorRiskModel):
            measures = model.compute_risk_measures(
                weights[columns], self.level, horizon=self.horizon
            )
            volatilities, value_at_risk, _ = measures.to_numpy().T
        elif hasattr(model, "value_at_risk"):
            value_at_risk = model.value_at_risk(weights[columns], self.level) * self.horizon**0.5
        else:
            value_at_risk = volatilities * ndtri(self.level)
        return OriginResult(
            weights[:, STANDARD_PORTFOLIOS.index("optimised")].copy(),
            self._compute_period_returns(origin, weights),
            volatilities,
            value_at_risk,
            log_likelihood,
            captured_warnings,
        )

    def _build_weights(self, origin: Origin, minimum_variance: Array) -> Array:
        """Return the standard portfolios followed by the user's, over all the series."""
        universe = origin.universe
        rng = np.random.default_rng([self.seed, origin.training_rows.stop])
        random_weights = rng.standard_normal((len(universe), _N_RANDOM_PORTFOLIOS))
        standard_weights = np.zeros((len(origin.status), len(STANDARD_PORTFOLIOS)))
        standard_weights[universe] = np.column_stack(
            [
                np.full(len(universe), 1 / len(universe)),
                minimum_variance,
                random_weights / np.abs(random_weights).sum(axis=0),
            ]
        )
        return np.hstack([standard_weights, origin.user_weights])

    def _compute_period_returns(self, origin: Origin, weights: Array) -> Array:
        """Sum each portfolio's returns over each holding period; NaN if none is observed."""
        returns = self.realised[origin.period_starts[:, None] + np.arange(self.horizon)]
        is_observed = ~np.isnan(returns)
        observed_exposure = is_observed.any(axis=1) @ np.abs(weights)
        totals = np.where(is_observed, returns, 0.0).sum(axis=1)
        return np.where(observed_exposure > 0, totals @ weights, np.nan)


def _is_nan_allowed(model: Estimator) -> bool:
    return get_tags(model).input_tags.allow_nan


def _get_moments(model: Estimator) -> tuple[Array, Array]:
    """Return the covariance and the means of a fitted covariance estimator or factor model."""
    covariance = getattr(model, "covariance_", None)
    if covariance is None:
        if not hasattr(model, "get_covariance"):
            raise TypeError("it has neither covariance_ nor get_covariance() after fit.")
        covariance = model.get_covariance()
    location = getattr(model, "location_", getattr(model, "mean_", np.zeros(len(covariance))))
    return np.asarray(covariance, float), np.asarray(location, float)


def _select_submatrix(covariance: Array, indices: Array) -> Array:
    """Return the rows and columns at the sorted `indices`, without a copy if they are all."""
    return covariance if len(indices) == len(covariance) else covariance[np.ix_(indices, indices)]


def _solve_and_score(covariance: Array, rows: Array) -> tuple[Array, Array]:
    """Return the minimum-variance weights, and the normal log-density of each centered row.

    Missing values are marginalized, and an empty row has NaN. Each vector is solved separately:
    scipy's solvers for matrices would make its BLAS threads compete with numpy's.
    """
    try:
        cholesky = np.linalg.cholesky(np.asarray_chkfinite(covariance))
    except ValueError as error:  # includes LinAlgError
        raise ValueError("its covariance is not finite and positive definite.") from error
    is_missing = np.isnan(rows)
    vectors = (np.ones(len(covariance)), *np.where(is_missing, 0.0, rows))
    whitened = np.array([dtrsv(cholesky.T, vector, trans=True) for vector in vectors])
    weights, whitened = dtrsv(cholesky.T, whitened[0]), whitened[1:]

    deviance = np.vecdot(whitened, whitened) + 2 * np.log(cholesky.diagonal()).sum()
    deviance += (~is_missing).sum(axis=1) * np.log(2 * np.pi)
    if is_missing.any():
        is_incomplete = is_missing.any(axis=0)
        unit_vectors = np.arange(len(covariance))[:, None] == np.flatnonzero(is_incomplete)
        directions = np.linalg.solve(cholesky, unit_vectors.astype(float))
        precision, gradients = directions.T @ directions, whitened @ directions
        for row in np.flatnonzero(is_missing.any(axis=1)):
            missing = is_missing[row, is_incomplete]
            block, gradient = precision[np.ix_(missing, missing)], gradients[row, missing]
            deviance[row] += np.linalg.slogdet(block)[1]
            deviance[row] -= gradient @ np.linalg.solve(block, gradient)
    return weights / weights.sum(), np.where(is_missing.all(axis=1), np.nan, -deviance / 2)
