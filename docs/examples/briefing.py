"""
A GDP briefing from the New York Fed's vintages
===============================================

One dynamic factor model tracks the nowcast of US growth in 2016Q4 through weekly vintages, and
then gives a fan chart and a projection table. The first official estimate, on 27 January 2017,
was 1.9% at an annual rate.

The files have no fetcher: :ref:`save them manually <other-files>` in the directory that
``SKHETFA_DATA`` names.
"""

import os
from pathlib import Path
from zipfile import ZipFile

import matplotlib.pyplot as plt
import pandas as pd

from skhetfa import DynamicFactorModel, forecast_path, plot
from skhetfa.datasets import prepare_panel

# %%
# The vintages
# ------------
#
# The specification gives each series' transformation and category. Growth rates become log
# differences in percent, and the quarterly ones are annualized.

data_directory = Path(os.environ.get("SKHETFA_DATA", "."))
spec = pd.read_csv(data_directory / "nyfed_spec.csv", index_col="SeriesID").query("Model == 1")
tcodes = spec["Transformation"].map({"lin": 1, "chg": 2, "pch": 5, "pca": 5})
multipliers = spec["Transformation"].map({"lin": 1, "chg": 1, "pch": 100, "pca": 400})

with ZipFile(data_directory / "nyfed_vintages.zip") as archive:
    dates = pd.to_datetime([Path(name).stem for name in archive.namelist()]).to_series()
    weekly_dates = dates.sort_index()["2016-09-30":"2016-12-23"].resample("W").last().dropna()
    levels = {
        date: pd.read_csv(archive.open(f"{date}.csv"), index_col=0, parse_dates=True)[spec.index]
        for date in weekly_dates.dt.strftime("%Y-%m-%d")
    }
prepared = {date: prepare_panel(frame, tcodes) for date, frame in levels.items()}
vintages = {date: vintage.data * multipliers for date, vintage in prepared.items()}
first, latest = min(vintages), max(vintages)

# %%
# The nowcast tracker
# -------------------
#
# The model is fitted once, at the start of the quarter. Each bar is the impact of one category's
# releases since the previous vintage.

model = DynamicFactorModel(quarterly=prepared[first].quarterly).fit(vintages[first])
groups = spec["Category"].str.capitalize()
history = model.track_nowcast(vintages, "GDPC1", "2016Q4", groups=groups)
print(history[["nowcast", "std"]].tail(3).round(2).to_string())
plot.nowcast_history(history, top=6).set_ylabel("GDP growth in 2016Q4, % a year")

# %%
# The fan chart
# -------------

panel, gdp = vintages[latest], prepared[latest].levels["GDPC1"].dropna().rename("GDP")
options = {"code": 5, "steps": 9}
path = forecast_path(model, panel, gdp, units="annualized", **options)
plot.fan(path)

# %%
# The projection table
# --------------------
#
# Annual-average growth depends on seven quarterly growth rates, so its intervals come from their
# joint distribution. ``simulate`` gives the probability of any other event.

table = forecast_path(model, panel, gdp, units="annual_average", **options)
print(table.round(1).to_string())

paths = model.simulate(panel, steps=12, n_paths=10_000)
future = model.forecast(panel, steps=12).mean.index[-12:]
is_quarter_end = (future.year == 2017) & (future.month % 3 == 0)
contracts = paths[:, is_quarter_end, panel.columns.get_loc("GDPC1")] < 0
probability = (contracts[:, 1:] & contracts[:, :-1]).any(axis=1).mean()
print(f"Probability of two consecutive quarters of falling GDP in 2017: {probability:.0%}")
plt.show()
