"""A bare `DiffusionIndexRegressor`, which shares its factors with the origin's other models."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from skhetfa._backtest.forecasters.base import SPECIFICATION_COLUMNS, FittedForecaster, Forecast
from skhetfa._backtest.information_set import InformationSet
from skhetfa._diffusion_index.estimation import FittedDiffusionIndex, fit_diffusion_index
from skhetfa._diffusion_index.extraction import FactorScores
from skhetfa._diffusion_index.regressor import DiffusionIndexRegressor
from skhetfa._diffusion_index.specification import DiffusionIndexSpec, validate_parameters
from skhetfa._forecast_data.layout import resolve_horizon


@dataclass(frozen=True, eq=False)
class DiffusionIndexForecaster:
    """Calls the function behind the regressor's `fit`, without validating the rows again."""

    regressor: DiffusionIndexRegressor
    warm_start = False

    def fit(
        self, information: InformationSet, previous: FittedForecaster | None
    ) -> FittedForecaster:
        """Fit on every row up to the origin, of which the unlabeled ones inform the factors."""
        panel, problem = information.lagged_panel, information.spec
        if self._spec.horizon is not None:  # raises if it contradicts the data
            resolve_horizon(self._spec.horizon, panel.layout, problem.outcomes.name)
        model, scores = fit_diffusion_index(
            self._spec,
            panel,
            information.labels,
            problem.effective_horizon,
            information.factor_cache,
        )
        return _FittedRegressor(model, information, scores)

    @cached_property
    def _spec(self) -> DiffusionIndexSpec:
        return validate_parameters(self.regressor.get_params(deep=False))


@dataclass(frozen=True, eq=False)
class _FittedRegressor:
    model: FittedDiffusionIndex
    training_information: InformationSet
    training_scores: FactorScores

    def forecast(self, information: InformationSet, levels: Sequence[float]) -> Forecast:
        model, row = self.model, information.lagged_panel.last_row
        if information is self.training_information:
            scores = self.training_scores.last_row
        else:
            cache = information.factor_cache
            scores = cache.score_later_rows(self.training_scores, row, model.compute_scores)
        point = model.predict(row, scores).item()
        bounds = (
            list(model.predict_intervals(row, scores, levels, noise=True)[0].T) if levels else None
        )
        specification = dict(zip(SPECIFICATION_COLUMNS, model.regression.chosen, strict=True))
        return Forecast(point, bounds, specification)
