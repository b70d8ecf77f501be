"""Tell the user which returns the covariance filter has left out."""

import numpy as np

from skhetfa._covariance.solvers.constants import MIN_OBSERVATIONS, SCALE_ERROR_THRESHOLD
from skhetfa._covariance.solvers.screening import ReturnScreener, ScreenedReturns
from skhetfa._covariance.validation import detect_scale_mismatch
from skhetfa._utils.panel import Panel, describe_names, describe_row
from skhetfa._utils.warn import warn
from skhetfa.exceptions import OutlierWarning, StaleDataWarning

_MAX_LISTED = 4
_MIN_UNIT_CHECK_ROWS = 5  # fewer rows cannot distinguish smaller units from a holiday
_REPORTED_RUN_LENGTH = 20
_CASH_ADVICE = "Declare a riskless or pegged series with FactorRiskModel(cash=[...])"


class ScreeningReport:
    """The latest price error and trading halt of each series, and the rows in other units."""

    def __init__(self, panel: Panel) -> None:
        self.panel, self.n_rows = panel, 0
        self.price_error_rows: dict[int, int] = {}
        self.halt_rows: dict[int, int] = {}
        self.scale_error_rows: list[int] = []

    def record(self, screened: ScreenedReturns) -> None:
        """Add the panel's next rows."""
        for latest_rows, mask in (
            (self.price_error_rows, screened.jumps.is_price_error),
            (self.halt_rows, screened.stale_run_lengths == _REPORTED_RUN_LENGTH),
        ):
            rows, columns = divmod(np.flatnonzero(mask), mask.shape[1])
            latest_rows.update(zip(columns.tolist(), (self.n_rows + rows).tolist(), strict=True))
        self.scale_error_rows.extend(self.n_rows + screened.jumps.is_scale_error.nonzero()[0])
        self.n_rows += len(screened.centered)

    def check_no_scale_errors(self) -> None:
        """Raise if a row is in other units than the rows before it."""
        if self.scale_error_rows:
            raise ValueError(
                f"{self._describe_scale_errors()} Pass them in the same units, percent or "
                "fractions. If the returns are correct, call fit on the whole history."
            )

    def check_units(self, screener: ReturnScreener) -> None:
        """Compare the whole panel with the screener's state before it, and raise or warn."""
        recent_magnitudes = screener.jumps.magnitudes[0]
        if message := detect_scale_mismatch(
            self.panel.values, screener.prior_mean, recent_magnitudes
        ):
            if len(self.panel.index) >= _MIN_UNIT_CHECK_ROWS:
                raise ValueError(message)
            warn(f"{message} Ignore this on a holiday.", OutlierWarning)

    def issue_warnings(self, screener: ReturnScreener) -> None:
        """Warn once for each kind of problem, given the screener's state after the last row."""
        if self.scale_error_rows:
            warn(
                f"{self._describe_scale_errors()} Those rows were treated as missing. Check that "
                "they are in the same units as the others.",
                OutlierWarning,
            )
        if self.price_error_rows:
            warn(
                "Some returns look like price errors. They were left out if the price reversed, "
                f"and capped otherwise. The latest: {self._list_cells(self.price_error_rows)}. "
                "Set the incorrect ones to NaN.",
                OutlierWarning,
            )
        if self.halt_rows:
            warn(
                f"Runs of {_REPORTED_RUN_LENGTH} or more equal returns were treated as missing, as "
                f"in a trading halt. The latest: {self._list_cells(self.halt_rows)}. "
                f"{_CASH_ADVICE}, or set the returns of a halt to NaN.",
                StaleDataWarning,
            )
        is_constant = (screener.stale_runs.run_length >= _REPORTED_RUN_LENGTH) & (
            screener.n_observations < MIN_OBSERVATIONS
        )
        if is_constant.any():
            warn(
                f"The returns of {describe_names(self.panel.columns[is_constant])} have never "
                f"varied, so they get the volatility of a new listing. {_CASH_ADVICE}.",
                StaleDataWarning,
            )

    def _describe_scale_errors(self) -> str:
        dates = [describe_row(self.panel.index[row]) for row in self.scale_error_rows[:_MAX_LISTED]]
        return (
            f"At {_join_items(dates, len(self.scale_error_rows))}, most returns in X are over "
            f"{SCALE_ERROR_THRESHOLD:g} times their series' recent mean absolute return."
        )

    def _list_cells(self, rows: dict[int, int]) -> str:
        columns = sorted(rows, key=rows.__getitem__, reverse=True)[:_MAX_LISTED]
        names, index = self.panel.columns, self.panel.index
        cells = [f"{describe_names(names[[j]])} at {describe_row(index[rows[j]])}" for j in columns]
        return _join_items(cells, len(rows))


def _join_items(items: list[str], n_total: int) -> str:
    return ", ".join(items) + (f" and {n_total - len(items)} more" if n_total > len(items) else "")
