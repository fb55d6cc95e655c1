from typing import Annotated

from pydantic import Field

from kinfill.long_table import Aggregate, Period
from kinfill.schemas.base import Label
from kinfill.spec import Frozen


class PivotRequest(Frozen):
    period: Period | None = None
    """The length of a row's period: a number and `s`, `m`, `h`, `d`, `w`, `mo` or `y`, such as
    `6h`. A bare number is in the time column's own unit. Without it, a row per distinct time."""
    aggregate: Aggregate = "last"
    """Which of a period's values is kept. A word has no mean, so the last one is kept."""
    variables: Annotated[list[str], Field(min_length=1, max_length=5000)] | None = None
    """The variables that become columns. By default, the 200 most frequent."""
    name: Label | None = None
    """What to call the new dataset. By default, the source's name and the period."""
