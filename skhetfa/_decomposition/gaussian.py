"""The methods of a fitted Gaussian factor model that do not depend on its rotation."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skhetfa._covariance.factor_covariance import check_dense
from skhetfa._decomposition.factor_analysis.solvers.factor_model import FactorModel
from skhetfa._linalg.arrays import Array
from skhetfa._utils.panel import check_panel
from skhetfa._utils.typing import PanelLike, SeriesLike


class GaussianLikelihoodMixin:
    """The log-likelihood, covariance and precision of a fitted Gaussian factor model."""

    _model: FactorModel
    n_features_in_: int

    def score_samples(self, X: PanelLike) -> Array:
        """Return the Gaussian log-density of each row's observed values.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            Observations of the series seen in `fit`. Series with zero weight are ignored.

        Returns
        -------
        ndarray of shape (n_dates,)
        """
        panel = check_panel(self, X, reset=False, squared=True)
        return self._model.compute_log_density(panel.values, complete=panel.complete)

    def score(
        self, X: PanelLike, y: SeriesLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the mean log-likelihood of the rows, as ``PCA`` and ``FactorAnalysis`` do.

        It is in the units of X, with missing values marginalized, so it compares any two factor
        models of the same series. It depends on the number of factors, but not on their rotation.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            Observations of the series seen in `fit`, with NaN for missing values.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_dates,), optional
            The rows' weights in the mean.

        Returns
        -------
        float
        """
        weights = None if sample_weight is None else np.asarray(sample_weight, dtype=float)
        return float(np.average(self.score_samples(X), weights=weights))

    def get_covariance(self) -> Array:
        """Return the model's unconditional covariance: the factors' part plus `noise_variance_`.

        Returns
        -------
        ndarray of shape (n_series, n_series)
        """
        check_is_fitted(self)
        check_dense(self.n_features_in_)
        model = self._model
        loadings = model.loadings * model.moments.scale
        covariance = loadings.T @ loadings
        covariance.flat[:: len(covariance) + 1] += model.uniquenesses * model.moments.scale**2
        return covariance

    def get_precision(self) -> Array:
        """Return the inverse of `get_covariance`, with zeros for series that have zero weight.

        Returns
        -------
        ndarray of shape (n_series, n_series)
        """
        check_is_fitted(self)
        check_dense(self.n_features_in_)
        return self._model.compute_precision()
