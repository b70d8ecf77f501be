"""The base class of the transformers that extract factors from a panel."""

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skhetfa._decomposition.validation import check_factors, check_series_overlap
from skhetfa._forecast_data.layout import check_column_names_preserved, check_no_lagged_columns
from skhetfa._linalg.arrays import Array
from skhetfa._utils.names import make_factor_names
from skhetfa._utils.panel import Panel, check_panel
from skhetfa._utils.typing import PanelLike, SeriesLike
from skhetfa._utils.versioning import VersionedEstimator


class FactorTransformer(TransformerMixin, VersionedEstimator):
    """Base class of the transformers from a panel with missing values to factors."""

    n_components_: int
    series_names_: pd.Index

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the names of the factors.

        Parameters
        ----------
        input_features : array-like of str, optional
            Only validated against the names seen in `fit`.

        Returns
        -------
        ndarray of str
            ``factor1``, ``factor2`` and so on.
        """
        # Called for its validation of input_features, which scikit-learn does not export.
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return make_factor_names(self.n_components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _validate_training_panel(
        self, X: PanelLike, y: SeriesLike | None, *, check_overlap: bool = True
    ) -> Panel:
        """Validate the input of `fit`, and record its column names."""
        panel = check_panel(self, X, reset=True, min_rows=2)
        if not isinstance(panel.columns, pd.RangeIndex):
            check_no_lagged_columns(panel.columns.tolist(), self)
        check_column_names_preserved(X, y, len(panel.columns), self)
        if check_overlap:
            check_series_overlap(panel)
        return panel

    def _validate_factors(self, factors: PanelLike) -> Array:
        """Validate the input of `inverse_transform`."""
        check_is_fitted(self)
        return check_factors(factors, make_factor_names(self.n_components_).tolist())

    def _build_summary(self, correlations: Array, r_squared: Array) -> pd.DataFrame:
        """Tabulate the k x N correlations of factors and series, and each series' R²."""
        factor_names = make_factor_names(len(correlations))
        table = pd.DataFrame(correlations.T, index=self.series_names_, columns=factor_names)
        return table.assign(R2=r_squared)
