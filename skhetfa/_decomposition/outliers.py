"""The outlier rule of McCracken and Ng (2016)."""

from typing import Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from skhetfa._linalg.arrays import Array
from skhetfa._stats.robust_scale import compute_robust_scale
from skhetfa._utils.atomic_fit import atomic_fit
from skhetfa._utils.panel import Panel, check_panel
from skhetfa._utils.parameters import check_positive
from skhetfa._utils.typing import PanelLike, SeriesLike
from skhetfa._utils.versioning import VersionedEstimator


class OutlierMasker(OneToOneFeatureMixin, TransformerMixin, VersionedEstimator):
    """Replace values far from a series' median with NaN.

    A value is an outlier if ``|x - median| > threshold * IQR``, where IQR is the interquartile
    range. Both statistics are estimated in `fit`, so later observations do not affect them.

    Read more in the :doc:`user guide </howto/gaps-and-outliers>`.

    Parameters
    ----------
    threshold : float, default=10
        The distance from the median, in interquartile ranges, beyond which a value is masked.

    Attributes
    ----------
    median_, iqr_ : ndarray of shape (n_series,)
        Each series' median and interquartile range, or NaN for an empty series.
    pegged_ : ndarray of bool of shape (n_series,)
        The series that are never masked, because their interquartile range does not measure
        their scale: it is 0, or more than a tenth of their values lie over ten ranges from the
        median.
    n_features_in_ : int
        The number of series seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if they were all strings.

    Notes
    -----
    Quartiles use numpy's default interpolation. The code of McCracken and Ng uses MATLAB's
    (numpy's ``"hazen"``), whose range is slightly wider, so a value at the threshold can differ.

    References
    ----------
    McCracken, M. W. and Ng, S. (2016). FRED-MD: A monthly database for macroeconomic research.
    *Journal of Business & Economic Statistics*, 34(4), 574-589.

    Examples
    --------
    >>> from skhetfa import OutlierMasker
    >>> OutlierMasker().fit_transform([[1.0], [2.0], [3.0], [4.0], [500.0]]).ravel()
    array([ 1.,  2.,  3.,  4., nan])
    """

    def __init__(self, threshold: float = 10) -> None:
        self.threshold = threshold

    def fit(self, X: PanelLike, y: SeriesLike | None = None) -> Self:
        """Estimate each series' median and interquartile range.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            The panel, with NaN for missing values.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        self._fit_panel(X)
        return self

    def fit_transform(self, X: PanelLike, y: SeriesLike | None = None) -> Array:
        """Fit to a panel, and return a copy of it with NaN in place of its outliers.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            The panel, with NaN for missing values.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_dates, n_series)
        """
        return self._mask_outliers(self._fit_panel(X).values)

    def transform(self, X: PanelLike) -> Array:
        """Return a copy of X with NaN in place of its outliers.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            Observations of the series seen in `fit`.

        Returns
        -------
        ndarray of shape (n_dates, n_series)
        """
        return self._mask_outliers(check_panel(self, X, reset=False).values)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @atomic_fit
    def _fit_panel(self, X: PanelLike) -> Panel:
        """Fit, and return the validated panel so that `fit_transform` validates once."""
        check_positive(self.threshold, "threshold")
        panel = check_panel(self, X, reset=True)
        scale = compute_robust_scale(panel.values)
        self.median_, self.iqr_, self.pegged_ = scale.median, scale.iqr, scale.degenerate
        self._max_deviation = scale.compute_threshold(self.threshold)
        return panel

    def _mask_outliers(self, X: Array) -> Array:
        values = X.copy(order="K")
        outlier_mask = values > self.median_ + self._max_deviation
        outlier_mask |= values < self.median_ - self._max_deviation
        np.copyto(values, np.nan, where=outlier_mask)
        return values
