"""Pair the information at each forecast origin with the outcome that followed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from skhetfa._forecast_data.lags import Outcome
from skhetfa._forecast_data.mixed_frequency import align_mixed_frequencies
from skhetfa._forecast_data.origin import Origin, build_origins
from skhetfa._forecast_data.publication import Delays, check_ragged_edge
from skhetfa._forecast_data.spec import ForecastDataSpec, build_spec
from skhetfa._timeseries.calendar import describe_span, locate_span
from skhetfa._utils.panel import describe_row
from skhetfa._utils.parameters import check_count
from skhetfa._utils.typing import ColumnName, DateLike, PanelLike, SeriesLike

if TYPE_CHECKING:
    from sklearn.model_selection import TimeSeriesSplit


@dataclass(frozen=True, eq=False, repr=False)
class ForecastData:
    """Predictors and outcomes, with one row for each forecast origin.

    :func:`make_forecast_data` returns it.

    Attributes
    ----------
    spec : ForecastDataSpec
        The validated arguments from which the rows are derived. It is not part of the public API.

    Examples
    --------
    >>> import pandas as pd
    >>> from skhetfa import make_forecast_data
    >>> months = pd.period_range("2020-01", periods=8, freq="M")
    >>> data = make_forecast_data(pd.DataFrame({"z": range(8)}, months), "z", horizon=2)
    >>> X, y = data.as_of("2020-04")
    >>> y
    2020-01    1.5
    2020-02    2.5
    Freq: M, Name: z (mean; h=2), dtype: float64
    """

    spec: ForecastDataSpec

    @property
    def predictors(self) -> pd.DataFrame:
        """The predictors at every origin whose lags exist, up to the panel's last row."""
        return self.spec.predictors

    @property
    def outcomes(self) -> pd.Series:
        """The outcome of each row of `predictors`, or NaN if it is unknown."""
        return self.spec.outcomes

    @property
    def target(self) -> str:
        """The name of the series to forecast."""
        return self.spec.target_name

    @property
    def horizon(self) -> int:
        """The target's periods from an origin to the end of its outcome."""
        return self.spec.horizon

    @property
    def outcome(self) -> Outcome:
        """How the outcome is computed from the target, as in :func:`make_forecast_data`."""
        return self.spec.outcome

    @property
    def X(self) -> pd.DataFrame:
        """The predictors at the origins whose outcome is known."""
        return self.predictors.iloc[self.spec.labeled_positions]

    @property
    def y(self) -> pd.Series:
        """The known outcomes."""
        return self.outcomes.iloc[self.spec.labeled_positions]

    @property
    def dates(self) -> pd.Index:
        """The date on which each origin's outcome ends."""
        return self.spec.outcome_dates

    def cv(self, n_splits: int = 5, **options: int | None) -> "TimeSeriesSplit":
        """Return folds in which every training label is known at the first test origin.

        Parameters
        ----------
        n_splits : int, default=5
            The number of folds.
        **options
            Passed to :class:`~sklearn.model_selection.TimeSeriesSplit`. `gap` is
            ``horizon - 1`` plus the target's delay, and may only be raised.

        Returns
        -------
        TimeSeriesSplit
            A splitter that leaks no outcome to any model.
        """
        from sklearn.model_selection import TimeSeriesSplit

        min_gap = self.spec.effective_horizon - 1
        gap = check_count(options.pop("gap", min_gap), "gap", min_value=min_gap)
        return TimeSeriesSplit(n_splits, gap=gap, **options)

    def as_of(
        self, origin: DateLike, *, unlabelled: bool = False, window: int | None = None
    ) -> tuple[pd.DataFrame, pd.Series]:
        """Return the rows and labels that were known at an origin.

        Parameters
        ----------
        origin : date or label
            The last row at or before it is the origin: ``"1990"`` is the end of 1990.
        unlabelled : bool, default=False
            Keep every row up to the origin, with y NaN where it was unknown. Such rows inform
            the factors of a :class:`DiffusionIndexRegressor`; a search cannot score them.
        window : int, optional
            Keep at most this many labeled rows, the latest.

        Returns
        -------
        X : DataFrame
            The predictors.
        y : Series
            The outcomes that had been published by the origin.
        """
        index = self.outcomes.index
        position = locate_span(index, None, origin).stop - 1
        if position < 0:
            raise ValueError(f"{origin!r} is before the first origin, {describe_row(index[0])}.")
        window = None if window is None else check_count(window, "window")
        X, y = self.spec.build_sample_frames(*self.spec.select_sample(position, window))
        return (X.copy(), y) if unlabelled else (X[y.notna()], y.dropna())

    def list_origins(self, start: DateLike | None, end: DateLike | None) -> list[Origin]:
        """Return the origins of a :func:`backtest`.

        Parameters
        ----------
        start : date or label
            The first origin.
        end : date, label or None
            The last origin. None is the last whose outcome is known.

        Returns
        -------
        list of Origin
        """
        index, labeled_stop = self.outcomes.index, int(self.spec.labeled_positions[-1]) + 1
        labeled_span = describe_span(index[:labeled_stop])
        if start is None:
            raise TypeError(
                f"backtest needs start, the first origin. The origins run from {labeled_span}; "
                "leave enough rows before start for the first fit."
            )
        positions = locate_span(index, start, end)
        if end is None:
            positions = range(positions.start, labeled_stop)
        if not positions:
            raise ValueError(
                f"No origin lies between start={start!r} and end={end!r}: those of {self.target!r} "
                f"with an outcome run from {labeled_span}."
            )
        return build_origins(self.spec, positions)

    def get_latest_origin(self) -> Origin:
        """Return the origin from which :func:`forecast` forecasts.

        Returns
        -------
        Origin
            The last row of `predictors`.
        """
        return build_origins(self.spec, range(len(self.outcomes))[-1:])[0]

    def __repr__(self) -> str:
        return (
            f"ForecastData({self.outcomes.name!r}, {self.predictors.shape[1]} columns, "
            f"origins {describe_span(self.outcomes.index)})"
        )


def make_forecast_data(
    panel: PanelLike,
    target: SeriesLike | ColumnName,
    *,
    horizon: int = 1,
    outcome: Outcome = "mean",
    factor_lags: int = 1,
    ar_lags: int = 0,
    controls: PanelLike | ColumnName | None = None,
    delays: Delays = None,
    month: int | None = None,
    trend_half_life: float | None = None,
) -> ForecastData:
    """Pair the information at each forecast origin with the outcome that followed it.

    Row t holds only values published by t. Lags, AR terms and controls are columns whose names
    encode their role, such as ``INDPRO (lag 2; h=3)``. Read more in the
    :doc:`guide to backtesting </howto/forecasting-without-look-ahead>`.

    Parameters
    ----------
    panel : DataFrame or array of shape (n_dates, n_series)
        Consecutive periods, oldest first, with NaN for missing values. In daily data, short runs
        of days on which neither the panel nor the target has a value are dropped as holidays. In
        monthly data, a quarterly value is moved to its quarter's last month.
    target : Series, array or column name
        The one-period series z. A Series is aligned by period, an array by position. Its values
        outside the panel's span are not used, so truncating the panel holds out the rest. A
        quarterly target on a monthly panel gives one row a quarter: `factor_lags` then counts
        months, and `horizon` and `ar_lags` quarters.
    horizon : int, default=1
        Periods ahead, h. If the target has a publication lag, 0 is a nowcast and -1 a backcast of
        the period before; the outcome is then that one value.
    outcome : {"mean", "sum", "last", "change"}, default="mean"
        y at origin t: the mean of z over t+1 to t+h, their sum, z at t+h, or their mean less z
        at t. With ``"change"``, AR terms are differences of z, and results have a column ``base``
        to add. Where z at t is missing, they use its last value.
    factor_lags : int, default=1
        Dates of the panel in each row, counting t itself.
    ar_lags : int, default=0
        Dates of the target in each row, counting t itself.
    controls : DataFrame, Series, array or column names, optional
        Regressors dated t that enter every regression and not the factors. Columns named here
        are removed from the panel.
    delays : dict or "edge", optional
        The publication lag of each series, control and the target, by name, in rows of the panel
        after the end of its period. Other columns have none. Row t holds each one's latest value
        known at t, and AR terms and changes start from the target's. ``"edge"`` counts the
        missing values at each column's end, and needs a ragged edge; a column with more than 12
        is discontinued, and gets the longest lag of the others. An affine copy of the target has
        at least the target's lag. Beside a quarterly target, so has every quarterly column that
        is not named here.
    month : {1, 2, 3}, optional
        For a quarterly target, the month of the quarter in which the origins lie. By default it
        is that of the panel's last row. With another, the latest origin lies before that row.
    trend_half_life : float, optional
        Add the target's exponentially weighted mean, with this half-life in its own periods, as
        a control that has the target's publication lag. Use 12 for monthly inflation, whose mean
        drifts. With ``"change"``, the control is that mean less z at t.

    Returns
    -------
    ForecastData
        `X` and `y` for any regressor, with `cv` and `as_of`.

    Examples
    --------
    >>> import pandas as pd
    >>> from skhetfa import make_forecast_data
    >>> panel = pd.DataFrame({"z": [1.0, 2, 4, 8, 16], "x": [5.0, 6, 7, 8, 9]})
    >>> data = make_forecast_data(panel, "z", horizon=2, ar_lags=2)
    >>> data.X.join(data.y)
         z    x  z (ar 0; h=2)  z (ar 1; h=2)  z (mean; h=2)
    1  2.0  6.0            2.0            1.0            6.0
    2  4.0  7.0            4.0            2.0           12.0
    """
    inputs, is_quarterly = align_mixed_frequencies(panel, target, controls)
    if isinstance(delays, str) and delays == "edge":
        check_ragged_edge(inputs)
    spec = build_spec(
        inputs,
        is_quarterly=is_quarterly,
        horizon=horizon,
        outcome=outcome,
        factor_lags=factor_lags,
        ar_lags=ar_lags,
        delays=delays,
        month=month,
        trend_half_life=trend_half_life,
    )
    spec.predictors  # noqa: B018  (build the frame once, before any worker needs it)
    return ForecastData(spec)
