"""The base class of the transformers that return principal components."""

from abc import ABCMeta, abstractmethod
from typing import Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from skhetfa._decomposition.base import FactorTransformer
from skhetfa._decomposition.factor_analysis.solvers.factor_model import FactorModel
from skhetfa._decomposition.gaussian import GaussianLikelihoodMixin
from skhetfa._decomposition.pca.solvers.imputation import Standardize
from skhetfa._decomposition.pca.solvers.probabilistic import (
    build_probabilistic_pca,
    estimate_noise_variance,
)
from skhetfa._decomposition.pca.solvers.spectrum import Spectrum
from skhetfa._linalg.arrays import Array, invert_or_zero
from skhetfa._stats.factor_scores import score_rows
from skhetfa._utils.atomic_fit import atomic_fit
from skhetfa._utils.panel import Panel, check_panel
from skhetfa._utils.typing import PanelLike, SeriesLike
from skhetfa._utils.warn import warn

_MIN_RELATIVE_VARIANCE = 1e-14  # of the largest eigenvalue; anything smaller is rounding error
_MIN_RELATIVE_NOISE = 1e-8  # of the mean eigenvalue


class ComponentTransformer(GaussianLikelihoodMixin, FactorTransformer, metaclass=ABCMeta):
    """Base class of the transformers that project rows on the components of a `Spectrum`.

    Their likelihood is that of probabilistic PCA.
    """

    standardize: Standardize

    @atomic_fit
    def fit(self, X: PanelLike, y: SeriesLike | None = None) -> Self:
        """Fit the model to a panel.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            The panel, with NaN for missing values.
        y : optional
            Its values are ignored. A target from `make_forecast_data` shows whether X has lags.

        Returns
        -------
        self
        """
        self._fit_panel(X, self._validate_training_panel(X, y))
        return self

    @atomic_fit
    def fit_transform(self, X: PanelLike, y: SeriesLike | None = None) -> Array:
        """Fit the model, and return the principal components of the same panel.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            The panel, with NaN for missing values.
        y : optional
            Its values are ignored. A target from `make_forecast_data` shows whether X has lags.

        Returns
        -------
        ndarray of shape (n_dates, n_components_)
        """
        panel = self._validate_training_panel(X, y)
        self._fit_panel(X, panel)
        return self._transform_panel(panel)

    def transform(self, X: PanelLike) -> Array:
        """Return the principal components of each row.

        A row with missing values is regressed on the loadings of its observed series. Factors
        that those series barely identify are shrunk towards 0, and an empty row gives 0.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            Observations of the series seen in `fit`, with NaN for missing values.

        Returns
        -------
        ndarray of shape (n_dates, n_components_)
        """
        return self._transform_panel(check_panel(self, X, reset=False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _model(self) -> FactorModel:  # type: ignore[override]
        """The Gaussian model, built on demand because most fits never score it."""
        return build_probabilistic_pca(self._spectrum)

    @abstractmethod
    def _fit_panel(self, X: PanelLike, panel: Panel) -> None:
        """Fit to `panel`, which is X after validation."""

    def _store_spectrum(self, spectrum: Spectrum, *, whiten: bool = False) -> None:
        """Store the state that `transform` and `score` read."""
        self._spectrum = spectrum
        self.mean_ = spectrum.moments.mean
        self.noise_variance_: float | Array = estimate_noise_variance(spectrum)
        if self.standardize:
            self.noise_variance_ = self.noise_variance_ * invert_or_zero(spectrum.multipliers) ** 2
        self.n_components_ = len(spectrum.components)
        variances = spectrum.eigenvalues[: self.n_components_]
        min_variance = _MIN_RELATIVE_VARIANCE * spectrum.eigenvalues.max()
        self._component_std = np.sqrt(np.maximum(variances, min_variance))

        n_discarded = max(spectrum.n_columns - self.n_components_, 1)
        noise_variance = (spectrum.total_variance - variances.sum()) / n_discarded
        min_noise_variance = _MIN_RELATIVE_NOISE * spectrum.total_variance / spectrum.n_columns
        self._noise_std = np.sqrt(max(noise_variance, min_noise_variance))

        self._factor_std = self._component_std
        if whiten:  # unit variance with divisor T - 1, as in scikit-learn
            self._factor_std = np.sqrt(1 - 1 / spectrum.n_rows) * (variances > min_variance)

    def _transform_panel(self, panel: Panel) -> Array:
        factors = self._compute_factors(panel.values, complete=panel.complete)
        return factors.astype(panel.values.dtype, copy=False)

    def _compute_factors(self, values: Array, *, complete: bool) -> Array:
        spectrum, component_std = self._spectrum, self._component_std[:, None]
        unit_variance_weights = spectrum.components * spectrum.multipliers / component_std
        whitened_loadings = spectrum.components * (component_std / self._noise_std)
        factors = score_rows(
            values,
            spectrum.moments,
            unit_variance_weights,
            whitened_loadings,
            spectrum.multipliers / self._noise_std,
            complete=complete or self.n_components_ == 0,
        )
        factors *= self._factor_std
        return factors


def warn_unless_converged(spectrum: Spectrum, remedy: str) -> None:
    """Warn if the imputation of missing values reached its iteration limit."""
    if not spectrum.converged:
        warn(
            f"The imputation of missing values had not converged after {spectrum.n_iter} "
            f"iterations. {remedy}",
            ConvergenceWarning,
        )
