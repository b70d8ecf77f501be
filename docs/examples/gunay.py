"""
Günay: panel size, criterion and evaluation sample
==================================================

Mahmut Günay, *Forecasting Turkish Industrial Production Growth With Static Factor Models*
(International Econometric Review 7(2), 2015), compares three panels, seven criteria, two forecast
equations and two horizons, on two evaluation samples. This example runs that grid on FRED-MD and on
Turkish data.

The paper finds that the criteria select different numbers of factors, which change as the sample
grows, that the effect of the panel's size depends on that number, and that the models rank
differently in its two samples.

**Neither is the paper's panel**, so we compare findings and not errors. The Turkish file has no
fetcher: :ref:`save it manually <other-files>` in the directory that ``SKHETFA_DATA`` names.
"""

import os
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skhetfa import (
    BacktestResult,
    BaiNgSelector,
    DiffusionIndexRegressor,
    PCAFactorModel,
    backtest,
    make_forecast_data,
    plot,
)
from skhetfa.datasets import fetch_fred_md
from skhetfa.exceptions import FactorCountWarning

# %%
# The grid
# --------
# DI has the current factors alone. DI-AR-Lag lets the BIC select up to three lags of the factors
# and six of the target, counting the origin, and the benchmark is that equation with no factors.
# ``selection="bic"`` is the paper's least-squares forecast, and not the library's default.
# Standardization, the count, the factors and the lags are all re-estimated at each origin.
#
# The paper allows 4, 7 and 9 factors in its three panels. Several criteria often select that
# maximum, as the plots show, so its warning is suppressed.

CRITERIA = ["PC1", "PC2", "PC3", "IC1", "IC2", "IC3", "BIC3"]
LIMITS = {"small": 4, "medium": 7, "large": 9}


def run_grid(panels, growth, start, end):
    forecasts = []
    for size, panel in panels.items():
        models = {"AR": DiffusionIndexRegressor(n_factors=0, selection="bic")}
        for criterion in CRITERIA:
            factors = PCAFactorModel(BaiNgSelector(criterion, max_components=LIMITS[size]))
            for equation, lags in {"DI": {"factor_lags": 1, "ar_lags": 0}, "DI-AR-Lag": {}}.items():
                model = DiffusionIndexRegressor(factors, selection="bic", **lags)
                models[f"{equation} {criterion}"] = model
        data = [
            make_forecast_data(panel, growth, horizon=h, factor_lags=3, ar_lags=6) for h in (3, 12)
        ]
        with warnings.catch_warnings(action="ignore", category=FactorCountWarning):
            forecasts.append(backtest(models, {size: data}, start=start, end=end).forecasts)
    return BacktestResult(pd.concat(forecasts))


def tabulate_relative_rmse(result, samples):
    table = result.scores("AR", samples).drop("AR", level="model").reset_index()
    table[["equation", "criterion"]] = table["model"].str.split(expand=True)
    rows, columns = ["horizon", "equation", "criterion"], ["period", "data"]
    table = table.pivot_table("relative_rmse", rows, columns, sort=False)
    return table.sort_index()[list(samples)]


def summarize_findings(table):
    rows = {}
    for horizon in (3, 12):
        errors = table.loc[horizon]
        first, second = (errors[name].unstack([0, 1]) for name in table.columns.unique("period"))
        rows[f"h = {horizon}"] = {
            "best in the first sample": ", ".join(first.idxmin()),
            "best in the second": ", ".join(second.idxmin()),
            "rank correlation of the samples": round(first.corr(second, "spearman"), 2),
            "models that beat AR in both, of 42": ((first < 1) & (second < 1)).sum(),
        }
    return pd.DataFrame(rows)


def plot_counts(result):
    _, axes = plt.subplots(3, figsize=(8, 7), sharex=True, layout="constrained")
    models = [f"DI {criterion}" for criterion in CRITERIA]
    for ax, size in zip(axes, LIMITS, strict=True):
        plot.selection_history(result, models=models, data=size, horizon=3, ax=ax)
        ax.set_title(f"{size.title()} panel")
        ax.label_outer()


# %%
# FRED-MD
# -------
# Like the paper's, the small panel has 22 headline series, and the medium one 63 with their main
# components. The large one is the whole vintage. Estimation starts in 1993.

fred = fetch_fred_md("2019-09").data.loc["1993":"2018"]
headlines = """INDPRO CUMFNS RPI DPCERA3M086SBEA RETAILx AMDMNOx BUSINVx UMCSENTx PAYEMS UNRATE
    CLAIMSx HOUST M2SL BUSLOANS FEDFUNDS GS10 BAAFFM TWEXMMTH VXOCLSx CPIAUCSL OILPRICEx PPICMM"""
components = """IPFINAL IPCONGD IPDCONGD IPNCONGD IPBUSEQ IPMAT IPMANSICS W875RX1 CMRMTSPLx ACOGNO
    ANDENOx AMDMUOx ISRATIOx USGOOD MANEMP USCONS SRVPRD USGOVT CE16OV CLF16OV UEMPMEAN AWHMAN HWI
    PERMIT M1SL REALLN NONREVSL TB3MS GS1 GS5 AAA BAA T10YFFM EXJPUSx EXUSUKx EXCAUSx PCEPI
    CPIULFSL WPSFD49207 WPSID61 CES0600000008"""
panels = {
    "small": fred[headlines.split()],
    "medium": fred[headlines.split() + components.split()],
    "large": fred,
}
result = run_grid(panels, 1200 * fred["INDPRO"], "2004", "2017")
table = tabulate_relative_rmse(
    result, {"2004-2010": ("2004", "2010"), "2011-2017": ("2011", "2017")}
)
print(table.round(2).to_string())

# %%
# Those are root mean squared errors relative to the autoregression's: below 1, the factors help.

plot_counts(result)
print(summarize_findings(table).to_string())

# %%
# The paper's findings hold. The criteria disagree, and their counts change as the sample grows.
# Which panel is best depends on the criterion, and the models' ranks in the two samples are nearly
# uncorrelated. At twelve months no factor model beats the autoregression in either sample.
#
# Turkey
# ------
# The paper's dates: estimation from February 2005, and origins from January 2010 to September 2011
# and from October 2011 to September 2013. Its panels have 22, 63 and 167 series; this file has
# few that start so early, so ours are much smaller. As in the paper, series are differenced, in
# logarithms unless they are rates or flows. Unadjusted series are differenced over twelve months.

data_directory = Path(os.environ.get("SKHETFA_DATA", "."))
levels = pd.read_csv(data_directory / "turkey_monthly.csv", index_col=0, parse_dates=True)
levels["BIST100"] = levels["BIST100"].str.replace(".", "").str.replace(",", ".").astype(float)

headlines = "IPI_SA CUR_SA BUS_CONF unemp_rate CPI_SA USD_TRY_AVG BIST100 deposit_i M3 FIN_ACC"
components = "total_prod empl_num PPI REER LOANS consu_i TAX tourist resmi_rezerv_var"
details = """auto_prod unemp_num emp_rate non_fin_firms_credits household_credits
    maden_ciro_endeksi_SA doviz_rezerv_var altın_rezerv_var"""
rates = ["unemp_rate", "emp_rate", "deposit_i", "consu_i", "FIN_ACC"]
seasonal = ["total_prod", "auto_prod", "TAX", "tourist"]

levels = levels[f"{headlines} {components} {details}".split()]
logs = np.log(levels.drop(columns=rates)).join(levels[rates])
turkey = logs.diff().assign(**logs[seasonal].diff(12)).loc["2005-02":"2014-09"]
panels = {
    "small": turkey[headlines.split()],
    "medium": turkey[headlines.split() + components.split()],
    "large": turkey,
}
print({size: panel.shape[1] for size, panel in panels.items()})

result = run_grid(panels, 1200 * turkey["IPI_SA"], "2010-01", "2013-09")
table = tabulate_relative_rmse(
    result, {"first": ("2010-01", "2011-09"), "second": ("2011-10", "2013-09")}
)
print(table.round(2).to_string())

# %%

plot_counts(result)
print(summarize_findings(table).to_string())

# %%
# Here too the effect of the panel's size depends on the count. At three months the medium panel is
# the best with BIC3, which selects few factors, and loses to the small one with the criteria that
# select the maximum. The rankings of the two samples differ, as in the paper, but agree more than
# on FRED-MD. With about two years of origins in each sample, and overlapping outcomes, these
# differences are imprecise.

plt.show()
