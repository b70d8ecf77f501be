"""
Nowcasts of US and euro-area GDP
================================

A dynamic factor model follows US growth through the first months of the pandemic, from FRED-MD's
vintages as they were published. It then nowcasts the euro area through the recession of 2008-09,
on the panel of Bańbura and Modugno (2014), and is compared with a diffusion-index regression.

The euro-area files have no fetcher: :ref:`save them manually <other-files>` in the directory that
``SKHETFA_DATA`` names.
"""

import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skhetfa import DiffusionIndexRegressor, DynamicFactorModel, backtest, make_forecast_data, plot
from skhetfa.datasets import fetch_fred_md

# %%
# The US in 2020
# --------------
#
# The model is fitted once, on the vintage of February 2020. GDP is annualized log growth. It comes
# from a later vintage of FRED-QD, truncated at the last quarter that had been published.

gdp = 400 * np.log(fetch_fred_md("2026-02", frequency="quarterly").levels["GDPC1"]).diff()
published = {"2020-02": "2019-12", "2020-03": "2019-12", "2020-04": "2019-12"}
published |= {"2020-05": "2020-03", "2020-06": "2020-03", "2020-07": "2020-03"}
vintages = {name: fetch_fred_md(name) for name in published}
series = vintages["2020-02"].data.columns  # later vintages replace one
panels = {
    name: vintages[name].data["1960":].reindex(columns=series).assign(gdp=gdp[:last])
    for name, last in published.items()
}
model = DynamicFactorModel(quarterly=["gdp"]).fit(panels["2020-02"])

rows = {}
for name, panel in panels.items():
    forecast = model.forecast(panel, steps=5)
    rows[name] = [table.at["2020-06-01", "gdp"] for table in (forecast.mean, forecast.std)]
print(pd.DataFrame(rows, ["nowcast of 2020Q2", "standard deviation"]).round(1).to_string())
print(f"The outcome was {gdp['2020-06-01']:.1f}.")

# %%
# The nowcast was closest to the outcome in May. As activity rebounded in the next two vintages, it
# was revised up too far.
#
# The vintage of May added April's data. The news decomposition attributes the revision to groups.

news = model.news(panels["2020-04"], panels["2020-05"], series="gdp", date="2020Q2")
ax = plot.news(news, groups=vintages["2020-05"].groups)
ax.set_xlabel("GDP growth in 2020Q2, % a year")

# %%
# A refit on the whole sample needs no dummies for 2020. Each month's weight is the inverse of its
# variance, so the pandemic has little influence on the parameters.

latest = fetch_fred_md("2026-02").data["1960":].assign(gdp=gdp)
model = DynamicFactorModel(quarterly=["gdp"]).fit(latest)
ax = plt.subplots(figsize=(7, 3), layout="constrained")[1]
ax.semilogy(model.row_weights_, linewidth=0.8)
ax.set_ylabel("Weight of the month")
mean, std = model.forecast_total(latest, "gdp", steps=[2])
print(f"Nowcast of 2026Q1 from January's data: {mean:.1f}, standard deviation {std:.1f}")

# %%
# The euro area in 2008-09
# ------------------------
#
# Each nowcast is made in the quarter's second month, after a refit. Publication lags are those at
# the end of the file, and two months for GDP. This panel helped to tune the dynamic
# model's defaults, so the comparison is biased in its favor.

data_directory = Path(os.environ.get("SKHETFA_DATA", "."))
levels = pd.read_csv(
    data_directory / "euro_area_monthly.csv", index_col=0, parse_dates=True
).astype(float)
is_logged = pd.read_csv(data_directory / "euro_area_series.csv", index_col=0)["log_trans"][
    levels.columns
]
levels.loc[:, is_logged] = 100 * np.log(levels.loc[:, is_logged])
monthly = levels.diff()
quarters = pd.read_csv(data_directory / "euro_area_quarterly.csv", index_col=0, parse_dates=True)
growth = 400 * np.log(quarters["gdp"]).diff()

delays = monthly[::-1].isna().cummin().sum().to_dict() | {"gdp": 2}
data = make_forecast_data(
    monthly, growth, horizon=0, month=2, factor_lags=3, ar_lags=1, delays=delays
)
models = {"DFM": DynamicFactorModel(warm_start=True), "DI": DiffusionIndexRegressor()}
result = backtest(models, data, start="2005", level=0.9)
print(result.scores(benchmark="DI")[["n", "rmse", "coverage", "dm_pvalue"]].round(2).to_string())
plot.forecasts(result).set_ylabel("Euro-area GDP growth, % a year")
plt.show()
