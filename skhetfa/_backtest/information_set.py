"""The information that was available at a forecast origin, in each form that a model takes."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from skhetfa._diffusion_index.factor_cache import FactorCache
from skhetfa._diffusion_index.lagged_panel import LaggedPanel
from skhetfa._forecast_data.origin import Origin
from skhetfa._forecast_data.spec import ForecastDataSpec
from skhetfa._linalg.arrays import Array


@dataclass(frozen=True, eq=False)
class InformationSet:
    """The data known at an origin. All models share it, so third-party code gets copies."""

    origin: Origin
    window: int | None
    factor_cache: FactorCache

    @property
    def spec(self) -> ForecastDataSpec:
        """The forecasting problem, with the target's publication lag at this origin."""
        return self._resolved[0]

    @property
    def labels(self) -> Array:
        """The outcomes of the training rows, with NaN for those that were unpublished."""
        return self._sample[1]

    @cached_property
    def lagged_panel(self) -> LaggedPanel:
        """The predictors of the training rows, which end with the origin's own, as arrays."""
        predictors, span = self.spec.predictors, self._sample[0]
        return LaggedPanel(
            predictors.to_numpy()[span],
            self.spec.layout,
            predictors.columns,
            predictors.index[span],
            has_names=True,
        )

    @cached_property
    def training_frames(self) -> tuple[pd.DataFrame, pd.Series]:
        """The training rows and their `labels`, as X and y."""
        return self.spec.build_sample_frames(*self._sample)

    @cached_property
    def origin_row(self) -> pd.DataFrame:
        """The predictors of the origin."""
        spec, position = self._resolved
        return spec.predictors.iloc[position : position + 1]

    @cached_property
    def raw_panel(self) -> pd.DataFrame:
        """The series and the target on their own dates, without the unpublished values."""
        position = self.origin.position
        start = position + 1 - len(self.labels) if self.window else 0
        return self.origin.spec.build_raw_panel(start, position)

    @cached_property
    def _resolved(self) -> tuple[ForecastDataSpec, int]:
        return self.origin.resolve_spec()

    @cached_property
    def _sample(self) -> tuple[slice, Array]:
        spec, position = self._resolved
        return spec.select_sample(position, self.window)
