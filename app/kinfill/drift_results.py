"""How a table, or recent `/impute` traffic, compares with a model's training data."""

from typing import Literal, get_args

from kinfill.errors import KinfillError
from kinfill.spec import Frozen

DriftStatus = Literal["ok", "shifted", "incompatible"]
OnDrift = Literal["fail", "warn"]
STATUSES: tuple[DriftStatus, ...] = get_args(DriftStatus)  # by rising severity


class DriftError(KinfillError):
    """A table with a column in another unit or coding than the training data's."""

    code = "drift_detected"


class DriftHistogram(Frozen):
    """Shares of a column's values, in the same bins."""

    labels: list[str]
    """A rounded range of numbers or dates, or a level that at least 5 people had in training."""
    training: list[float]
    """The training data's share in each bin."""
    current: list[float] | None
    """The input's share in each bin. Null below 10 values, which it would disclose."""


class ColumnDrift(Frozen):
    """One column of the input, compared with the training data."""

    status: DriftStatus
    """`shifted` is another population. `incompatible` is another unit or another coding."""
    reason: str | None
    """What differs, as a sentence. Null for `ok`."""
    factor: float | None
    """The likely ratio of the input's unit to training's, where that explains `incompatible`."""
    count: int
    """The number of cells that are not missing."""
    distance: float | None
    """From 0 to 1: the largest difference in cumulative share, or in one level's share."""
    missing_share: float | None
    """The share of rows without a value. Null with no rows."""
    training_missing_share: float
    """The same share in training."""
    unseen_share: float
    """Of `count`: the levels that training never saw, and the cells that cannot be read."""
    impossible_share: float
    """Of `count`: the numbers that are impossible for the column."""
    histogram: DriftHistogram | None
    """Null where training had too few people to show one."""
