"""
Structural shocks in FRED-MD
============================

Four factors of FRED-MD follow a VAR, whose shocks are identified by heteroskedasticity, without an
ordering. The sample is 1960 to 2019. The identification is statistical, so any economic
interpretation of a shock must come from its impulse responses.
"""

import warnings

import matplotlib.pyplot as plt
import pandas as pd

from skhetfa import DynamicFactorModel, plot
from skhetfa.datasets import fetch_fred_md
from skhetfa.exceptions import IdentificationWarning

fred = fetch_fred_md("2020-03")
panel = fred.data["1960":"2019"].copy()
is_logged = fred.tcodes >= 4
panel.loc[:, is_logged] *= 100

model = DynamicFactorModel(4).fit(panel)
with warnings.catch_warnings(action="ignore", category=IdentificationWarning):  # tabulated below
    responses = model.estimate_impulse_responses(panel, horizon=24, cumulative=True)

# %%
# Identification
# --------------
#
# A pair of shocks is identified if the ratio of their variances changes over time. The first three
# shocks are distinguished from one another. The fourth is not distinguished from the first or the
# third, so their responses could be mixed with its own.

print(responses.identification.round(3).to_string())
variances = (responses.shocks**2).rolling(36, center=True).mean()
plot.volatilities(variances).set_ylabel("Standard deviation over three years")

# %%
# Responses
# ---------
#
# Cumulative responses undo one difference. They are in percent for industrial production and
# payrolls, and in percentage points for monthly inflation and the one-year Treasury yield. The
# first three shocks mainly move output, prices and interest rates.

series = ["INDPRO", "PAYEMS", "CPIAUCSL", "GS1"]
plot.impulse_responses(responses, series)

# %%
# Variance shares
# ---------------
#
# Each shock's share of the forecast error variance at one year. The rest is idiosyncratic.

shares = responses.variance_shares.loc[12].unstack("shock")
print(shares.loc[series].round(2).to_string())
print(shares.groupby(pd.Series(fred.groups)).mean().round(2).to_string())
plt.show()
