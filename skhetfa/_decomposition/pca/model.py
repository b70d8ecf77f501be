"""Principal components as a factor model, with missing values imputed by EM."""

from copy import copy
from dataclasses import replace
from typing import Literal, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skhetfa._decomposition.pca.base import ComponentTransformer, warn_unless_converged
from skhetfa._decomposition.pca.solvers.imputation import Standardize
from skhetfa._decomposition.pca.solvers.pca import MAX_ITER, TOL, Decomposition, decompose
from skhetfa._decomposition.pca.solvers.spectrum import Spectrum
from skhetfa._decomposition.selection.bai_ng import BaiNgSelector
from skhetfa._decomposition.validation import (
    check_component_count,
    check_selector,
    fit_selector,
    make_constant_input_error,
)
from skhetfa._decomposition.warm_start import match_previous_order, reindex_by_name
from skhetfa._linalg.arrays import Array, invert_or_zero
from skhetfa._utils.panel import Panel
from skhetfa._utils.parameters import check_count, check_flags, check_option, check_positive
from skhetfa._utils.typing import Estimator, PanelLike


class PCAFactorModel(ComponentTransformer):
    """Principal-component factors of a panel that may have missing values.

    On a complete panel this is scikit-learn's ``StandardScaler`` followed by ``PCA``. Missing
    values are imputed by the EM algorithm of Stock and Watson (2002), as in McCracken and Ng
    (2016). `score` and the covariance are those of probabilistic PCA (Tipping and Bishop, 1999),
    so with ``standardize=False`` the model can replace ``PCA``, up to the signs of the components.

    Read more in the :doc:`user guide </methods/principal-components>`.

    Parameters
    ----------
    n_components : int, float, selector, "auto" or None, default="auto"
        The number of factors; a fraction of the variance that they must exceed, between 0 and 1;
        or an estimator that has `n_components_` after `fit`. ``"auto"`` is
        ``BaiNgSelector("auto")``. None keeps all the components, as in ``PCA``.
    standardize : bool or "observed", default=True
        Divide each series by its standard deviation. Series are always centered. True includes
        the imputed values, as McCracken and Ng do, which understates the scale of a series that
        is mostly missing and so gives it too much weight. ``"observed"`` excludes them.
    whiten : bool, default=False
        Scale the factors to unit variance.
    keep_means : bool, default=False
        Return the portfolio returns ``X @ weights_.T`` from `transform`, without subtracting
        their means. Risk premia and alphas require this.
    warm_start : bool, default=False
        Preserve the order and signs of the previous fit's factors, matching series by name.
        The factors are otherwise those of a cold fit, so their variances may be unsorted.
    regularize : bool, default=True
        Shrink the imputed values of rows and series that have too few observations to identify
        them. False is the unregularized EM, which can diverge when many values are missing.
    max_iter : int, default=1000
        The maximum number of imputation iterations.
    tol : float, default=1e-6
        Stop when no standardized loading, mean or residual standard deviation changes by more
        than this.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_series)
        Orthonormal eigenvectors of the standardized panel, by decreasing variance. Each has a
        positive sum. A constant or empty series has zero weight.
    weights_ : ndarray of shape (n_components_, n_series)
        The portfolios that give the factors: ``(X - mean_) @ weights_.T`` for complete rows.
    explained_variance_ : ndarray of shape (n_components_,)
        Each component's variance (divisor T - 1).
    explained_variance_ratio_ : ndarray of shape (n_components_,)
        Its fraction of the panel's variance.
    discarded_variance_ratio_ : ndarray
        The fractions of the next components, where the solver obtains them at no cost: up to 160
        series or rows, with under 5% of the values missing (at their means). It may be empty.
    singular_values_ : ndarray of shape (n_components_,)
        The singular values of the centered or standardized panel.
    noise_variance_ : float or ndarray of shape (n_series,)
        The idiosyncratic variance of probabilistic PCA, in the series' units. It is one float, as
        in ``PCA``, if ``standardize=False``, and otherwise proportional to each series' variance.
    mean_, scale_ : ndarray of shape (n_series,)
        Each series' location and scale. Both include its imputed values, except the scale with
        ``standardize="observed"``.
    n_components_ : int
        The number of factors.
    n_samples_ : int
        The number of nonempty rows seen in `fit`.
    selector_ : estimator or None
        The fitted selector, unless `n_components` is a number or None.
    n_iter_ : int
        The number of imputation iterations; 1 for a complete panel.
    converged_ : bool
        Whether the imputation reached `tol`.
    n_features_in_ : int
        The number of series seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if they were all strings.

    See Also
    --------
    BaiNgSelector : Criteria for the number of factors.
    OutlierMasker : Replaces outliers with missing values.

    References
    ----------
    Stock, J. H. and Watson, M. W. (2002). Macroeconomic forecasting using diffusion indexes.
    *Journal of Business & Economic Statistics*, 20(2), 147-162.

    McCracken, M. W. and Ng, S. (2016). FRED-MD: A monthly database for macroeconomic research.
    *Journal of Business & Economic Statistics*, 34(4), 574-589.

    Tipping, M. E. and Bishop, C. M. (1999). Probabilistic principal component analysis.
    *Journal of the Royal Statistical Society, Series B*, 61(3), 611-622.

    Examples
    --------
    >>> import numpy as np
    >>> from skhetfa import PCAFactorModel
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2)) @ rng.normal(size=(2, 40)) + rng.normal(size=(200, 40))
    >>> X[:50, :5] = np.nan  # five series start late
    >>> model = PCAFactorModel().fit(X)
    >>> model.transform(X).shape
    (200, 2)
    >>> list(model.summary().columns)
    ['factor1', 'factor2', 'R2']
    """

    def __init__(
        self,
        n_components: int | float | Literal["auto"] | Estimator | None = "auto",
        *,
        standardize: Standardize = True,
        whiten: bool = False,
        keep_means: bool = False,
        warm_start: bool = False,
        regularize: bool = True,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.whiten = whiten
        self.keep_means = keep_means
        self.warm_start = warm_start
        self.regularize = regularize
        self.max_iter = max_iter
        self.tol = tol

    def inverse_transform(self, X: PanelLike) -> Array:
        """Return the common component of each series, in the series' units.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_components_)
            Factors, as returned by `transform`.

        Returns
        -------
        ndarray of shape (n_dates, n_series)
        """
        factors = self._validate_factors(X)
        unwhitening = self._component_std * invert_or_zero(self._factor_std)
        loadings = unwhitening[:, None] * self.components_ * self.scale_
        common_component = (factors - self._factor_means) @ loadings + self.mean_
        return common_component.astype(factors.dtype, copy=False)

    def summary(self) -> pd.DataFrame:
        """Return each series' correlation with each factor, and its R² on all of them.

        The residual variance is measured on a series' observed values only.

        Returns
        -------
        DataFrame of shape (n_series, n_components_ + 1)
        """
        check_is_fitted(self)
        loadings = self._spectrum.loadings
        variances = np.sum(loadings**2, axis=0) + self._spectrum.uniquenesses
        correlations = loadings * invert_or_zero(np.sqrt(variances))
        return self._build_summary(correlations, np.sum(correlations**2, axis=0))

    def _fit_panel(self, X: PanelLike, panel: Panel) -> None:
        check_option(self.standardize, "standardize", (True, False, "observed"))
        check_flags(self, "whiten", "keep_means", "warm_start", "regularize")
        check_count(self.max_iter, "max_iter")
        check_positive(self.tol, "tol")
        previous_fit = copy(self) if self.warm_start and hasattr(self, "components_") else None
        spectrum = self._extract_components(X, panel)
        if self.selector_ is None or not self._can_reuse_spectrum(self.selector_, panel):
            warn_unless_converged(spectrum, "Raise max_iter, or lower n_components.")
        self._store_spectrum(spectrum, whiten=self.whiten)
        if previous_fit is not None:
            spectrum = self._align_components(previous_fit, panel)
            self._store_spectrum(spectrum, whiten=self.whiten)

        variances = spectrum.eigenvalues[: self.n_components_]
        self.components_ = spectrum.components
        self.explained_variance_ = variances * (spectrum.n_rows / (spectrum.n_rows - 1))
        self.explained_variance_ratio_ = variances / spectrum.total_variance
        discarded_variances = spectrum.eigenvalues[self.n_components_ :]
        self.discarded_variance_ratio_ = discarded_variances / spectrum.total_variance
        self.singular_values_ = np.sqrt(variances * spectrum.n_rows)
        self.n_samples_ = spectrum.n_rows
        self.scale_ = 1 / np.where(spectrum.multipliers > 0, spectrum.multipliers, 1.0)
        whitening = self._factor_std / self._component_std
        self.weights_ = whitening[:, None] * spectrum.components * spectrum.multipliers
        self._factor_means = self.keep_means * self.weights_ @ self.mean_
        self._fitted_names = panel.columns  # series_names_ is replaced before a refit reads it
        self.n_iter_, self.converged_ = spectrum.n_iter, spectrum.converged

    def _compute_factors(self, values: Array, *, complete: bool) -> Array:
        factors = super()._compute_factors(values, complete=complete)
        factors += self._factor_means
        return factors

    def _align_components(self, previous_fit: Self, panel: Panel) -> Spectrum:
        """Return the stored spectrum in the order, and with the signs, of `previous_fit`."""
        previous_values = reindex_by_name(panel, previous_fit._fitted_names)
        previous_factors = previous_fit._compute_factors(previous_values, complete=False)
        factors = super()._compute_factors(panel.values, complete=panel.complete)
        permutation = match_previous_order(previous_factors, factors).T
        spectrum, count = self._spectrum, self.n_components_
        eigenvalues = spectrum.eigenvalues.copy()
        eigenvalues[:count] = np.abs(permutation) @ eigenvalues[:count]
        components = permutation @ spectrum.components
        return replace(spectrum, eigenvalues=eigenvalues, components=components)

    def _extract_components(self, X: PanelLike, panel: Panel) -> Spectrum:
        """Resolve `n_components`, and return that many components."""
        count: Estimator = (
            min(panel.values.shape) if self.n_components is None else self.n_components
        )
        self.selector_: Estimator | None = None
        if isinstance(count, float | np.floating):
            return self._extract_variance_fraction(panel, float(count))
        if check_selector(count):
            selector = self.selector_ = self._fit_selector(X, panel)
            if self._can_reuse_spectrum(selector, panel):
                return selector._spectrum
            count = selector.n_components_
        check_component_count(count, panel, "n_components")
        return self._decompose_panel(panel, max(count, 1)).extract_components(count)

    def _fit_selector(self, X: PanelLike, panel: Panel) -> Estimator:
        """Return a fitted copy of the selector. A BaiNgSelector reuses the validated panel."""
        selector: Estimator = self.n_components
        if isinstance(selector, str):
            selector = BaiNgSelector("auto")
        elif type(selector) is BaiNgSelector:
            selector = copy(selector)  # faster than clone, and the fit replaces every result
        else:
            return fit_selector(selector, X)
        for name in ("n_features_in_", "feature_names_in_", "series_names_"):
            vars(selector).pop(name, None)
            if hasattr(self, name):
                setattr(selector, name, getattr(self, name))
        selector._fit_panel(X, panel)
        return selector

    def _extract_variance_fraction(self, panel: Panel, fraction: float) -> Spectrum:
        """Return the fewest components that explain more than `fraction` of the variance."""
        if not 0 < fraction < 1:
            raise ValueError(
                f"A float n_components is a fraction of the variance, so it must be between 0 and "
                f"1, exclusive; got {fraction!r}. Pass an int for a number of factors."
            )
        decomposition = self._decompose_panel(panel, min(panel.values.shape))
        return decomposition.extract_variance_fraction(fraction)

    def _decompose_panel(self, panel: Panel, max_components: int) -> Decomposition:
        decomposition = decompose(
            panel.values,
            max_components,
            complete=panel.complete,
            standardize=self.standardize,
            regularize=self.regularize,
            max_iter=self.max_iter,
            tol=self.tol,
        )
        if not decomposition.n_columns:
            raise make_constant_input_error(panel)
        return decomposition

    def _can_reuse_spectrum(self, selector: Estimator, panel: Panel) -> bool:
        """Return whether `selector` has already extracted the components of this model."""
        default_imputation = (self.regularize, self.max_iter, self.tol) == (True, MAX_ITER, TOL)
        return (
            type(selector) is BaiNgSelector
            and selector.standardize == self.standardize
            and (panel.complete or default_imputation)
        )
