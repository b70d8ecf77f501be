"""Forecasts from factors, their lags and the target's own past."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, RegressorMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skhetfa._diffusion_index.contributions import Groups, compute_contributions
from skhetfa._diffusion_index.estimation import fit_diffusion_index
from skhetfa._diffusion_index.extraction import Factors
from skhetfa._diffusion_index.factor_cache import FactorCache
from skhetfa._diffusion_index.lagged_panel import LaggedPanel
from skhetfa._diffusion_index.solvers.candidates import Selection
from skhetfa._diffusion_index.specification import Auto, Counts, validate_parameters
from skhetfa._diffusion_index.target_validation import (
    check_labels,
    warn_if_folds_leak,
    warn_if_labels_overlap,
    warn_if_undated_and_seasonal,
)
from skhetfa._forecast_data.layout import (
    check_column_names_preserved,
    check_not_renamed,
    get_recorded_horizon,
    parse_layout,
    resolve_horizon,
)
from skhetfa._linalg.arrays import Array
from skhetfa._stats.moments import compute_column_moments
from skhetfa._timeseries.seasonality import Seasonal
from skhetfa._utils.atomic_fit import atomic_fit
from skhetfa._utils.input_scale import check_input_scale
from skhetfa._utils.panel import check_panel
from skhetfa._utils.parameters import check_level
from skhetfa._utils.typing import PanelLike, SeriesLike
from skhetfa._utils.versioning import VersionedEstimator

_MIN_SCALE_OBSERVATIONS = 5  # the scale of fewer values is no evidence about the units of new ones


class DiffusionIndexRegressor(RegressorMixin, TransformerMixin, VersionedEstimator):
    """Regress an outcome on factors, their lags, AR terms and controls.

    This is the direct forecast of Stock and Watson (2002). The factors are fitted on the panel's
    own columns and applied to each lag's. :func:`make_forecast_data` builds X and y, and names
    the columns so that the regressor can identify their roles. Read more in the
    :doc:`guide to forecasts </forecasts>`.

    Parameters
    ----------
    factors : transformer, "passthrough" or "auto", default="auto"
        The factor extractor. ``"auto"`` masks outliers and extracts up to 8 principal components,
        or `n_factors` if it is set, with one iteration of imputation; the components of an earlier
        step are passed through. ``"passthrough"`` uses the columns unchanged. A transformer must
        transform each row independently. It receives y, and only the labeled rows, if it is a
        feature selector, if its `fit` requires y, or if its tags set ``target_tags.required``.
    horizon : int, optional
        By default it is read from the y or X of :func:`make_forecast_data`. Set it if both are
        arrays, for which it is 1.
    n_factors : int or sequence of int, optional
        How many of the first factors to use: an int is fixed and a sequence is searched. None
        searches 0 to 8 of the components that ``"auto"`` extracts, and takes all the factors of
        any other source. Columns that are passed through count from the left. 0 is an
        autoregression.
    factor_lags, ar_lags : int or sequence of int, optional
        The dates of the factors and of the target in the regression, counting the origin. None
        searches those that X holds.
    selection : {"average", "bic", "aic"}, default="average"
        ``"bic"`` and ``"aic"`` select one candidate. ``"average"`` averages them all.
        Every candidate is fitted on the same rows.
    robust : bool or "auto", default="auto"
        Give less weight to outliers and volatile periods, and limit the effect of outlying AR
        terms on a forecast. ``"auto"`` is True for ``"average"``, unless y rarely changes.
    half_life : float, None or "auto", default="auto"
        The age, in rows, at which a row's weight is halved. None weights all rows alike.
        ``"auto"`` is the larger of 240 and 30% of the rows for ``"average"``, and otherwise None.
    alpha : float or "auto", default="auto"
        The ridge penalty on the slopes of the whitened factors, on the scale of scikit-learn's
        ``Ridge``. ``"auto"`` grows with the horizon for ``"average"``, and is otherwise 0.
    volatility_half_life : float, None or "auto", default="auto"
        The half-life, in rows, of the moving average of absolute errors that scales the intervals.
        None assumes a constant error variance. ``"auto"`` is 6 for ``"average"``, and otherwise
        None.
    seasonal : bool or "auto", default="auto"
        Subtract calendar-month (or quarter) means, estimated in `fit`, from the predictors and the
        outcome, and add the outcome's back to each forecast. For ``"average"``, ``"auto"`` adjusts
        the columns in which an F test finds seasonality, if X has monthly or quarterly dates; it
        is otherwise False. True adjusts every column.
    purge : bool, default=True
        Ignore the labels of the last ``horizon - 1`` rows, which end after the next row's
        origin. That makes a plain ``TimeSeriesSplit`` safe for this estimator.

    Attributes
    ----------
    factors_ : transformer or "passthrough"
        The fitted source of the factors. Its input is seasonally adjusted.
    seasonal_series_ : list
        The names of the panel's series that are seasonally adjusted.
    seasonal_target_ : bool
        Whether forecasts include a seasonal term.
    n_factors_, factor_lags_, ar_lags_ : int
        The chosen specification or, for an average, the largest in it.
    coef_ : ndarray
        The slopes of the factors at lag 0, at lag 1 and so on, then of the AR terms, then of the
        controls. `summary` names them, and `contributions` says what they add to a forecast.
    intercept_ : float
        The constant.
    candidates_ : DataFrame
        Each candidate's ``n_factors``, ``factor_lags``, ``ar_lags`` and ``weight``.
    horizon_ : int
        The horizon.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if they were all strings.

    See Also
    --------
    backtest : Refit at every origin and compare models.
    forecast : Forecast from the latest origin.

    References
    ----------
    Stock, J. H. and Watson, M. W. (2002). Macroeconomic forecasting using diffusion indexes.
    *Journal of Business & Economic Statistics*, 20(2), 147-162.

    Examples
    --------
    >>> from skhetfa import DiffusionIndexRegressor, make_forecast_data
    >>> from skhetfa.datasets import make_macro_panel
    >>> macro = make_macro_panel(random_state=0)
    >>> data = make_forecast_data(macro.data, macro.target, factor_lags=2, ar_lags=3)
    >>> model = DiffusionIndexRegressor(n_factors=3, selection="bic").fit(data.X, data.y)
    >>> model.summary().index[:4].tolist()
    ['const', 'factor1', 'factor2', 'factor3']
    >>> model.predict_interval(data.predictors.tail(1), level=0.9).shape
    (1, 2)
    """

    backtest_input: ClassVar[Literal["unlabelled"]] = "unlabelled"

    def __init__(
        self,
        factors: Factors = "auto",
        *,
        horizon: int | None = None,
        n_factors: Counts = None,
        factor_lags: Counts = None,
        ar_lags: Counts = None,
        selection: Selection = "average",
        robust: bool | Auto = "auto",
        half_life: float | Auto | None = "auto",
        alpha: float | Auto = "auto",
        volatility_half_life: float | Auto | None = "auto",
        seasonal: Seasonal = "auto",
        purge: bool = True,
    ) -> None:
        self.factors = factors
        self.horizon = horizon
        self.n_factors = n_factors
        self.factor_lags = factor_lags
        self.ar_lags = ar_lags
        self.selection = selection
        self.robust = robust
        self.half_life = half_life
        self.alpha = alpha
        self.volatility_half_life = volatility_half_life
        self.seasonal = seasonal
        self.purge = purge

    @atomic_fit
    def fit(self, X: PanelLike, y: SeriesLike) -> Self:
        """Extract the factors and fit the regression.

        Parameters
        ----------
        X : array-like of shape (n_origins, n_columns)
            Rows in time order. One with a missing AR term, control or passed-through
            column is left out of the regression.
        y : array-like of shape (n_origins,)
            Each origin's outcome. A row with NaN informs the factors only.

        Returns
        -------
        self
        """
        checked = check_panel(self, X, reset=True)
        labels, layout = check_labels(y, X, len(checked.values)), parse_layout(checked.columns)
        check_not_renamed(X, y, layout)
        spec = validate_parameters(self.get_params(deep=False))
        horizon = resolve_horizon(spec.horizon, layout, labels.name) or get_recorded_horizon(X, y)
        if horizon is None:
            warn_if_labels_overlap(labels.to_numpy())
            horizon = 1
        warn_if_folds_leak(checked.index if isinstance(X, pd.DataFrame) else labels.index, horizon)
        if spec.seasonal == "auto" and not isinstance(X, pd.DataFrame):
            warn_if_undated_and_seasonal(labels)

        has_names = hasattr(X, "columns")
        panel = LaggedPanel(checked.values, layout, checked.columns, checked.index, has_names)
        self._model, _ = fit_diffusion_index(spec, panel, labels.to_numpy(), horizon, FactorCache())
        transformer, regression = self._model.builder.transformer, self._model.regression
        uses_every_column = transformer is None and regression.grid.largest[0] > 0
        if not uses_every_column:
            check_column_names_preserved(X, y, len(panel.columns), self)
        self._layout, self._has_names, self.horizon_ = layout, has_names, horizon
        self._series_moments = compute_column_moments(
            panel.get_series(0), complete=checked.complete
        )
        self.factors_ = "passthrough" if transformer is None else transformer
        seasonality = self._model.series_seasonality
        seasonal_positions = np.empty(0, int) if seasonality is None else seasonality.positions
        self.seasonal_series_ = layout.series_names[seasonal_positions].tolist()
        self.seasonal_target_ = self._model.target_seasonality.outcome is not None
        self.n_factors_, self.factor_lags_, self.ar_lags_ = regression.chosen
        self.coef_ = regression.coefficients[1 + regression.columns]
        self.intercept_ = float(regression.coefficients[0])
        return self

    @property
    def candidates_(self) -> pd.DataFrame:
        """Each candidate's specification and weight."""
        check_is_fitted(self)
        regression = self._model.regression
        columns = ["n_factors", "factor_lags", "ar_lags"]
        table = pd.DataFrame(regression.candidates, columns=columns)
        table["weight"] = regression.solution.candidate_weights
        return table.sort_values(columns, ignore_index=True)

    def predict(self, X: PanelLike) -> Array:
        """Forecast the outcome of each origin.

        A missing regressor is imputed by regression on the others, with a warning that names it.
        So are the factors of a date with almost no series.

        Parameters
        ----------
        X : array-like of shape (n_origins, n_columns)
            The columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_origins,)
        """
        panel = self._validate_rows(X)
        return self._model.predict(panel, self._model.compute_scores(panel))

    def predict_interval(
        self, X: PanelLike, level: float | Sequence[float] = 0.9, *, noise: bool = True
    ) -> Array:
        """Return normal intervals around the forecasts.

        Their variance adds that of the residuals, that of the coefficients (HAC), that of any
        imputed values and, for the factors of a `PCAFactorModel`, that of the factors themselves
        (Bai and Ng, 2006). By default the residuals' part follows volatility, as each row's AR
        terms and the last training errors show it.

        Parameters
        ----------
        X : array-like of shape (n_origins, n_columns)
            The columns seen in `fit`.
        level : float or sequence of float, default=0.9
            The probability of holding the outcome.
        noise : bool, default=True
            False leaves out the residual variance, to bound the outcome's conditional mean.

        Returns
        -------
        ndarray of shape (n_origins, 2), or (n_origins, 2, n_levels) for a sequence
            Lower and upper bounds.
        """
        levels = [check_level(value) for value in np.atleast_1d(np.asarray(level, object))]
        panel = self._validate_rows(X)
        scores = self._model.compute_scores(panel)
        bounds = self._model.predict_intervals(panel, scores, levels, noise=noise)
        return bounds if np.ndim(level) else bounds[:, :, 0]

    def contributions(self, X: PanelLike, groups: Groups | None = None) -> pd.DataFrame:
        """Split each forecast among the series, the AR terms, the controls and a constant.

        Each part is the effect of a predictor's distance from its training mean, over all its
        lags. A missing value or a masked outlier contributes nothing: the predictors that impute
        it get its effect. The constant is the forecast with the other values at their means.
        Predictors are seasonally adjusted first, and a seasonal target has a column ``seasonal``.

        Parameters
        ----------
        X : array-like of shape (n_origins, n_columns)
            The columns seen in `fit`.
        groups : dict or Series, optional
            Each series' group, such as ``FredData.groups``. The parts of a group are summed, and
            so are the AR terms. A series that is not listed keeps its own column.

        Returns
        -------
        DataFrame
            A row for each origin, which sums to its forecast.
        """
        panel = self._validate_rows(X)
        return compute_contributions(self._model, panel, self._series_moments.mean, groups)

    def transform(self, X: PanelLike) -> Array:
        """Return the factors of each origin that the regression uses.

        Parameters
        ----------
        X : array-like of shape (n_origins, n_columns)
            The columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_origins, n_factors_)
        """
        panel = self._validate_rows(X)
        return self._model.compute_scores(panel).get_factors(0)[:, : self.n_factors_].astype(float)

    def summary(self) -> pd.DataFrame:
        """Return each term's coefficient, standard error, t statistic and normal p-value.

        Errors are White's at horizon 1 and Newey and West's beyond. They take the factors and
        the candidates' weights as given.

        Returns
        -------
        DataFrame
        """
        check_is_fitted(self)
        regression = self._model.regression
        names = ["const", *self._list_regressor_names()]
        estimates = {"coef": regression.coefficients, "se": regression.standard_errors}
        table = pd.DataFrame(estimates, names).iloc[[0, *(1 + regression.columns)]]
        t_values = table["coef"] / table["se"]
        return table.assign(t=t_values, pvalue=2 * (-t_values.abs()).map(NormalDist().cdf))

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
        return np.array(self._list_regressor_names()[: self.n_factors_], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _validate_rows(self, X: PanelLike) -> LaggedPanel:
        checked, layout = check_panel(self, X, reset=False), self._layout
        panel = LaggedPanel(
            checked.values, layout, self.series_names_, checked.index, self._has_names
        )
        moments = self._series_moments
        scale = moments.scale * (moments.counts >= _MIN_SCALE_OBSERVATIONS)
        check_input_scale(panel.get_series(0), moments.mean, scale, layout.series_names)
        return panel

    def _list_regressor_names(self) -> list[str]:
        return self._model.builder.list_names(self._layout, self.series_names_)
