"""The features that only the cell being predicted has: its own history, and its partners'."""

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.context import (
    HISTORY_FEATURE_COUNT,
    INNOVATION,
    INTERPOLATED,
    NEXT_PROXIMITY,
    NO_PARTNER,
    PREVIOUS_PROXIMITY,
    SMOOTHED,
)
from kinfill.engine.core.jit import compile_kernel
from kinfill.engine.features.feature_layout import FeatureLayout


@compile_kernel
def write_cell_features(
    layout: FeatureLayout, partners: Array, column: int, context: Array, features: Array
) -> None:
    """Write the last CELL_FEATURE_COUNT of `features`, unless the row's `context` is empty.

    `partners` is (target_count, PARTNER_COUNT) int32.
    """
    if not len(context):
        return
    histories, own = context[len(layout.nominal) - len(partners) :], features[len(layout.level) :]
    for k in range(HISTORY_FEATURE_COUNT):
        own[k] = histories[column * HISTORY_FEATURE_COUNT + k]
    own[INNOVATION] = features[layout.start[column]] - own[SMOOTHED]
    for rank, partner in enumerate(partners[column]):
        index = HISTORY_FEATURE_COUNT + 2 * rank
        own[index] = own[index + 1] = 0.0
        if partner != NO_PARTNER:
            history = histories[partner * HISTORY_FEATURE_COUNT :]
            proximity = min(history[PREVIOUS_PROXIMITY] + history[NEXT_PROXIMITY], 1.0)
            own[index] = proximity * (features[layout.start[partner]] - history[SMOOTHED])
            own[index + 1] = own[index] - proximity * history[INTERPOLATED]
