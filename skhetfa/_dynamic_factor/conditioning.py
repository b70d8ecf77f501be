"""Condition a fitted model on a panel, converting between the data's units and the solvers'."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from skhetfa._dynamic_factor.results import PanelForecast
from skhetfa._dynamic_factor.solvers.forecast_variance import PredictiveDistribution
from skhetfa._dynamic_factor.solvers.prediction import (
    TotalPrediction,
    predict_cells,
    predict_joint,
    predict_total,
)
from skhetfa._linalg.arrays import Array


@dataclass(frozen=True, eq=False)
class ConditionedPanel:
    """The distribution of a panel's missing cells, given its observed cells.

    A cell is ``offsets + scale * z``. `predictive` is the distribution of z for the series in
    `is_modeled`. For the other series, z is independent and standard normal.

    Attributes
    ----------
    frame : DataFrame
        The panel in its own units, including the future rows.
    offsets : ndarray of shape (n_rows, n_series)
        Each cell's unconditional mean.
    scale, is_modeled : ndarray of shape (n_series,)
        Each series' `Standardizer.compute_forecast_scales`, and whether it has loadings.
    predictive : PredictiveDistribution
    """

    frame: pd.DataFrame
    offsets: Array
    scale: Array
    is_modeled: Array
    predictive: PredictiveDistribution

    def compute_forecast(self) -> PanelForecast:
        """Return the mean and the standard deviation of every cell."""
        z_means, z_variances = predict_cells(self.predictive)
        mean, std = self.offsets.copy(), np.tile(self.scale, (len(self.frame), 1))
        mean[:, self.is_modeled] += self.scale[self.is_modeled] * z_means
        std[:, self.is_modeled] *= np.sqrt(z_variances)
        values = self.frame.to_numpy()
        missing_mask = np.isnan(values)
        return PanelForecast(
            pd.DataFrame(np.where(missing_mask, mean, values), *self.frame.axes),
            pd.DataFrame(np.where(missing_mask, std, 0.0), *self.frame.axes),
        )

    def compute_joint(self, column: int, rows: Array) -> tuple[Array, Array]:
        """Return the means and the covariance matrix of a modeled column's cells in `rows`."""
        means, covariance = predict_joint(
            self.predictive, int(self.is_modeled[:column].sum()), rows
        )
        scale = self.scale[column]
        return self.offsets[rows, column] + scale * means, scale**2 * covariance

    def compute_total(self, column: int, rows: Array) -> TotalPrediction:
        """Return the distribution of the sum of a modeled column's cells in `rows`."""
        total = predict_total(self.predictive, int(self.is_modeled[:column].sum()), rows)
        scale, gradient = self.scale[column], np.zeros(self.frame.shape)
        gradient[:, self.is_modeled] = total.gradient * scale / self.scale[self.is_modeled]
        mean = self.offsets[rows, column].sum() + scale * total.mean
        return TotalPrediction(float(mean), float(total.variance * scale**2), gradient)
