"""An online covariance estimator, and the risk measures that follow from its forecasts."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skhetfa._covariance.factor_covariance import FactorCovariance, check_dense, compute_root
from skhetfa._covariance.forecaster import CovarianceForecaster, HalfLives
from skhetfa._covariance.solvers.low_rank import evaluate_gaussian
from skhetfa._covariance.validation import check_horizon
from skhetfa._covariance.weights import (
    BenchmarkLike,
    WeightsLike,
    compute_active_weights,
    get_portfolio_names,
)
from skhetfa._decomposition.factor_analysis.solvers.screening import detect_levels
from skhetfa._linalg.arrays import Array, invert_or_zero
from skhetfa._risk.dates import DateHistory
from skhetfa._risk.initialization import FactorSpec, fit_latent_factors, fit_observed_factors
from skhetfa._risk.series_roles import SeriesRoles, list_cash_names, list_observed_factor_names
from skhetfa._risk.validation import check_confidence_level, convert_row_to_frame
from skhetfa._stats.moments import compute_column_moments
from skhetfa._utils.atomic_fit import atomic_fit
from skhetfa._utils.limits import MAX_SIMULATED_VALUES, check_limit
from skhetfa._utils.names import make_factor_names
from skhetfa._utils.panel import Panel, check_panel, describe_names
from skhetfa._utils.parameters import (
    Seed,
    check_count,
    check_flags,
    check_generator,
    check_positive,
)
from skhetfa._utils.typing import PanelLike
from skhetfa._utils.versioning import VersionedEstimator
from skhetfa._utils.warn import warn
from skhetfa.exceptions import SpecificationWarning

_MIN_LEVELS_CHECK_ROWS = 31  # fewer rows cannot distinguish prices from returns
_MAX_HALF_LIFE = 1_000_000
_RISK_MEASURES = pd.Index(["volatility", "value_at_risk", "expected_shortfall"])


class FactorRiskModel(VersionedEstimator):
    """Forecast the covariance of returns, and update the forecast with each observation.

    The forecast is ``B' F B + D R D``, with time-varying loadings, factor covariance, idiosyncratic
    volatilities and idiosyncratic correlations. The returns may have missing values, listings,
    delistings, trading halts, price errors and more series than observations. The interface is that
    of scikit-learn's covariance estimators, but no dense matrix is formed unless `covariance_` or
    `precision_` is read. See :doc:`/howto/daily-risk` and :doc:`/methods/risk`.

    Parameters
    ----------
    factors : "auto", int, transformer or list of column names, default="auto"
        ``"auto"`` is one latent factor, ``market``; the idiosyncratic correlations represent the
        rest. An int means ``HeteroskedasticFactorAnalysis(factors, rotation=None)``. A transformer
        is fitted on the screened rows of the first call, and its factors are tracked from there.
        A list names the columns of X that are observed factors. They keep their names and units,
        and remain series that a portfolio can hold.
    horizon : int, default=1
        `covariance_` is the mean covariance of this many future rows: the holding period. For
        the covariance of their sum, which differs across time zones, see `forecast`.
    volatility_half_life : float, default=12
        In rows. Variances combine exponential averages at several multiples of this half-life.
    loadings_half_life : float, default=75
        In rows, for the regression of each series on the factors.
    correlation_half_life : float, default=250
        In rows, for the correlations of the idiosyncratic returns.
    calibrate : bool, default=True
        Correct the underestimation of optimized portfolios' risk with an additional factor,
        ``uniform``, whose variance is the recent excess of the minimum-variance portfolio's
        realized over its forecast variance. All series must have the same unit.
    cash : list of column names, optional
        Riskless series, such as bills and pegged currencies. They have zero variance, and zeros in
        `precision_`, and do not affect the other series.

    Attributes
    ----------
    covariance_, precision_ : ndarray of shape (n_series, n_series)
        The mean covariance of the next `horizon` rows, and its inverse.
    location_ : ndarray of shape (n_series,)
        Each series' long-run mean.
    factors_ : estimator or None
        The fitted transformer, if `factors` is an int or a transformer.
    last_date_ : date or None
        The last date processed, if the rows had dates.
    series_names_ : Index
        The current series, of any type.
    n_features_in_ : int
        Their number.
    feature_names_in_ : ndarray of str
        Their names, if they are all strings.

    See Also
    --------
    backtest_risk : Compare covariance estimators out of sample.

    References
    ----------
    .. [1] Zumbach, G. (2004). Volatility processes and volatility forecast with long memory.
       Quantitative Finance, 4(1), 70-86.
    .. [2] Menchero, J., Orr, D. J. and Wang, J. (2011). The Barra US equity model (USE4):
       methodology notes. MSCI.
    .. [3] Shepard, P. G. (2009). Second order risk. arXiv:0908.2455.

    Examples
    --------
    >>> from skhetfa import FactorRiskModel
    >>> from skhetfa.datasets import make_heteroskedastic_factors
    >>> returns = make_heteroskedastic_factors(500, 10, 2).data
    >>> risk = FactorRiskModel().fit(returns[:-1]).partial_fit(returns[-1:])
    >>> risk.covariance_.shape
    (10, 10)
    >>> weights = np.full(10, 0.1)
    >>> risk.forecast(21, cumulative=True).decompose(weights).index.tolist()
    ['market', 'uniform', 'specific']
    >>> risk.compute_risk_measures(weights, horizon=10).index.tolist()
    ['volatility', 'value_at_risk', 'expected_shortfall']
    """

    series_names_: pd.Index

    def __init__(
        self,
        factors: FactorSpec = "auto",
        *,
        horizon: int = 1,
        volatility_half_life: float = 12,
        loadings_half_life: float = 75,
        correlation_half_life: float = 250,
        calibrate: bool = True,
        cash: Sequence[Hashable] | None = None,
    ) -> None:
        self.factors = factors
        self.horizon = horizon
        self.volatility_half_life = volatility_half_life
        self.loadings_half_life = loadings_half_life
        self.correlation_half_life = correlation_half_life
        self.calibrate = calibrate
        self.cash = cash

    @atomic_fit
    def fit(self, X: PanelLike, y: None = None) -> Self:
        """Discard any previous state and process a history of returns.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series)
            Returns, oldest date first, with NaN for missing values.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        half_lives = self._validate_half_lives()
        self._store_forecast_parameters()
        panel = check_panel(self, X, reset=True)
        self._is_labelled = hasattr(X, "columns")
        observed_names = list_observed_factor_names(self.factors)
        roles = SeriesRoles.from_names(panel.columns, list_cash_names(self.cash), observed_names)
        self._roles, risky_panel = roles, roles.select_risky(panel)
        self._dates = DateHistory().extend(panel.index)
        _warn_if_prices(risky_panel)

        if observed_names:
            factor_indices = roles.risky_indices[roles.factor_indices]
            initial_model, self.factors_ = fit_observed_factors(risky_panel, factor_indices), None
        else:
            initial_model, self.factors_ = fit_latent_factors(
                self.factors, risky_panel, self._is_labelled
            )
        self._n_latent_factors = len(initial_model.components)
        forecaster = CovarianceForecaster(initial_model, half_lives, track_errors=True)
        self._forecaster = forecaster.update(risky_panel)
        self.last_date_ = self._dates.last_date
        return self

    @atomic_fit
    def partial_fit(self, X: PanelLike, y: None = None) -> Self:
        """Process the next rows. The state does not depend on how they are batched.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series), or a Series with one row's returns
            Rows after `last_date_`, with the frequency, unit and series of the fitted model. If
            they are rejected, the model is unchanged.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        X = convert_row_to_frame(X)
        if not hasattr(self, "_forecaster"):
            return self.fit(X)
        if self._validate_half_lives() != self._forecaster.half_lives:
            raise ValueError("The half-lives have changed since fit. Call fit to apply them.")
        if tuple(list_cash_names(self.cash)) != self._roles.declared_cash:
            raise ValueError(f"cash={self.cash!r} has changed since fit. Call fit to apply it.")
        self._store_forecast_parameters()
        panel = self._validate_new_rows(X)
        self._dates = self._dates.extend(panel.index)
        risky_panel = self._roles.select_risky(panel)
        self._forecaster = self._forecaster.update(risky_panel, reject_scale_errors=True)
        self.last_date_ = self._dates.last_date
        return self

    @atomic_fit
    def reindex(self, columns: Iterable[Hashable]) -> Self:
        """Drop, add or reorder series.

        Retained series keep their state. A new series starts from a conservative prior, based on
        the volatilities of the others.

        Parameters
        ----------
        columns : list of names
            The series from now on, or their positions if the model was fitted on an array.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        names = pd.Index(columns)
        if names.has_duplicates:
            raise ValueError(f"columns repeats {describe_names(names[names.duplicated()])}.")
        self._roles, risky_indices = self._roles.reindex(
            self.series_names_, names, self._is_labelled
        )
        self._forecaster = self._forecaster.select_series(risky_indices)
        header = pd.DataFrame(np.empty((0, len(names))), columns=names)
        validate_data(self, header, skip_check_array=True)
        self.series_names_ = names if self._is_labelled else pd.RangeIndex(len(names))
        return self

    def forecast(self, horizon: int = 1, *, cumulative: bool = False) -> FactorCovariance:
        """Forecast the covariance of a future row, in factor form.

        Parameters
        ----------
        horizon : int, default=1
            The row to forecast: 1 is the next.
        cumulative : bool, default=False
            Forecast the covariance of the sum of the next `horizon` rows, a holding period. It
            includes the lagged covariances of asynchronous markets, and excludes closed days.

        Returns
        -------
        FactorCovariance
            In the unit of X, and labelled if `fit` received a DataFrame.
        """
        covariance = self._forecast_risky_series(horizon, cumulative)
        factor_names = self.series_names_[self._roles.factor_indices].tolist()
        if not factor_names:
            factor_names = [*self._latent_factor_names, *["uniform"] * self._calibrate]
        return self._roles.expand_covariance(covariance, factor_names, self._labels)

    @property
    def covariance_(self) -> Array:
        """The mean covariance of the next `horizon` rows, computed on each access."""
        return self._insert_cash_axes(np.asarray(self._forecast_mean_covariance().to_dense()))

    @property
    def precision_(self) -> Array:
        """The inverse of `covariance_`, computed on each access."""
        covariance = self._forecast_mean_covariance()
        check_dense(len(covariance))
        precision = covariance.solve(np.eye(len(covariance)))
        return self._insert_cash_axes((precision + precision.T) / 2)

    @property
    def location_(self) -> Array:
        """Each series' long-run mean; 0 for cash and for a series with no history."""
        self._check_ready()
        return self._roles.insert_cash(self._forecaster.location)

    def get_precision(self) -> Array:
        """Return `precision_`, as scikit-learn's covariance estimators do.

        Returns
        -------
        ndarray of shape (n_series, n_series)
        """
        return self.precision_

    def mahalanobis(self, X: PanelLike) -> Array:
        """Return each row's squared Mahalanobis distance from `location_` under `covariance_`.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series), or a Series with one row's returns
            Returns. Missing values are marginalized, and cash is excluded.

        Returns
        -------
        ndarray of shape (n_dates,)
        """
        return self._evaluate_gaussian(X)[0]

    def score(self, X: PanelLike, y: None = None) -> float:
        """Return the mean normal log-likelihood of the rows under `location_` and `covariance_`.

        Parameters
        ----------
        X : array-like of shape (n_dates, n_series), or a Series with one row's returns
            Returns. Missing values are marginalized, cash is excluded, and the model is unchanged.
        y : None
            Ignored.

        Returns
        -------
        float
        """
        return float(self._evaluate_gaussian(X)[1].mean())

    def compute_risk_measures(
        self,
        weights: WeightsLike,
        level: float = 0.99,
        *,
        horizon: int = 1,
        benchmark: BenchmarkLike = None,
    ) -> pd.Series | pd.DataFrame:
        """Compute the volatility, value at risk and expected shortfall of portfolios.

        The return has a skewed Student's t distribution with mean 0, whose degrees of freedom and
        skewness are estimated from the model's past forecast errors.

        Parameters
        ----------
        weights : dict, or array-like of shape (n_series,) or (n_series, n_portfolios)
            Aligned by name if they and the model have names. An omitted series has weight 0.
        level : float, default=0.99
            The confidence level, in [0.5, 1).
        horizon : int, default=1
            The holding period, in rows.
        benchmark : name of a series, dict or array-like of shape (n_series,), optional
            Measure ``weights - benchmark``, so that ``volatility`` is the tracking error.

        Returns
        -------
        Series, or DataFrame with a row for each portfolio
            ``volatility``; ``value_at_risk``, the loss that is exceeded with probability
            ``1 - level``; and ``expected_shortfall``, the mean loss beyond it. Losses are positive,
            in the unit of the returns times that of the weights.
        """
        measures = self._compute_risk_measures(weights, level, horizon, benchmark)
        if (portfolio_names := get_portfolio_names(weights)) is None:
            return pd.Series(measures[0], _RISK_MEASURES.view())
        return pd.DataFrame(measures, portfolio_names, _RISK_MEASURES.view())

    def value_at_risk(
        self, weights: WeightsLike, level: float = 0.99, *, horizon: int = 1
    ) -> float | pd.Series | Array:
        """Return the loss that a portfolio exceeds with probability ``1 - level``.

        Parameters
        ----------
        weights, level, horizon
            As in `compute_risk_measures`.

        Returns
        -------
        float, or Series or array with a value for each portfolio
            Positive for a loss, in the unit of the returns times that of the weights.
        """
        _, losses, _ = self._compute_risk_measures(weights, level, horizon, None).T
        if isinstance(weights, pd.DataFrame):
            return pd.Series(losses, weights.columns, name="value_at_risk")
        return float(losses[0]) if get_portfolio_names(weights) is None else losses

    def simulate(self, n_paths: int, horizon: int = 1, *, random_state: Seed = 0) -> Array:
        """Draw paths of returns with heavy tails and volatility clustering.

        The sum of the first h steps has mean 0 and covariance ``forecast(h, cumulative=True)``.
        For h > 1, volatility clustering makes its tails slightly heavier than those of
        `compute_risk_measures`.

        Parameters
        ----------
        n_paths : int
            The number of paths.
        horizon : int, default=1
            The number of rows in each path.
        random_state : int, Generator, RandomState or None, default=0
            Seeds the draws.

        Returns
        -------
        ndarray of shape (n_paths, horizon, n_series)
            The series are in the order of `series_names_`.
        """
        self._check_ready()
        n_paths, horizon = check_count(n_paths, "n_paths"), check_horizon(horizon, cumulative=True)
        size = n_paths * horizon * len(self.series_names_)
        check_limit(size, MAX_SIMULATED_VALUES, "simulated values", "Draw the paths in batches.")
        rng = check_generator(random_state)
        paths = self._forecaster.simulate(n_paths, horizon, rng, calibrate=self._calibrate)
        return self._roles.insert_cash(paths)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _labels(self) -> pd.Index | None:
        return self.series_names_ if self._is_labelled else None

    @property
    def _latent_factor_names(self) -> list[str]:
        if self.factors_ is None and self._n_latent_factors == 1:
            return ["market"]
        return make_factor_names(self._n_latent_factors).tolist()

    def _validate_half_lives(self) -> HalfLives:
        half_lives = []
        for name in ("volatility_half_life", "loadings_half_life", "correlation_half_life"):
            half_life = check_positive(getattr(self, name), name)
            if not 1 <= half_life <= _MAX_HALF_LIFE:
                raise ValueError(
                    f"{name} must be from 1 to {_MAX_HALF_LIFE:,} rows; got {half_life}."
                )
            half_lives.append(half_life)
        return HalfLives(*half_lives)

    def _store_forecast_parameters(self) -> None:
        """Copy the parameters that forecasts read, so that `set_params` changes no result."""
        check_flags(self, "calibrate")
        self._horizon = check_horizon(self.horizon, cumulative=True)
        self._calibrate = bool(self.calibrate)

    def _validate_new_rows(self, X: PanelLike) -> Panel:
        try:
            return check_panel(self, X, reset=False, squared=True)
        except ValueError as error:
            if self._is_labelled and not self.series_names_.equals(getattr(X, "columns", None)):
                hint = "If the series or their order changed, call reindex first."
                error.args = (f"{error}\n{hint}",)
            raise

    def _check_ready(self) -> None:
        if not hasattr(self, "_forecaster"):
            check_is_fitted(self)
        self._forecaster.check_ready()

    def _forecast_risky_series(self, horizon: int, cumulative: bool) -> FactorCovariance:
        """Return the filter's unlabelled forecast, which excludes cash."""
        self._check_ready()
        return self._forecaster.forecast(
            horizon, cumulative, self._latent_factor_names, None, calibrate=self._calibrate
        )

    def _forecast_mean_covariance(self) -> FactorCovariance:
        self._check_ready()
        return self._forecaster.forecast_mean(
            self._horizon, self._latent_factor_names, None, calibrate=self._calibrate
        )

    def _insert_cash_axes(self, matrix: Array) -> Array:
        return self._roles.insert_cash(self._roles.insert_cash(matrix).T).T

    def _evaluate_gaussian(self, X: PanelLike) -> tuple[Array, Array]:
        """Return each row's squared Mahalanobis distance and log-density."""
        panel = check_panel(self, convert_row_to_frame(X), reset=False, squared=True)
        covariance = self._forecast_mean_covariance()
        centered = self._roles.select_risky(panel).values - self._forecaster.location
        return evaluate_gaussian(compute_root(covariance), covariance.noise_variance, centered)

    def _compute_risk_measures(
        self, weights: WeightsLike, level: float, horizon: int, benchmark: BenchmarkLike
    ) -> Array:
        """Return a matrix with a row for each portfolio and the columns `_RISK_MEASURES`."""
        check_confidence_level(level)
        covariance = self._forecast_risky_series(horizon, cumulative=True)
        active_weights = compute_active_weights(
            weights, benchmark, self._labels, len(self.series_names_)
        )[self._roles.is_risky]
        # A portfolio's skewness depends on its correlation with the market, the last column.
        portfolios = np.column_stack([active_weights, self._forecaster.market_weights])
        products = covariance.dot(portfolios)
        volatilities = np.sqrt(np.maximum((portfolios * products).sum(axis=0), 0.0))
        correlations = (
            portfolios[:, -1] @ products * invert_or_zero(volatilities) / volatilities[-1]
        )
        distribution = self._forecaster.estimate_distribution()
        value_at_risk = volatilities * distribution.compute_value_at_risk(level, correlations)
        shortfall = volatilities * distribution.compute_expected_shortfall(level, correlations)
        return np.column_stack([volatilities, value_at_risk, shortfall])[:-1]


def _warn_if_prices(panel: Panel) -> None:
    if len(panel.index) < _MIN_LEVELS_CHECK_ROWS:
        return
    if detect_levels(panel.values, compute_column_moments(panel.values, complete=panel.complete)):
        warn("The series look like prices. Pass returns: X.pct_change().", SpecificationWarning)
