"""GARCH(1,1) estimates of the factors' conditional variances."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from skhetfa._linalg.arrays import Array
from skhetfa._timeseries.factor_frames import check_varying, convert_to_frame
from skhetfa._timeseries.ordering import check_oldest_first
from skhetfa._utils.typing import PanelLike
from skhetfa._utils.warn import warn

_MIN_OBSERVATIONS = 30


@dataclass(frozen=True, eq=False)
class GarchFits:
    """The result of :func:`garch_table`.

    Attributes
    ----------
    table : DataFrame
        For each factor, `mean`, `omega`, `alpha` and `beta` in its own units, their robust t
        statistics (`t_mean` and so on), the `persistence` alpha + beta, and `log_likelihood`.
    variances : DataFrame of shape (n_dates, n_factors)
        Each date's variance given the dates before it; NaN where the factor is missing.

    Examples
    --------
    >>> garch_table(np.random.default_rng(0).standard_t(5, size=300)).variances.shape
    (300, 1)
    """

    table: pd.DataFrame
    variances: pd.DataFrame


def garch_table(factors: PanelLike) -> GarchFits:
    """Fit a GARCH(1,1) to each factor, as in Table 3 of Makarov and Papanikolaou.

    The model is ``f[t] = mean + e[t]`` with variance
    ``h[t] = omega + alpha * e[t-1]**2 + beta * h[t-1]``, fitted by Gaussian quasi-likelihood.
    It needs the ``garch`` extra, which installs `arch`. Where `alpha` is 0, `omega` and `beta` are
    not identified, so their estimates and any drift in the variances are arbitrary.

    Parameters
    ----------
    factors : array-like of shape (n_dates, n_factors)
        The factors, in time order. Missing values are skipped.

    Returns
    -------
    GarchFits
        The `table` of estimates, and the conditional `variances`.

    Examples
    --------
    >>> from skhetfa.datasets import make_heteroskedastic_factors
    >>> fits = garch_table(make_heteroskedastic_factors().factors)
    >>> bool((fits.table["t_alpha"] > 2).all())
    True
    """
    frame = convert_to_frame(factors, "factors")
    check_oldest_first(frame.index, "factors")
    check_varying(frame, "factors")
    rows, variances = [], np.full(frame.shape, np.nan)
    for column_index, (name, column) in enumerate(frame.items()):
        observed_mask = column.notna().to_numpy()
        row, variances[observed_mask, column_index] = _fit_garch(
            column.to_numpy()[observed_mask], name
        )
        rows.append(row)
    return GarchFits(
        pd.DataFrame(rows, frame.columns), pd.DataFrame(variances, frame.index, frame.columns)
    )


def _fit_garch(values: Array, name: Hashable) -> tuple[dict[str, float], Array]:
    try:
        from arch import arch_model
    except ImportError as error:
        raise ImportError("garch_table needs arch: pip install 'skhetfa[garch]'.") from error
    if len(values) < _MIN_OBSERVATIONS:
        raise ValueError(
            f"Column {name!r} of factors has {len(values)} values, and a GARCH fit needs at "
            f"least {_MIN_OBSERVATIONS}. Pass more rows."
        )
    # The optimizer stalls on small values, so fit the standardized series and rescale.
    mean, scale = values.mean(), values.std()
    fit = arch_model((values - mean) / scale, rescale=False).fit(disp="off", show_warning=False)
    if fit.convergence_flag:
        warn(
            f"The GARCH fit of {name!r} did not converge: {fit.optimization_result.message}. "
            "Look for outliers or a run of constant values.",
            ConvergenceWarning,
        )
    parameter_scales = np.array([scale, scale**2, 1.0, 1.0])
    estimates = np.asarray(fit.params) * parameter_scales + [mean, 0.0, 0.0, 0.0]
    standard_errors = np.asarray(fit.std_err) * parameter_scales
    terms = ("mean", "omega", "alpha", "beta")
    row = dict(zip(terms, estimates, strict=True))
    row |= {
        f"t_{term}": row[term] / error for term, error in zip(terms, standard_errors, strict=True)
    }
    row["persistence"] = row["alpha"] + row["beta"]
    row["log_likelihood"] = fit.loglikelihood - len(values) * np.log(scale)
    return row, (scale * fit.conditional_volatility) ** 2
