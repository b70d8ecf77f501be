"""Estimate the factor model from which a risk model's filter starts."""

from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import get_tags

from skhetfa._covariance.forecaster import MIN_OBSERVATIONS, InitialFactorModel, screen_returns
from skhetfa._decomposition.factor_analysis.model import HeteroskedasticFactorAnalysis
from skhetfa._linalg.arrays import Array, invert_or_zero
from skhetfa._utils.panel import Panel
from skhetfa._utils.parameters import check_count
from skhetfa._utils.typing import Estimator
from skhetfa._utils.warn import warn
from skhetfa.exceptions import SpecificationWarning

FactorSpec: TypeAlias = Literal["auto"] | int | Sequence[Hashable] | Estimator

_MAX_UNEXPLAINED_MARKET_FRACTION = 0.5  # of the variance of equal weights


def fit_latent_factors(
    factors: FactorSpec, panel: Panel, is_labelled: bool
) -> tuple[InitialFactorModel, Estimator | None]:
    """Return the initial model, and the fitted transformer unless it is the market model."""
    market_model = InitialFactorModel.make_uninformative(len(panel.columns))
    if isinstance(factors, str) and factors == "auto":
        return market_model, None
    transformer = _resolve_transformer(factors)
    returns = screen_returns(panel.values)[MIN_OBSERVATIONS:]
    if len(returns) > MIN_OBSERVATIONS:
        frame = pd.DataFrame(returns, panel.index[MIN_OBSERVATIONS:], panel.columns)
        if not get_tags(transformer).input_tags.allow_nan:
            frame = frame.fillna(frame.mean()).fillna(0.0)
        training_data = frame if is_labelled else frame.to_numpy()
        scores = np.asarray(transformer.fit(training_data).transform(training_data), float)
        initial_model = _regress_on_factors(returns, scores)
        if initial_model.components.any():
            return initial_model, transformer
    warn(
        f"X has {len(panel.index)} rows, but factors={factors!r} needs series with more than "
        f"{MIN_OBSERVATIONS} observations per factor after the first {MIN_OBSERVATIONS}. The model "
        'uses factors="auto" until fit is called with a longer history.',
        SpecificationWarning,
    )
    return market_model, None


def fit_observed_factors(panel: Panel, factor_indices: Array) -> InitialFactorModel:
    """Regress every series on the columns at `factor_indices`, and on the market if they omit it.

    Calibration takes its correction out of the factors' contribution to the variance of equal
    weights. Without the market, that would remove most of the observed factors' variance.
    """
    returns = screen_returns(panel.values)
    returns = returns[~np.isnan(returns[:, factor_indices]).any(axis=1)]
    if len(returns) <= MIN_OBSERVATIONS * len(factor_indices):
        return InitialFactorModel.make_uninformative(len(panel.columns))
    # The filter expects uncorrelated factors. Their rotation is arbitrary, because each forecast
    # is expressed in the observed factors afterwards.
    factors = returns[:, factor_indices]
    basis = np.linalg.qr(factors - factors.mean(axis=0))[0]
    market = np.nanmean(returns, axis=1)
    market -= market.mean()
    residual = market - basis @ (basis.T @ market)
    if residual @ residual > _MAX_UNEXPLAINED_MARKET_FRACTION * (market @ market):
        basis = np.column_stack([basis, residual])
    return _regress_on_factors(returns, basis)


def _resolve_transformer(factors: FactorSpec) -> Estimator:
    if isinstance(factors, Integral):
        return HeteroskedasticFactorAnalysis(check_count(factors, "factors"), rotation=None)
    if not (hasattr(factors, "fit") and hasattr(factors, "transform")):
        raise ValueError(
            'factors must be "auto", a count, a transformer or a non-empty list of column names; '
            f"got {factors!r}."
        )
    return clone(factors)


def _regress_on_factors(returns: Array, factors: Array) -> InitialFactorModel:
    """Regress each series on the standardized `factors`, over the rows where it is observed.

    A series with too few observations gets zeros, which the filter treats as a new listing.
    """
    is_observed = ~np.isnan(returns)
    is_observed &= is_observed.sum(axis=0) > MIN_OBSERVATIONS * factors.shape[1]
    counts = np.maximum(is_observed.sum(axis=0), 1)
    mean = np.where(is_observed, returns, 0.0).sum(axis=0) / counts
    centered = np.where(is_observed, returns - mean, 0.0)
    factors = (factors - factors.mean(axis=0)) * invert_or_zero(factors.std(axis=0))
    grams = np.einsum("ti,tj,tk->ijk", is_observed.astype(float), factors, factors, optimize=True)
    loadings = (np.linalg.pinv(grams) @ (centered.T @ factors)[:, :, None])[:, :, 0].T
    residuals = centered - factors @ loadings * is_observed
    return InitialFactorModel(mean, loadings, (residuals**2).sum(axis=0) / counts, counts)
