"""
Makarov and Papanikolaou: the United Kingdom
============================================

Section 6 of *Sources of Systematic Risk* finds the same four factors in 27 UK industries, built
from the London Share Price Database. The fourth predicts inflation, the FTSE index and gilts.

**Our data are much weaker than the paper's.** They are members of the FTSE 100 of 2015, so every
stock is a large **survivor**. The 20 sectors are equally weighted, and **model-labeled**: a
language model assigned each ticker from its knowledge of the company. The inputs have no fetcher:
:ref:`save them manually <other-files>` in the directory that ``SKHETFA_DATA`` names.
"""

import os
import warnings
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skhetfa import HeteroskedasticFactorAnalysis, diagnostics, plot, predictive_regression
from skhetfa.datasets import read_fred_md
from skhetfa.exceptions import HeywoodWarning

regress = partial(predictive_regression, kernel="newey-west")
data_directory = Path(os.environ.get("SKHETFA_DATA", "."))
index = pd.read_csv(data_directory / "ftse_index.csv", index_col=0, parse_dates=True)["FTSE"]
prices = pd.read_csv(data_directory / "ftse_prices.csv.gz", index_col=0, parse_dates=True)
macro = read_fred_md(data_directory / "uk_md_raw.csv").levels

# %%
# The sectors
# -----------
# The file has price errors, so a daily price ratio beyond 1.5 is treated as missing.

SECTORS = {
    "Mining": "AAL ANTO BLT FRES GLEN RIO RRS",
    "Oil": "BG BP RDSB",
    "Food, household": "ABF RB ULVR",
    "Drink, tobacco": "BATS DGE IMT SAB",
    "Health": "AZN GSK HIK SHP SN",
    "Utilities": "CNA NG SSE SVT UU",
    "Construction": "BDEV BKG CRH TW",
    "Manufacturing": "GKN JMAT MNDI SMIN",
    "Aerospace": "BA MGGT RR",
    "Technology": "ARM SGE",
    "Telecoms": "BT.A ISAT VOD",
    "Media": "ITV PSON REL SKY WPP",
    "Services": "AHT BAB CPI EXPN GFS ITRK RMG",
    "Wholesale": "BNZL TPK WOS",
    "Retail": "BRBY DC KGF MKS MRW NXT SBRY SPD TSCO",
    "Travel, leisure": "CCL CPG EZJ IAG IHG TUI WTB",
    "Banks": "BARC HSBA LLOY RBS STAN",
    "Insurance": "ADM AV DLG LGEN OML PRU RSA SL STJ",
    "Other finance": "ADN HL III LSE SDR",
    "Real estate": "BLND HMSO INTU LAND",
}
trading = prices[prices.index.isin(index.index)].rename(
    columns=lambda name: name.removesuffix(".L")
)
ratios = trading / trading.shift()
stocks = 100 * (ratios.where(ratios.gt(1 / 1.5) & ratios.lt(1.5)) - 1)
daily = pd.DataFrame(
    {name: stocks[tickers.split()].mean(axis=1) for name, tickers in SECTORS.items()}
)
daily = daily.loc["1990":]
monthly = daily.resample("MS").sum()
market = 100 * index.resample("MS").last().pct_change() - macro["LIBOR_3mth"].shift() / 12

# %%
# The factors
# -----------
# The paper describes each factor by the industries on which it loads. We write those descriptions
# as four portfolios, and match each with one factor. The first sample ends with the paper's. In
# the longer one, a factor nearly replicates the mining sector, so its Heywood warning is ignored.


def compute_spread(long, short):
    return monthly[long].mean(axis=1) - monthly[short].mean(axis=1)


staples = ["Food, household", "Drink, tobacco"]
described = pd.DataFrame(
    {
        "market": market[monthly.index],
        "investment": compute_spread(["Technology", "Manufacturing", "Aerospace"], staples),
        "cyclical": compute_spread(["Manufacturing", "Construction"], ["Utilities", "Health"]),
        "input": compute_spread(["Mining", "Oil"], list(SECTORS)),
    }
)

factors, rows = {}, {}
for end in ("2004", "2015"):
    model = HeteroskedasticFactorAnalysis(4, method="gmm", period="M", aggregate=True)
    with warnings.catch_warnings(action="ignore", category=HeywoodWarning):
        estimates = model.set_output(transform="pandas").fit_transform(daily.loc[:end])
    estimates = estimates.resample("MS").sum()
    match = diagnostics.align_factors(described.loc[:end], estimates)
    factors[f"1990-{end}"], rows[f"1990-{end}"] = (
        match.transform(estimates / estimates.std()),
        match.correlations,
    )
portfolio_correlations = pd.DataFrame(rows).T
print(portfolio_correlations.round(2).to_string())

ax = plot.loadings(factors["1990-2015"].apply(monthly.corrwith), sort=True)
ax.images[0].colorbar.set_label("Correlation, 1990-2015")

# %%
# To 2004, two factors resemble the investment and the cyclical one, but none the input factor or
# the market. So the regressions on that sample's "input" factor below do not test the paper's
# claim. An input factor appears once the sample includes the commodity boom after 2004: the
# plot shows each sector's correlation with the factors of the longer sample. There the "input"
# factor is mostly mining, and the "market" factor is one of defensive sectors.
#
# The index and gilts
# -------------------
# Next month's excess returns on the input factor. The index excludes dividends. The gilt's return
# is computed from the ten-year yield, which starts in December 1993, as that of a bond at par.
# That yield behaves as a monthly average, whose next change is partly known at the month's end, so
# we also skip a month.

rate = macro["BGS_10yrs_yld"] / 100
annuity = (1 - (1 + rate) ** -10) / rate
gilt = 100 * (rate.shift() / 12 - annuity * rate.diff()) - macro["LIBOR_3mth"].shift() / 12

rows = {}
for name, returns, horizon in [
    ("index", market, 1),
    ("gilt", gilt, 1),
    ("gilt, a month on", gilt, 2),
]:
    for sample, table in factors.items():
        result = regress(returns, table["input"], horizon=horizon, outcome="last")
        rows[name, sample] = result.summary().loc["input", ["coef", "t"]]
on_returns = pd.DataFrame(rows).T
print(on_returns.round(2).to_string())

# %%
# In the longer sample the input factor predicts gilts with the paper's sign. For the index it has
# that sign too, but is not significant.
#
# Inflation
# ---------
# Equation 15, with and without the three-month and ten-year yields. Prices are not seasonally
# adjusted, so inflation is measured from the mean of its calendar month. The table gives t
# statistics.

inflation = 100 * np.log(macro["CPI_ALL"]).diff().loc[:"2015"]
change = (inflation - inflation.groupby(inflation.index.month).transform("mean")).diff()
activity = pd.concat([100 * np.log(macro["IOP_PROD"]).diff(), macro["UNEMP_RATE"]], axis=1)
with_yields = activity.join(macro[["LIBOR_3mth", "BGS_10yrs_yld"]])

regress_cumulative = partial(
    regress, change, horizon=[1, 3, 6, 12], outcome="sum", ar_lags=3, control_lags=3
)
tables = {
    (sample, name): regress_cumulative(table, controls=controls).tvalues.loc[["cyclical", "input"]]
    for sample, table in factors.items()
    for name, controls in {"without yields": activity, "with yields": with_yields}.items()
}
on_inflation = pd.concat(tables).add_prefix("k = ").rename_axis(columns=None)
print(on_inflation.round(1).to_string())

# %%
# In the longer sample the input factor predicts inflation at three of the four horizons, with and
# without yields. The cyclical factor does not. So the paper's findings for inflation and gilts
# appear in these data only with the years after its own, and that for the index does not.

plt.show()
