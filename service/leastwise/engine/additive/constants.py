"""The additive model's statistical constants: each one can change a prediction.

Sizes that only choose between two ways to the same answer stay beside their code. The rules for
continuing a trend are in `forecast`.
"""

import numpy as np

# Knots. Priors do the smoothing, so there need only be enough.
LEAST_KNOTS, MOST_KNOTS, MOST_PAIR_KNOTS, MOST_TREND_KNOTS = 4, 40, 16, 450
KNOTS_IN_ALL = 2_000
ROWS_BEYOND_A_KNOT = 10
# A curve whose degrees of freedom reach this share of its knots gets this many times as many.
REFINED_FROM, REFINEMENT = 0.5, 3
ROWS_A_REFINED_KNOT, MOST_REFINED_COLUMNS = 4, 400

# Extrapolation. Past the data, a curve keeps these shares of its last slope over stretches of
# these widths, in units of the data's central range. Then it is level.
FADING_SLOPES, FADING_WIDTHS = np.array([1.0, 0.4]), np.array([0.25, 0.75])
TREND_REACH = np.array([0.02, 1.0])  # where a trend's outer knots lie, in units of its span
EXTRAPOLATION_ERROR = 0.7  # a curve's standard error there, as a share of its average slope's rise

# Dates: the days that the rows must span before a cycle can be told from the trend.
SPAN_NEEDED = {
    "season": 450,
    "weekday": 14,
    "hour": 1.5,
    "day of month": 120,
    "weekday of month": 1_000,
    "days to month end": 120,
    "workday of month": 120,
}
# These cycles single out a few days, so they join only on evidence, as large categories do.
SPECIAL_DAYS = ("weekday of month", "days to month end", "workday of month")
UNPAIRED_CYCLES = ("weekday of month", "workday of month")

# Categories. One with more than a few levels has a prior of its own, and joins only on evidence.
FEW_LEVELS = 30
LEVELS_EVIDENCE = 3.0  # a log Bayes factor, as is all evidence here
BY_LEVEL_FROM = 60  # levels, from which the largest category is solved by level
MOST_LEVELS, MOST_SHARED_LEVELS, MOST_PAIR_LEVELS = 100_000, 400, 60

# Variance components. The inertias are degrees of freedom added to both sides of each update's
# ratio, so that a component that the data says little about stays put, or fades with its like.
INERTIA, POOLED_INERTIA = 4.0, 0.5
UPDATES_A_SOLUTION, MOST_SOLUTIONS = 8, 10
CONVERGED = 0.95  # estimation goes on while a solution leaves less than this share of the noise

# Columns. The information is about the degrees of freedom that a column could use.
MOST_COLUMNS = 2_400
INFORMATION_TO_FORM, INFORMATION_TO_SOLVE = 0.15, 0.03
DETAIL_POWER = 0.25  # the power of a larger table's size that counts in choosing its columns
# Past this many operations, or where it is this slight, every row is given the average leverage.
LEVERAGE_OPERATIONS, SLIGHT_LEVERAGE = 2.5e9, 0.005

# Pairs.
PAIRS_A_ROUND, MOST_PAIRS = 8, 24
PAIRED_FEATURES = 80  # of a wide table, those that matter most alone
USES_A_ROUND = 4  # of one feature, whose pairs all claim the same gain
PAIR_EVIDENCE = 1.5  # the log Bayes factor needed, beyond the log of their number
IDLE_EVIDENCE = 0.25  # a pair with less, given the others, is dropped
LEAST_PAIR_COLUMNS, USUAL_PAIR_COLUMNS, MOST_PAIR_COLUMNS, NAMED_PAIR_COLUMNS = 12, 40, 160, 120
COLUMNS_FOR_EVIDENCE = 2.0
# A round's pairs get columns while a pass stays within this many operations, and at least these.
PASS_OPERATIONS, LEAST_ROUND_COLUMNS = 3e10, 150
WIDE_EFFECT = 24  # columns, from which a main effect takes none of the pairs' room
SEASON_SHARE = 0.3  # of a trend's evidence in a pair, at which the season goes first
SEASON_FAVOUR = 1.5  # multiplies the evidence for a season of each level, which repeats
# Curves by level: the most coefficients in all, for one level, and for one level's one curve.
LEVEL_COEFFICIENTS, LEVEL_WIDTH, LEVEL_CURVE_WIDTH = 12_000, 30, 12
LEVEL_OPERATIONS = 1.2e9  # of eliminating them, in each solution

# Score tests: how many functions of a basis are tested, and at which prior variances.
TESTED_CURVES, TESTED_LEVELS = 5, 10
PAIR_VARIANCES = np.geomspace(4, 4e3, 5)  # times the number of rows
LEVEL_VARIANCES = np.geomspace(1e-3, 3, 8)
# A row's noise is judged this much by its own residual. The rest keeps it from counting as exact.
OWN_RESIDUAL_SHARE = 0.8

# Reweighting, for a family. A search's steps go on while one moves the fit by more than this share
# of its degrees of freedom. Passes over more rows go on while one moves some part by this much.
MOST_REWEIGHTINGS, SETTLED_SHARE = 25, 0.05
# A fit whose last step passes its own uncertainty, and this on the link's scale, is refused.
UNSETTLED_MOVE = 0.1
# Where most amounts are 0, the dispersion about a constant counts as this many events' evidence.
PRIOR_EVENTS = 40
MOST_PASSES, SETTLED_MOVE = 8, 0.2
LONGEST_STEP = 2.0  # on the scale of a link
QUANTILE_STEP = 0.1  # a quantile's steps are short, so they go on down to this share of that size
CORNER = 15.0  # multiplies the width over which a quantile's loss is rounded
GROSS_ERROR = 6.0  # robust standard deviations

# Updates.
NEW_VARIANCE = 0.3  # of each new component, before it is estimated
NEW_WEIGHT_RATIO = 4.0  # a level or a gap is new once the new rows outweigh the old so much there
GAPS_OF_A_CURVE = 8  # between old knots: a shorter new stretch has a narrower prior
ROWS_TO_LIFT_A_LIMIT = 10.0  # whose average squared error a floor or a ceiling must cost
# Under a family, the earlier rows are known only near their fit. This is how far it may move, as a
# root mean square on the link's scale, or in robust standard deviations.
MOST_MOVE = 0.5
MOST_NEW_COLUMNS, MOST_UPDATED_COLUMNS = 400, 4_000
