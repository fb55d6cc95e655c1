"""The layout of a row's context: what the other rows of its subject or cluster predict.

A context starts with the values of the model's context columns, which are predictors like any
other. Then each target has HISTORY_FEATURE_COUNT features for its own head and forest.
"""

(
    LOG_DEVIATION,  # of the smoother's prediction
    SMOOTHED,  # that prediction, which leaves the row out
    PREVIOUS,  # the nearest earlier value, less SMOOTHED
    NEXT,
    INTERPOLATED,
    PREVIOUS_PROXIMITY,  # 1 at the same time, falling to 0 where there is no such value
    NEXT_PROXIMITY,
    IS_LAST,  # 1 where no later value is known
    # The part of a shift in the sequence's prior level, and in its prior slope, that would reach
    # SMOOTHED. Times a constant covariate, they give that covariate's effect, as in a mixed model.
    LEVEL_SENSITIVITY,
    SLOPE_SENSITIVITY,
    INNOVATION,  # the network's prediction, less SMOOTHED; written as the cell is predicted
) = range(11)
HISTORY_FEATURE_COUNT = 11

# A number's partners are the numbers whose changes over time go with its own. Each adds two
# features to the cell's: its distance from its own SMOOTHED, and from its INTERPOLATED value.
PARTNER_COUNT, NO_PARTNER = 4, -1
CELL_FEATURE_COUNT = HISTORY_FEATURE_COUNT + 2 * PARTNER_COUNT
