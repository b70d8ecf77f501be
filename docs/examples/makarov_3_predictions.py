"""
Makarov and Papanikolaou: what the factors predict
==================================================

Section 5 of *Sources of Systematic Risk* regresses later returns, interest rates and macroeconomic
series on the factors. The sample here is 1963 to 2004, on which the factors are fitted, unless a
table says otherwise. Standard errors are Newey and West's, as in the paper; the library's default
ones are larger at long horizons.

Two inputs have no fetcher: :ref:`save them manually <other-files>` in the directory that
``SKHETFA_DATA`` names. Liu and Wu's yields substitute for the paper's Fama-Bliss bonds.
"""

import os
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skhetfa import HeteroskedasticFactorAnalysis, predictive_regression
from skhetfa.datasets import fetch_fred_md, fetch_french

regress = partial(predictive_regression, kernel="newey-west")
data_directory = Path(os.environ.get("SKHETFA_DATA", "."))
goyal = pd.read_csv(data_directory / "goyal_welch_monthly.csv", index_col=0, thousands=",")
goyal.index = pd.to_datetime(goyal.index.astype(str), format="%Y%m")
yields = pd.read_csv(data_directory / "liu_wu_zero_yields.csv", index_col=0, parse_dates=True)
market = fetch_french("F-F_Research_Data_Factors")["Mkt-RF"]
macro = fetch_fred_md("2026-02").levels

# %%
# The factors are those of :doc:`the first example <makarov_1_factors>`, summed by month over all
# years, and scaled to a standard deviation of one in the paper's sample.

daily = fetch_french("30_Industry_Portfolios_daily").drop(columns="Other")
model = HeteroskedasticFactorAnalysis(4, method="gmm", period="M", aggregate=True)
model.set_output(transform="pandas").fit(daily.loc["1963":"2004"])

correlations = model.summary().drop(columns="R2")
marker_industries = {"broad": "Hlth", "investment": "BusEq", "cyclical": "Clths", "input": "Mines"}
names = {correlations.loc[industry].idxmax(): name for name, industry in marker_industries.items()}
history = model.transform(daily).resample("MS").sum().rename(columns=names)[list(marker_industries)]
history /= history.loc["1963":"2004"].std()
factors = history.loc["1963":"2004"]

controls = pd.DataFrame(
    {
        "short rate": 100 * goyal["tbl"],
        "slope": 100 * (goyal["AAA"] - goyal["tbl"]),
        "default spread": 100 * (goyal["BAA"] - goyal["AAA"]),
        "dividend yield": np.log(goyal["D12"] / goyal["Index"]),
    }
)

# %%
# The market
# ----------
# Equation 9. The paper finds that the input factor predicts next month's excess return, with a
# stable coefficient, and more strongly in the second half of its sample.

rows = {}
for start, end in [(1951, 2004), (1963, 2004), (1963, 1983), (1984, 2004), (2005, 2021)]:
    predictor = history.loc[str(start) : str(end), "input"]
    rows[f"{start}-{end}"] = pd.concat(
        {
            name: regress(market, predictor, controls=extra_controls).summary().loc["input"]
            for name, extra_controls in {"alone": None, "with controls": controls}.items()
        }
    ).loc[:, ["coef", "t"]]
on_market = pd.DataFrame(rows).T
print(on_market.round(2).to_string())

# %%
# The factor predicts the market on the paper's sample, with similar coefficients in both halves.
# But the effect is weaker in the second half, and absent after 2004.
#
# Equations 10 and 11 refit the regression each month, against the historical mean return. As in the
# paper, the factor's loadings still come from the whole sample.

regression = regress(market, history.loc["1963":"2025", "input"])
spans = {"1984-2004": ("1984", "2004-11"), "2005-2025": ("2005", None)}
market_r2 = [100 * regression.out_of_sample_r2(start, end=end) for start, end in spans.values()]
print(pd.DataFrame({"paper's R2, %": ["0.5", ""], "ours": market_r2}, list(spans)).round(2))

# %%
# The line rises while the factor's forecast beats the mean. The loss after 2004 comes in 2008.

path = regression.out_of_sample_forecasts("1984")
gain = (path["actual"] - path["benchmark"]) ** 2 - (path["actual"] - path["forecast"]) ** 2
figure, ax = plt.subplots(figsize=(7, 3.2), layout="constrained")
ax.plot(gain.cumsum())
ax.axvline(pd.Timestamp("2005"), color="0.6", linestyle="--", label="End of the paper's sample")
ax.legend(loc="lower left")
ax.set(
    title="The input factor against the mean return", ylabel="Cumulative reduction in squared error"
)

# %%
# The factor against 49 industries
# --------------------------------
# Equation 12. In the paper no industry predicts the market once the factor is in the regression,
# and only Mines lowers the factor's own t statistic.

industries = fetch_french("49_Industry_Portfolios").loc["1963-07":"2004"]
industry_tvalues = {}
for name, industry in industries.items():
    alone = regress(market, industry, ar_lags=1)
    both = regress(market, industry, ar_lags=1, controls=factors["input"])
    industry_tvalues[name] = alone.tvalues[name], both.tvalues[name], both.tvalues["input"]
industry_tvalues = pd.DataFrame(
    industry_tvalues, index=["industry alone", "industry beside factor", "factor"]
).T
significant = industry_tvalues.abs() > 1.96
print(f"Significant at 5%, of 49:\n{significant.sum().to_string()}\n")
print(
    industry_tvalues[significant.iloc[:, :2].any(axis=1) | ~significant["factor"]]
    .round(2)
    .to_string()
)

# %%
# This nearly holds. The factor subsumes Steel, Mines and Oil, and only Mines makes the factor
# itself insignificant. Books stays significant, as is expected by chance in 49 tests at 5%.
#
# Bond returns
# ------------
# Equation 13: the return over a year on bonds of two to five years, less the one-year yield. The
# controls include Cochrane and Piazzesi's factor: the mean excess return projected on five forward
# rates. In the paper the input factor is significant at every maturity, with and without controls,
# and has the sign that it has for stocks.

prices = pd.DataFrame({years: -years * yields[str(12 * years)] for years in range(1, 6)})
forwards = -prices.diff(axis=1).fillna(prices).add_prefix("forward ")
excess = pd.DataFrame(
    {years: prices[years - 1] - (prices[years] - prices[1]).shift(12) for years in range(2, 6)}
)
one_year_ahead = {"horizon": 12, "outcome": "last"}
forward_regression = regress(excess.mean(axis=1), forwards.loc["1963":"2004"], **one_year_ahead)
bond_controls = controls.assign(CP=forwards @ forward_regression.params[forwards.columns])

rows = {}
for years, returns in excess.items():
    for name, predictor, extra_controls in [
        ("alone", factors["input"], None),
        ("with controls", factors["input"], bond_controls),
        ("alone, 2005-2021", history.loc["2005":"2021", "input"], None),
    ]:
        result = regress(returns, predictor, controls=extra_controls, **one_year_ahead)
        rows[f"{years} years", name] = result.summary().loc["input", ["coef", "t"]]
on_bonds = pd.DataFrame(rows).unstack().unstack([1, 2], sort=False)
print(on_bonds.round(2).to_string())

# %%
# All of that holds on the paper's sample. After it the coefficients are small and not significant.
#
# Interest rates
# --------------
# Equations 14 to 16 regress a series' change over k months on the four factors and on three lags
# of its monthly change. In equation 14 the series is a vector of three rates, so each has the lags
# of all three. The tables give t statistics, beside the sign that the paper reports.


def tabulate_responses(change, paper_signs, extra_controls=None, predictors=factors):
    result = regress(
        change,
        predictors,
        horizon=[1, 3, 6, 12],
        outcome="sum",
        ar_lags=3,
        controls=extra_controls,
        control_lags=3,
    )
    table = (
        result.tvalues.loc[list(marker_industries)]
        .round(1)
        .add_prefix("k = ")
        .rename_axis(columns=None)
    )
    return table.assign(paper=[paper_signs.get(name, "") for name in marker_industries])


changes = controls[["short rate", "slope", "default spread"]].diff()
paper_signs = {
    "short rate": {"investment": "+", "input": "+"},
    "slope": {},
    "default spread": {"broad": "-", "cyclical": "-"},
}
on_rates = pd.concat(
    {
        name: tabulate_responses(changes[name], signs, changes.drop(columns=name))
        for name, signs in paper_signs.items()
    }
)
print(on_rates.to_string())

# %%
# Each of the paper's four effects has its sign, and is significant at some horizon.
#
# Inflation, output and unemployment
# ----------------------------------

growth = 100 * np.log(macro[["CPIAUCSL", "INDPRO", "UNRATE"]]).diff()
inflation, output, unemployment = growth["CPIAUCSL"].diff(), growth["INDPRO"], growth["UNRATE"]
activity = pd.concat([output, macro["UNRATE"]], axis=1)
rises, falls = (dict.fromkeys(["broad", "investment", "cyclical"], sign) for sign in "+-")
tables = {
    "inflation": tabulate_responses(inflation, {"investment": "0", "input": "+"}, activity),
    "output": tabulate_responses(output, rises, inflation),
    "unemployment": tabulate_responses(unemployment, falls, inflation),
    "inflation, 2005-2024": tabulate_responses(inflation, {}, activity, history.loc["2005":"2024"]),
}
print(pd.concat(tables).to_string())

# %%
# The cyclical factor predicts output and unemployment at every horizon, as in the paper. The
# investment factor has the paper's signs too, but its effects last a year, and it is significant
# for next month's inflation, where the paper finds nothing (the 0). Two claims do not hold at the
# 5% level: that the broad factor predicts activity, and that the input factor predicts inflation.
# After 2004 the input factor does predict next month's.
#
# Equations 17 to 19 forecast next month's inflation out of sample, against its own three lags.

regression = regress(inflation, history.loc["1963":"2025", "input"], ar_lags=3)
inflation_r2 = [100 * regression.out_of_sample_r2(a, "controls", end=b) for a, b in spans.values()]
print(pd.DataFrame({"paper's R2, %": ["0.4", ""], "ours": inflation_r2}, list(spans)).round(2))

# %%
# Out of sample the input factor helps, and by more than in the paper.

plt.show()
