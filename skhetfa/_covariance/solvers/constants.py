"""Every constant of the covariance filter. ``docs/methods/risk.md`` specifies their use."""

# Tuned constants. Each was chosen with real or simulated returns in view.

HALF_LIFE_RATIO = 5.0  # between consecutive half-lives of a variance forecast
WINSORIZATION_THRESHOLD = 3.0  # in standard deviations
MIN_OBSERVATIONS = 8  # initialize a series; also the weight of every prior, in rows
STALE_RUN_PROBABILITY = 1e-4  # a less probable run of repeated values is a trading halt

# The three thresholds are multiples of a series' recent mean absolute return.
MAGNITUDE_HALF_LIFE = 20.0  # of that mean, in rows
JUMP_THRESHOLD = 6.0
SCALE_ERROR_THRESHOLD = 25.0  # the median industry moved 16 times its mean on 1987-10-19
REGIME_BREAK_THRESHOLD = 150.0  # stock splits stay below it; currency pegs break above it
REVERSAL_TOLERANCE = 0.2  # the fraction of a jump that may remain after its reversal

PRIOR_MARKET_LOADING = 0.6  # a typical stock's correlation with the market
SCORE_REGULARIZATION = 0.1  # the ridge penalty of the factor scores, and their minimum uniqueness

MIN_HISTORY_LENGTH = 63  # the volatility of a shorter history is shrunk toward the reference
REFERENCE_VOLATILITY_QUANTILE = 0.75  # of the cross-section
LOW_RISK_RATIO = 0.25  # of the reference volatility; bills and pegs are below it

BLOCK_ROWS = 32  # between re-estimations of the correlations
N_PRINCIPAL_COMPONENTS = 48
NEAR_DUPLICATE_CORRELATION = 0.8  # nine standard errors in two blocks
RECENT_CORRELATION_WEIGHT = 0.4  # divided by the square root of the number of series
LEAD_LAG_T_STATISTIC = 4.0
N_LAGS = 5  # of the cross-covariances: a week, which spans weekends and holidays
SPANNED_EIGENVALUE = 0.03  # as a fraction of the smallest eigenvalue of uncorrelated series

CALIBRATION_HALF_LIFE = 125.0
CALIBRATION_HORIZON_SLOPE = 0.05  # increase of the variance ratio per unit of log horizon
TAIL_HALF_LIFE = 500.0
PRIOR_DEGREES_OF_FREEDOM = 6.0

# Limits that keep time and memory linear in the number of series.

MAX_NEAR_DUPLICATE_CANDIDATES = 512  # for each series, on either side
MAX_NEAR_DUPLICATE_GROUPS = 200
MAX_LEAD_LAG_COMPONENTS = 8
LEAD_LAG_ROWS = 4 * BLOCK_ROWS  # between re-estimations of the lagged covariances
MIN_HEDGE_WINDOW_ROWS, MAX_HEDGE_WINDOW_ROWS, HEDGE_ROWS_PER_SERIES = 256, 1024, 4
MAX_HEDGE_SERIES = 512

# Batch sizes, on which no result depends.

MIN_CHUNK_CELLS, MAX_CHUNK_CELLS, MAX_CHUNK_ROWS = 1 << 10, 1 << 14, 512  # in one pass
KERNEL_ROWS = 32  # in one matrix product

# Numerical tolerances, and bounds that keep estimates in their domain.

MIN_DEGREES_OF_FREEDOM, MAX_DEGREES_OF_FREEDOM = 4.5, 100.0  # the kurtosis is finite above 4
MAX_SKEW = 0.5
MAX_UNIFORM_FRACTION = 0.5  # of the factors' covariance, so of any portfolio's variance
MIN_VARIANCE_FRACTION = 1e-6  # keeps every forecast invertible
ROUNDING_TOLERANCE = 1e-11  # relative
RANK_TOLERANCE = 1e-8  # relative to the largest eigenvalue
