"""Fit the `factors` of a diffusion-index model, and compute the factors at each lag."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, clone

from skhetfa._decomposition.base import FactorTransformer
from skhetfa._decomposition.outliers import OutlierMasker
from skhetfa._decomposition.pca.model import PCAFactorModel
from skhetfa._decomposition.selection.component_detection import is_component_panel
from skhetfa._diffusion_index.lagged_panel import LaggedPanel
from skhetfa._diffusion_index.seasonal_adjustment import (
    SeriesSeasonality,
    estimate_series_seasonality,
)
from skhetfa._diffusion_index.source_key import SourceKey, make_source_key
from skhetfa._linalg.arrays import Array
from skhetfa._stats.moments import is_varying
from skhetfa._timeseries.seasonality import Seasonal
from skhetfa._utils.limits import MAX_SQUARED_VALUE
from skhetfa._utils.panel import convert_to_panel
from skhetfa._utils.parameters import check_option
from skhetfa._utils.pipelines import (
    get_final_step,
    list_preceding_steps,
    requires_target,
    transform_to_final_step,
)
from skhetfa._utils.typing import Estimator, PanelLike

Factors: TypeAlias = Estimator | Literal["auto", "passthrough"]

_MAX_AUTO_COMPONENTS = 8
_CENTERING_TOLERANCE = 1e-6  # standard deviations
_MIN_OBSERVED_WEIGHT = 0.1  # bounds the variance of a row that lacks most of its series


@dataclass(frozen=True, eq=False)
class FactorSource:
    """The validated `factors` parameter: an unfitted transformer, "auto" or "passthrough".

    `n_components` is the number of components that "auto" must extract, if `n_factors` sets it.
    `seasonal` says which series are seasonally adjusted before the extraction.
    """

    factors: Factors
    n_components: int | None = None
    is_supervised: bool = False
    seasonal: Seasonal = False

    @cached_property
    def key(self) -> SourceKey:
        """The key of `factors` in a `FactorCache`."""
        return make_source_key(self.factors)


def make_factor_source(
    factors: Factors, max_n_factors: int | None, seasonal: Seasonal = False
) -> FactorSource:
    """Validate `factors` for a model that uses at most `max_n_factors`."""
    is_transformer = hasattr(factors, "transform")
    if not is_transformer:
        check_option(factors, "factors, unless a transformer,", ("auto", "passthrough"))
    if max_n_factors == 0:
        return FactorSource("passthrough")
    if is_transformer:
        return FactorSource(
            clone(factors), is_supervised=requires_target(factors), seasonal=seasonal
        )
    return FactorSource(factors, max_n_factors, seasonal=seasonal)


@dataclass(frozen=True, eq=False)
class FactorScores:
    """The factors of a panel's rows, which are computed on first use and then kept.

    `transformer` is fitted, or None if the panel's series are passed through as the factors.
    `panel` is already adjusted by `seasonality`.
    """

    transformer: Estimator | None
    panel: LaggedPanel
    seasonality: SeriesSeasonality | None = None
    _factors: dict[int, Array] = field(default_factory=dict)
    _residuals: dict[int, Array] = field(default_factory=dict)

    @cached_property
    def last_row(self) -> "FactorScores":
        """The scores of the panel's last row, which reuse the factors computed so far."""
        factors = {lag: values[-1:] for lag, values in self._factors.items()}
        return FactorScores(self.transformer, self.panel.last_row, self.seasonality, factors)

    def get_factors(self, lag: int) -> Array:
        """Return the factors of the series at a lag."""
        if self.transformer is None:
            return self.panel.get_series(lag)
        if lag not in self._factors:
            self._factors.update(self._apply_at_lag(self.transformer.transform, lag))
        return self._factors[lag]

    def estimate_variance(self, lag: int, slopes: Array) -> Array | float:
        """Return the variance that each row's idiosyncratic errors add to ``factors @ slopes``.

        The factors are linear combinations of the series, so this is the sum of each series'
        squared residual times its squared weight (Bai and Ng, 2006). It is 0 unless they are the
        components of a `PCAFactorModel`.
        """
        model = get_final_step(self.transformer)
        if not isinstance(model, PCAFactorModel):
            return 0.0
        if lag not in self._residuals:
            self._residuals.update(self._apply_at_lag(self._compute_residuals, lag))
        residuals = self._residuals[lag]
        squared_weights = (slopes @ model.weights_[: len(slopes)]) ** 2
        # In a row with missing values, the observed series carry the weight of the others.
        importances = squared_weights * model.scale_**2
        observed_weight = ~np.isnan(residuals) @ importances / (importances.sum() or 1.0)
        variance = np.nan_to_num(residuals) ** 2 @ squared_weights
        return variance / np.maximum(observed_weight, _MIN_OBSERVED_WEIGHT) ** 2

    def _compute_residuals(self, series: PanelLike) -> Array:
        model, X = (
            get_final_step(self.transformer),
            transform_to_final_step(self.transformer, series),
        )
        return np.asarray(X) - model.inverse_transform(np.asarray(model.transform(X)))

    def _apply_at_lag(
        self, transform: Callable[[PanelLike], PanelLike], lag: int
    ) -> dict[int, Array]:
        """Apply a row-wise `transform` at one lag, or at all lags in one call if they overlap."""
        panel = self.panel
        if not panel.has_overlapping_lags:
            return {lag: _check_output(transform(panel.copy_series(lag)))}
        history = panel.attach_names(panel.stack_history())
        return panel.split_history(_check_output(transform(history)))


def extract_factors(source: FactorSource, panel: LaggedPanel, y: Array | None) -> FactorScores:
    """Fit a source to the series at lag 0. A supervised one sees only the rows where y is known."""
    transformer = _make_transformer(source, panel)
    seasonality = estimate_series_seasonality(panel, source.seasonal)
    if seasonality is not None:
        panel = seasonality.adjust(panel)
    if transformer is None:
        return FactorScores(None, panel, seasonality)
    if source.factors == "auto":
        return FactorScores(
            transformer, panel, seasonality, _fit_default_pipeline(transformer, panel)
        )
    if panel.has_names:
        _preserve_series_names(transformer)
    series, labels = panel.copy_series(0), None
    if source.is_supervised and y is not None:
        is_labeled = ~np.isnan(y)
        series, labels = series[is_labeled], y[is_labeled]
        if panel.has_names:
            labels = pd.Series(labels, panel.index[is_labeled])
    try:
        transformer.fit(series, labels)
    except (TypeError, AttributeError, IndexError, ValueError) as error:
        if not source.is_supervised:
            error.add_note(
                "factors was fitted with y=None. If it needs y, set target_tags.required = True "
                "in its __sklearn_tags__."
            )
        raise
    return FactorScores(transformer, panel, seasonality)


def _fit_default_pipeline(pipeline: Estimator, panel: LaggedPanel) -> dict[int, Array]:
    """Fit the steps of ``factors="auto"``, and return the factors at the lags that overlap.

    ``pipeline.fit`` and ``pipeline.transform`` would mask the panel twice, and validate it again.
    """
    (_, masker), (_, components) = pipeline.steps
    series = panel.get_series(0)
    masker.fit(panel.attach_names(series, panel.index))
    masker.set_output(transform="pandas" if hasattr(masker, "feature_names_in_") else "default")
    masked = masker._mask_outliers(panel.stack_history() if panel.has_overlapping_lags else series)
    components.fit(panel.attach_names(masked[-len(series) :], panel.index))
    return panel.split_history(components._compute_factors(masked, complete=False))


def _make_transformer(source: FactorSource, panel: LaggedPanel) -> Estimator | None:
    """Return a new unfitted transformer, or None to pass the series through."""
    if not isinstance(source.factors, str):
        return deepcopy(source.factors)  # it is a clone already, and this is ten times faster
    series = panel.get_series(0)
    if source.factors == "passthrough" or not series.size:
        return None
    varying_mask = is_varying(series)
    if _holds_factors(series, panel.layout.series_names, int(varying_mask.sum())):
        return None
    from sklearn.pipeline import make_pipeline

    # A component beyond the series of a typical row would have almost no variance in most rows,
    # so its slope would be arbitrary.
    observed = ~np.isnan(series) & varying_mask
    mean_row_size = observed.sum() / max(observed.any(axis=1).sum(), 1)
    max_components = min(_MAX_AUTO_COMPONENTS, len(series) // 2, max(round(mean_row_size), 1))
    n_components = source.n_components or max_components
    # An infinite tolerance stops the imputation after one iteration; more do not improve forecasts.
    # Imputed values lack noise, so a scale that included them would amplify a short series.
    components = PCAFactorModel(
        min(n_components, series.shape[1]), standardize="observed", tol=np.inf
    )
    return make_pipeline(OutlierMasker(), components)


def _holds_factors(series: Array, names: pd.Index, n_varying: int) -> bool:
    """Return whether an earlier step extracted `series`, so that they are passed through."""
    if not is_component_panel(series, names):
        return False
    if n_varying > 1:
        return True
    # One column is trivially uncorrelated, so only its name or exact centering identifies it.
    is_centered = abs(series.mean()) <= _CENTERING_TOLERANCE * series.std()
    return len(names) == 1 and bool(is_centered or str(names[0]).endswith("factor1"))


def _preserve_series_names(transformer: Estimator) -> None:
    """Make the maskers and scalers before a factor model pass the series' names on to it."""
    steps = list_preceding_steps(transformer)
    is_one_to_one = all(isinstance(step, OneToOneFeatureMixin) for step in steps)
    if is_one_to_one and isinstance(get_final_step(transformer), FactorTransformer):
        for step in steps:
            step.set_output(transform="pandas")


def _check_output(factors: PanelLike) -> Array:
    if not np.shape(factors)[-1]:  # a selector may find no factors
        return np.empty(np.shape(factors))
    return convert_to_panel(factors, name="the factors", max_abs_value=MAX_SQUARED_VALUE).values
