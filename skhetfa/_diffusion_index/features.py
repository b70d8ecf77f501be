"""The predictors of a diffusion-index regression, for any other regressor."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from skhetfa._diffusion_index.design import DesignBuilder
from skhetfa._diffusion_index.extraction import (
    Factors,
    FactorScores,
    extract_factors,
    make_factor_source,
)
from skhetfa._diffusion_index.lagged_panel import LaggedPanel
from skhetfa._diffusion_index.solvers.imputation import iter_imputations
from skhetfa._diffusion_index.specification import build_grid, check_factor_count
from skhetfa._diffusion_index.target_validation import check_labels
from skhetfa._forecast_data.layout import (
    check_column_names_preserved,
    check_not_renamed,
    parse_layout,
    resolve_horizon,
)
from skhetfa._linalg.arrays import Array
from skhetfa._stats.moments import is_varying
from skhetfa._utils.atomic_fit import atomic_fit
from skhetfa._utils.panel import Panel, check_panel
from skhetfa._utils.parameters import check_count
from skhetfa._utils.typing import PanelLike, SeriesLike
from skhetfa._utils.versioning import VersionedEstimator


class DiffusionIndexFeatures(TransformerMixin, VersionedEstimator):
    """Turn a forecast frame into factors at each lag, AR terms and controls.

    These are the predictors that :class:`DiffusionIndexRegressor` chooses among. Put this step
    before a forest or a penalized regression, to compare it on the same information. Read more in
    the :doc:`guide to forecasts </forecasts>`.

    Parameters
    ----------
    factors : transformer, "passthrough" or "auto", default="auto"
        The factor extractor. It is fitted on the panel's own columns and applied to
        each lag's. ``"auto"`` masks outliers and takes up to 8 principal components, or as many
        as `n_factors` asks. Only the components of an earlier step pass through it.
    n_factors : int, optional
        How many of the first factors to keep. By default all.

    Attributes
    ----------
    factors_ : transformer or "passthrough"
        The fitted source of the factors.
    n_factors_ : int
        The number of factors at each lag.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if they were all strings.

    References
    ----------
    Stock, J. H. and Watson, M. W. (2002). Macroeconomic forecasting using diffusion indexes.
    *Journal of Business & Economic Statistics*, 20(2), 147-162.

    Examples
    --------
    >>> from skhetfa import DiffusionIndexFeatures, make_forecast_data
    >>> from skhetfa.datasets import make_macro_panel
    >>> macro = make_macro_panel(random_state=0)
    >>> data = make_forecast_data(macro.data, macro.target, factor_lags=2, ar_lags=1)
    >>> DiffusionIndexFeatures(n_factors=1).fit(data.X).get_feature_names_out().tolist()
    ['factor1', 'factor1 (lag 1)', 'target (ar 0; h=1)']
    """

    def __init__(self, factors: Factors = "auto", *, n_factors: int | None = None) -> None:
        self.factors = factors
        self.n_factors = n_factors

    @atomic_fit
    def fit(self, X: PanelLike, y: SeriesLike | None = None) -> Self:
        """Extract the factors.

        Parameters
        ----------
        X : array-like of shape (n_origins, n_columns)
            A frame from :func:`make_forecast_data`, or a plain panel.
        y : array-like of shape (n_origins,), optional
            The outcomes, for supervised `factors`.

        Returns
        -------
        self
        """
        checked = check_panel(self, X, reset=True)
        check_column_names_preserved(X, y, len(checked.columns), self)
        layout = parse_layout(checked.columns)
        check_not_renamed(X, y, layout)
        resolve_horizon(None, layout, getattr(y, "name", None))  # raises if X and y disagree
        self._layout, self._has_names = layout, hasattr(X, "columns")
        panel = self._build_lagged_panel(checked)

        n_factors = self.n_factors
        n_factors = None if n_factors is None else check_count(n_factors, "n_factors", min_value=0)
        source, labels = make_factor_source(self.factors, n_factors), None
        if source.is_supervised and y is not None:
            labels = check_labels(y, X, len(panel.values)).to_numpy()
        scores = extract_factors(source, panel, labels)
        n_extracted = scores.get_factors(0).shape[1]
        self.n_factors_ = n_extracted if n_factors is None else n_factors
        check_factor_count(self.n_factors_, n_extracted)
        self.factors_ = "passthrough" if scores.transformer is None else scores.transformer
        n_ar_terms, n_controls = len(layout.ar_terms), len(layout.controls)
        grid = build_grid((self.n_factors_,), (panel.n_lags,), (n_ar_terms,), n_controls)
        self._builder = DesignBuilder(scores.transformer, grid, panel.mean_series_count)

        features = self._builder.build(panel, scores)
        complete = features[~np.isnan(features).any(axis=1)]
        if not len(complete):
            name = self.get_feature_names_out()[np.isnan(features).sum(axis=0).argmax()]
            raise ValueError(
                f"Every row of X has a missing value; {name!r} has most. Drop or fill it."
            )
        self._means = complete.mean(axis=0)
        # For imputation: a regression on the rows of R equals one on the rows of QR.
        centered = (complete - self._means) * is_varying(complete)
        self._triangular_factor = np.asarray(np.linalg.qr(centered, mode="r"))
        return self

    def transform(self, X: PanelLike) -> Array:
        """Return the factors at lag 0, at lag 1 and so on, then the AR terms and the controls.

        A missing value is imputed by regression on the row's other features, with a warning.

        Parameters
        ----------
        X : array-like of shape (n_origins, n_columns)
            The columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_origins, n_features)
        """
        panel = self._build_lagged_panel(check_panel(self, X, reset=False))
        scores = FactorScores(self._builder.transformer, panel)
        features = self._builder.build_for_prediction(panel, scores, np.arange(len(self._means)))
        centered = features - self._means
        for missing_mask, rows, slopes in iter_imputations(centered, self._triangular_factor):
            imputed = self._means[missing_mask] + np.nan_to_num(centered[rows]) @ slopes
            features[np.ix_(rows, missing_mask)] = imputed
        return features

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """Return the names of the columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, optional
            Only checked against the names seen in `fit`.

        Returns
        -------
        ndarray of str
        """
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # scikit-learn's checks
        return np.array(self._builder.list_names(self._layout, self.series_names_), object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _build_lagged_panel(self, panel: Panel) -> LaggedPanel:
        return LaggedPanel(
            panel.values, self._layout, self.series_names_, panel.index, self._has_names
        )
