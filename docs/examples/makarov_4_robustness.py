"""
Makarov and Papanikolaou: the robustness checks
===============================================

*Sources of Systematic Risk* reports, without tables, that its results are robust to other windows
and lags, other sets of industries, and other controls and measures of activity. This example tests
each on 1963 to 2004. One input has no fetcher: :ref:`save it manually <other-files>` in the
directory that ``SKHETFA_DATA`` names.
"""

import os
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone

from skhetfa import HeteroskedasticFactorAnalysis, diagnostics, predictive_regression
from skhetfa.datasets import fetch_fred_md, fetch_french
from skhetfa.exceptions import IdentificationWarning

regress = partial(predictive_regression, kernel="newey-west")
daily = fetch_french("30_Industry_Portfolios_daily").loc["1963":"2004"].drop(columns="Other")
market = fetch_french("F-F_Research_Data_Factors")["Mkt-RF"]

# %%
# The baseline is the fit of :doc:`the first example <makarov_1_factors>`, summed over each month.

model = HeteroskedasticFactorAnalysis(4, method="gmm", period="M", aggregate=True)
model.set_output(transform="pandas").fit(daily)

correlations = model.summary().drop(columns="R2")
marker_industries = {"broad": "Hlth", "investment": "BusEq", "cyclical": "Clths", "input": "Mines"}
names = {correlations.loc[industry].idxmax(): name for name, industry in marker_industries.items()}
factors = model.transform(daily).resample("MS").sum().rename(columns=names)[list(marker_industries)]
factors /= factors.std()


def compare_with_baseline(others):
    """Match other monthly factors with the baseline's, and predict the market with their input."""
    match = diagnostics.align_factors(factors, others)
    input_factor = match.transform(others)["input"]
    return {**match.correlations, "t of input": regress(market, input_factor).tvalues["input"]}


# %%
# Windows and lags
# ----------------
# The paper's local covariances span six months, with two Bartlett lags. It finds similar results
# with three months or a year, and with 3, 5 or 10 lags. The table gives each factor's correlation
# with the baseline's, and the t statistic with which the input factor predicts the market.

rows = {"baseline": compare_with_baseline(factors)}
for setting, values in {"window": (3, 12), "bartlett_lags": (3, 5, 10)}.items():
    for value in values:
        refit = clone(model).set_params(**{setting: value})
        rows[f"{setting}={value}"] = compare_with_baseline(
            refit.fit_transform(daily).resample("MS").sum()
        )
by_setting = pd.DataFrame(rows).T
print(by_setting.round(2).to_string())

# %%
# This holds for both windows and for up to five lags. With ten, the broad and the cyclical factor
# mix. The input factor, and its prediction of the market, are robust to every setting.
#
# Forty-nine industries
# ---------------------
# This example uses their monthly returns, so volatility is measured over two years instead of six
# months. The same fit of the 29 industries isolates that effect. Monthly returns identify
# volatility poorly, and the fits warn that their rotation is not identified. The second table is
# invariant to the rotation: it gives the R² of each baseline factor on all four of the other fit.

monthly_model = HeteroskedasticFactorAnalysis(4, method="gmm", period=4, window=6, bartlett_lags=0)
rows, spans = {}, {}
for count in (30, 49):
    monthly = fetch_french(f"{count}_Industry_Portfolios").loc["1963":"2004"].drop(columns="Other")
    with warnings.catch_warnings(action="ignore", category=IdentificationWarning):
        others = monthly_model.set_output(transform="pandas").fit_transform(monthly)
    name = f"{monthly.shape[1]} industries, monthly"
    rows[name], spans[name] = (
        compare_with_baseline(others),
        diagnostics.project_factors(factors, others).correlations ** 2,
    )
by_panel, spanned = pd.DataFrame(rows).T, pd.DataFrame(spans).T
print(by_panel.round(2).to_string(), spanned.round(2).to_string(), sep="\n\n")

# %%
# This holds in part. The investment and input factors are reproduced by the 48 industries (all but
# ``Other``), but the input factor does not predict the market at the 5% level. The broad and
# cyclical factors lie only partly in the span of the new four.
#
# Other controls and measures of activity
# ---------------------------------------
# Equation 16 again, six months ahead: with three interest rates among the controls, with payrolls
# for employment, and with GDP for output. The table gives t statistics. The paper's signs are
# positive for the first three factors, and negative for unemployment.

data_directory = Path(os.environ.get("SKHETFA_DATA", "."))
goyal = pd.read_csv(data_directory / "goyal_welch_monthly.csv", index_col=0, thousands=",")
goyal.index = pd.to_datetime(goyal.index.astype(str), format="%Y%m")
rates = 100 * goyal.eval("slope = AAA - tbl\nspread = BAA - AAA")[["tbl", "slope", "spread"]]
growth = (
    100 * np.log(fetch_fred_md("2026-02").levels[["CPIAUCSL", "INDPRO", "UNRATE", "PAYEMS"]]).diff()
)
inflation = growth[["CPIAUCSL"]].diff()
gdp = 100 * np.log(fetch_fred_md("2026-02", frequency="quarterly").levels["GDPC1"]).diff()

regress_cumulative = partial(regress, outcome="sum", ar_lags=3, control_lags=3)
with_rates = inflation.join(rates)
results = {
    "output, with rates": regress_cumulative(
        growth["INDPRO"], factors, horizon=6, controls=with_rates
    ),
    "unemployment, with rates": regress_cumulative(
        growth["UNRATE"], factors, horizon=6, controls=with_rates
    ),
    "payrolls": regress_cumulative(growth["PAYEMS"], factors, horizon=6, controls=inflation),
    "GDP": regress_cumulative(
        gdp.to_period("Q"), factors.resample("QS").sum().to_period("Q"), horizon=2
    ),
}
on_activity = pd.DataFrame(
    {name: fit.tvalues[list(marker_industries)] for name, fit in results.items()}
).T
print(on_activity.round(1).to_string())

# %%
# The first three factors have the paper's signs. The cyclical one stays significant for output,
# payrolls and GDP. With the rates among the controls, no factor is significant for unemployment.
