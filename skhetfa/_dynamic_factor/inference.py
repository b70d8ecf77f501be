"""Apply a fitted model to a validated panel: its factors, its likelihood and its missing cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from skhetfa._dynamic_factor.conditioning import ConditionedPanel
from skhetfa._dynamic_factor.dates import extend_frame, select_quarter_ends
from skhetfa._dynamic_factor.fit_warnings import warn_if_unmodeled
from skhetfa._dynamic_factor.scenario import insert_scenario
from skhetfa._dynamic_factor.solvers.autoregression import Autoregression
from skhetfa._dynamic_factor.solvers.equations import Equations, get_aggregation
from skhetfa._dynamic_factor.solvers.filtering import filter_factors
from skhetfa._dynamic_factor.solvers.forecast_variance import (
    condition_on_scenario,
    infer_predictive_distribution,
)
from skhetfa._dynamic_factor.solvers.posterior import Parameters
from skhetfa._dynamic_factor.solvers.student_t_weights import (
    compute_log_likelihood,
    infer_posterior,
)
from skhetfa._dynamic_factor.standardization import Standardizer
from skhetfa._dynamic_factor.validation import check_model_size
from skhetfa._linalg.arrays import Array
from skhetfa._utils.panel import Panel
from skhetfa._utils.parameters import check_count
from skhetfa._utils.typing import ColumnName


@dataclass(frozen=True, eq=False)
class FittedModel:
    """The parameters of the standardized series, and the map from a panel's units to theirs."""

    standardizer: Standardizer
    parameters: Parameters

    def estimate_row_factors(self, panel: Panel) -> Array:
        """Return the mean of each row's factors, given only that row's monthly series."""
        covariance = self.parameters.var.factor_covariance
        check_model_size(panel.values.shape, len(covariance), 1)
        monthly = np.where(self.standardizer.quarterly, np.nan, panel.values)
        equations = self.standardizer.build_equations(
            pd.DataFrame(monthly, panel.index), order=1, noise_ar=False
        )
        static = replace(self.parameters, var=Autoregression(np.zeros_like(covariance), covariance))
        return infer_posterior(equations, static)[0].mean[equations.presample :]

    def filter_factors(self, frame: pd.DataFrame) -> tuple[Array, Array]:
        """Return the means and variances of each row's factors, given the rows up to it."""
        return filter_factors(self._build_equations(frame), self.parameters)

    def smooth_factors(self, frame: pd.DataFrame) -> tuple[Array, Array]:
        """Return the means and variances of each row's factors, given all rows."""
        posterior = self.condition(frame).predictive.posterior
        variances = np.einsum("tlaa->ta", posterior.precision.compute_covariance_band(0))
        return posterior.mean[-len(frame) :], variances[-len(frame) :]

    def compute_log_likelihood(self, frame: pd.DataFrame) -> float:
        """Return the log-likelihood in the panel's units, with a weight of 1 for every series."""
        equations = self._build_equations(frame, weighted=False)
        log_likelihood = compute_log_likelihood(*infer_posterior(equations, self.parameters))
        return log_likelihood + self.standardizer.compute_likelihood_offset(frame, weighted=False)

    def find_target(self, series: ColumnName) -> tuple[int, int]:
        """Return the column of `series`, and the number of rows in one of its periods."""
        column = self.standardizer.find_column(series)
        return column, get_aggregation(self.standardizer.quarterly[column])[1]

    def condition(self, frame: pd.DataFrame) -> ConditionedPanel:
        """Condition on the observed cells of `frame`."""
        standardizer = self.standardizer
        return ConditionedPanel(
            frame,
            standardizer.compute_offsets(frame.index),
            standardizer.compute_forecast_scales(),
            standardizer.is_modeled,
            infer_predictive_distribution(self._build_equations(frame), self.parameters),
        )

    def condition_for_panel(
        self, frame: pd.DataFrame, steps: int, scenario: pd.DataFrame | pd.Series | None
    ) -> ConditionedPanel:
        """Condition on `frame` and on `scenario`, to forecast every series for `steps` rows."""
        standardizer, steps = self.standardizer, check_count(steps, "steps", min_value=0)
        warn_if_unmodeled(frame.columns[~standardizer.is_modeled & (standardizer.scale > 0)])
        if scenario is None:
            return self.condition(extend_frame(frame, steps))
        frame, scenario_mask = insert_scenario(frame, scenario, standardizer.quarterly, steps)
        standardizer.warn_if_out_of_range(frame.where(scenario_mask), "scenario")
        baseline = self.condition(frame.mask(scenario_mask))
        predictive = condition_on_scenario(
            baseline.predictive,
            self._build_equations(frame),
            scenario_mask[:, standardizer.is_modeled],
        )
        return replace(baseline, frame=frame, predictive=predictive)

    def condition_for_series(
        self, frame: pd.DataFrame, series: ColumnName, steps: Sequence[int]
    ) -> tuple[ConditionedPanel, int, Array]:
        """Condition on `frame` extended to the last of `steps`. Also return the column and rows."""
        if not len(steps):
            raise ValueError("steps is empty. List the rows to forecast, such as [1, 2, 3].")
        last_row = len(frame) - 1
        rows = last_row + np.array([check_count(i, "steps", min_value=-last_row) for i in steps])
        column, quarterly = self.standardizer.find_column(series), self.standardizer.quarterly
        if quarterly[column] and len(rows) > 1:
            rows = select_quarter_ends(frame, quarterly, rows)
        return self.condition(extend_frame(frame, int(rows.max()) - last_row)), column, rows

    def _build_equations(self, frame: pd.DataFrame, *, weighted: bool = True) -> Equations:
        var, noise_ar = self.parameters.var, bool(self.parameters.autocorrelations.any())
        check_model_size(frame.shape, len(var.covariance), var.order)
        return self.standardizer.build_equations(
            frame, order=var.order, noise_ar=noise_ar, weighted=weighted
        )
