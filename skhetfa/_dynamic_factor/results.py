"""The result types of a dynamic factor model's factors and forecasts."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from skhetfa._linalg.arrays import Array

FactorEstimates: TypeAlias = pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]


@dataclass(frozen=True, eq=False)
class PanelForecast:
    """The result of :meth:`DynamicFactorModel.forecast`: every series at every date.

    Attributes
    ----------
    mean : DataFrame
        The panel, with conditional means in its missing cells and in the future rows.
    std : DataFrame
        The standard deviation of each cell, which is 0 where the value is observed. It is NaN for
        a series with under four observations in `fit`, whose forecast error has no finite variance.

    Examples
    --------
    >>> from skhetfa import DynamicFactorModel
    >>> from skhetfa.datasets import make_heteroskedastic_factors
    >>> X = make_heteroskedastic_factors(120, 10, 1).data
    >>> forecast = DynamicFactorModel(1).fit(X).forecast(X, steps=2)
    >>> lower_90 = forecast.mean - 1.645 * forecast.std
    >>> lower_90.shape
    (122, 10)
    """

    mean: pd.DataFrame
    std: pd.DataFrame


def label_factors(
    moments: tuple[Array, Array], index: pd.Index, names: Array, *, return_std: bool
) -> FactorEstimates:
    """Convert the factors' means and variances to the result of `filter` and `smooth`."""
    means, variances = (pd.DataFrame(moment, index, names) for moment in moments)
    return (means, np.sqrt(variances)) if return_std else means
