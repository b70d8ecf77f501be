"""Any scikit-learn regressor or classifier, pipeline or search, through its public methods."""

import math
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier

from skhetfa._backtest.forecasters.base import (
    SPECIFICATION_COLUMNS,
    FittedForecaster,
    Forecast,
    get_backtest_input,
)
from skhetfa._backtest.information_set import InformationSet
from skhetfa._decomposition.base import FactorTransformer
from skhetfa._diffusion_index.features import DiffusionIndexFeatures
from skhetfa._diffusion_index.regressor import DiffusionIndexRegressor
from skhetfa._forecast_data.layout import check_column_names_preserved
from skhetfa._linalg.arrays import Array
from skhetfa._utils.pipelines import (
    get_final_step,
    iter_fitted_estimators,
    iter_wrapped_estimators,
    list_nested_estimators,
    list_preceding_steps,
    requires_target,
    transform_to_final_step,
)
from skhetfa._utils.typing import Estimator
from skhetfa._utils.warn import capture_warnings, warn
from skhetfa.exceptions import MissingValueWarning

_N_CALIBRATION_FOLDS = 3  # refits over the later half of the labeled rows
_FACTOR_ESTIMATORS = FactorTransformer, DiffusionIndexFeatures, DiffusionIndexRegressor


@dataclass(frozen=True, eq=False)
class SupervisedForecaster:
    """Fits a clone of `template` on copies of X and y."""

    template: Estimator
    warm_start = False

    def fit(
        self, information: InformationSet, previous: FittedForecaster | None
    ) -> FittedForecaster:
        """Fit on the labeled rows, and on the unlabeled ones if every step accepts them."""
        model = clone(self.template)
        if self._has_factor_estimator:
            _set_missing_horizons(model, information.spec.effective_horizon)
        X, y = information.training_frames
        in_sample = np.full(len(y), True) if self._accepts_unlabeled_rows else y.notna()
        model.fit(X[in_sample].copy(), y[in_sample].copy())
        if self._has_factor_estimator:
            _check_names_reached_factors(model, y)
        if isinstance(model, BaseEstimator) and is_classifier(model):
            return _FittedClassifier(model)
        return _FittedRegressor(model, information)

    @cached_property
    def _has_factor_estimator(self) -> bool:
        nested = list_nested_estimators(self.template)
        return any(isinstance(estimator, _FACTOR_ESTIMATORS) for estimator in nested)

    @cached_property
    def _accepts_unlabeled_rows(self) -> bool:
        if get_backtest_input(get_final_step(self.template)) != "unlabelled":
            return False
        return not any(map(requires_target, list_preceding_steps(self.template)))


@dataclass(frozen=True, eq=False)
class _FittedClassifier:
    model: Estimator

    def forecast(self, information: InformationSet, levels: Sequence[float]) -> Forecast:
        """Return the expected label, which for the classes 0 and 1 is the probability of 1."""
        if not hasattr(self.model, "predict_proba"):
            raise TypeError(
                f"The classifier {type(self.model).__name__} has no predict_proba, so it gives no "
                "probability. Wrap it in CalibratedClassifierCV."
            )
        probabilities = self.model.predict_proba(information.origin_row.copy())[0]
        return Forecast(float(probabilities @ self.model.classes_))


@dataclass(frozen=True, eq=False)
class _FittedRegressor:
    model: Estimator
    training_information: InformationSet

    def forecast(self, information: InformationSet, levels: Sequence[float]) -> Forecast:
        row, regressor = information.origin_row, get_final_step(self.model)
        point = np.asarray(self.model.predict(row.copy()), np.float64).item()
        if levels and self._has_valid_intervals(regressor, row):
            bounds = [self._predict_interval(regressor, row, level) for level in levels]
        else:
            half_widths = map(self._compute_conformal_quantile, levels)
            bounds = [np.array([point - width, point + width]) for width in half_widths]
        specification = {
            name: getattr(regressor, f"{name}_")
            for name in SPECIFICATION_COLUMNS
            if hasattr(regressor, f"{name}_")
        }
        return Forecast(point, bounds, specification)

    def _has_valid_intervals(self, regressor: Estimator, row: pd.DataFrame) -> bool:
        """Return whether `predict_interval` exists, and is centered on this model's `predict`."""
        base, actual = DiffusionIndexRegressor, type(regressor)
        inherits_intervals = (
            issubclass(actual, base) and actual.predict_interval is base.predict_interval
        )
        if not inherits_intervals or actual.predict is base.predict:
            return hasattr(regressor, "predict_interval")
        with capture_warnings():  # the forecast has issued them already
            X = transform_to_final_step(self.model, row.copy())
            return np.array_equal(base.predict(regressor, deepcopy(X)), regressor.predict(X))

    def _predict_interval(self, regressor: Estimator, row: pd.DataFrame, level: float) -> Array:
        """Return the innermost regressor's interval, in the outcome's units."""
        X = transform_to_final_step(self.model, row.copy())
        bounds = np.asarray(regressor.predict_interval(X, level=level))
        for wrapper in reversed(list(iter_wrapped_estimators(self.model))):
            if hasattr(wrapper, "regressor_"):  # a TransformedTargetRegressor
                bounds = np.asarray(wrapper.transformer_.inverse_transform(bounds.reshape(-1, 1)))
        return np.sort(bounds.ravel())

    def _compute_conformal_quantile(self, level: float) -> float:
        """Return the half-width of a split-conformal interval, or NaN if the errors are too few."""
        errors = self._sorted_absolute_errors
        rank = math.ceil((len(errors) + 1) * level)
        if rank <= len(errors):
            return float(errors[rank - 1])
        warn(
            f"{type(self.model).__name__} has only {len(errors)} past errors, too few for bounds "
            f"at level {level}, which are NaN. Start later, or lower the level.",
            MissingValueWarning,
        )
        return np.nan

    @cached_property
    def _sorted_absolute_errors(self) -> Array:
        """Out-of-sample errors on the later half of the labeled rows, refitted fold by fold."""
        X, y = self.training_information.training_frames
        horizon = self.training_information.spec.effective_horizon
        labeled = np.flatnonzero(y.notna())
        errors = [np.empty(0)]
        for test in filter(len, np.array_split(labeled[len(labeled) // 2 :], _N_CALIBRATION_FOLDS)):
            train = labeled[labeled <= test[0] - horizon]
            # A fold with too few training rows loses its errors, and does not fail the forecast.
            with capture_warnings(), suppress(ValueError):
                model = clone(self.model).fit(X.iloc[train], y.iloc[train])
                errors.append(y.to_numpy()[test] - np.ravel(model.predict(X.iloc[test])))
        return np.sort(np.abs(np.concatenate(errors)))


def _set_missing_horizons(model: Estimator, horizon: int) -> None:
    """Set the parameter of nested regressors, since a wrapper may strip the names of X and y."""
    for estimator in list_nested_estimators(model):
        is_unset = isinstance(estimator, DiffusionIndexRegressor) and estimator.horizon is None
        if is_unset and not hasattr(estimator, "horizon_"):  # a frozen one is fitted already
            estimator.set_params(horizon=horizon)


def _check_names_reached_factors(model: Estimator, y: pd.Series) -> None:
    """Raise if a wrapper passed arrays for both X and y, so that lags were treated as series."""
    for estimator in iter_fitted_estimators(model):
        if not isinstance(estimator, _FACTOR_ESTIMATORS) or hasattr(estimator, "feature_names_in_"):
            continue
        if not (isinstance(estimator, DiffusionIndexRegressor) and _uses_every_column(estimator)):
            check_column_names_preserved(None, y, estimator.n_features_in_, estimator)


def _uses_every_column(regressor: DiffusionIndexRegressor) -> bool:
    return regressor.factors_ == "passthrough" and bool(regressor.candidates_["n_factors"].any())
