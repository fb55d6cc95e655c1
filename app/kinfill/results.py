"""What the engine says: filled records, a model's fields and report, and pooled terms."""

from typing import Any, Literal, NotRequired, TypedDict

from kinfill.spec import ColumnType, DiscoveredRule, Frozen, Level, MethodName, Role

Stop = Literal["chi_square", "k_max", "donors_exhausted", "leaves", "climbed", "model", "rule"]


class Match(TypedDict):
    """One candidate donor. `row` counts the dataset's rows from 1."""

    row: int
    """The donor's row in the training table."""
    value: Level
    """The donor's value of the field."""
    predicted: Level | None
    """The model's prediction for the donor, if it makes one on the field's own scale."""
    distance: float
    """From the record."""
    selected: bool
    """Whether it is in the neighbourhood."""


class Explanation(TypedDict):
    """How one field was filled. `donor_row` and `matches` need a key that may read the dataset."""

    interval: NotRequired[list[Level]]
    """For a number or a date: the ends of its 90% prediction interval."""
    probabilities: NotRequired[dict[str, float]]
    """For a category or another column of few values: the probability of each."""
    predicted: NotRequired[Level]
    """The best guess."""
    neighbourhood: int
    """The number of donors that it was drawn from; 0 if no donor was used."""
    stopped: Stop
    """What ended the search for donors: the chi-square rule, `k_max`, a lack of donors, the trees'
    own `leaves` or those that were `climbed` to. `model` and `rule` use no donor."""
    distance: float | None
    """From the record to its donor, or to the nearest match if the donor is not among them."""
    climbed: NotRequired[int]
    """For the method `tree`: how often the search moved up a tree to find donors."""
    donor_row: NotRequired[int]
    """The donor's row in the training table, counted from 1."""
    matches: NotRequired[list[Match]]
    """The candidate donors."""


class Result(TypedDict):
    """One filled record."""

    record: dict[str, Any]
    """The record as it was sent, with its gaps filled by the first draw."""
    imputed: list[str]
    """The names of the fields that were filled."""
    unfilled: dict[str, str]
    """The reason, by the name of each gap that stays null."""
    warnings: list[str]
    """About this record's values, such as a level that training never saw."""
    draws: NotRequired[list[dict[str, Any]]]
    """With `draws` above 1: the filled fields of each draw."""
    explain: NotRequired[dict[str, Explanation]]
    """With `explain`: by the name of each filled field."""


class FieldSummary(Frozen):
    """A column as a model understands it."""

    name: str
    """The column's name, and its key in a record."""
    type: ColumnType
    """The inferred type, or the one that a rule declared."""
    role: Role
    """Only `impute` is filled."""
    levels: list[Level] | None = None
    """Its possible values. Null for other types, and without the scope `train`."""
    label: str | None = None
    """Of a long table's variable: its description, such as a FHIR code's display text."""
    unit: str | None = None
    """Of a long table's variable: the unit in which it is modelled."""


class Distribution(Frozen):
    """Shares per bin. Numbers have `edges` (one more than the bins); categories have `labels`."""

    edges: list[float] | None = None
    """The bins' boundaries. Dates are days since 1970."""
    labels: list[str] | None = None
    """The level of each bin."""
    observed: list[float]
    """Of the observed values."""
    imputed: list[float] | None
    """Of draws for the column's real gaps; null when it has none."""
    held_out: list[float]
    """Of draws for cells that were hidden on purpose."""


class ColumnReport(Frozen):
    name: str
    """The column's name."""
    type: ColumnType
    """Its type in the model."""
    missing_share: float
    """The share of training rows in which it is missing."""
    held_out_cells: int
    """The number of observed cells that were hidden and filled to measure it."""
    metric: Literal["rmse", "share_wrong"]
    """`rmse` is the root mean squared error; `share_wrong`, the share of wrong levels."""
    error: float | None
    """The best guess's error on those cells, by `metric`. Null if it was not measured."""
    baseline_error: float | None
    """The error of filling with the mean or the commonest level."""
    interpolation_error: float | None = None
    """The error of interpolating between the subject's nearest values. Null without a time."""
    coverage: float | None
    """How often the 90% interval, or the likeliest levels that add up to 90%, held the truth."""
    distribution: Distribution | None
    """Observed against filled values. Null if it was not measured."""


class GapPattern(Frozen):
    columns: list[str]
    """The columns that are missing together. Empty for complete rows."""
    rows: int
    """The number of training rows with exactly these gaps."""
    share: float
    """The same, as a share of the rows."""


class Report(Frozen):
    """A model's quality, measured on cells that the predictors were not fitted to."""

    method: MethodName
    """The model's method."""
    rows: int
    """The number of rows in the training table."""
    donors: int
    """The number of rows that the model keeps to draw from."""
    fit_for_inference: bool
    """Whether the method's draws vary enough for multiple imputation."""
    columns: list[ColumnReport]
    """One for each column that is filled."""
    discovered_rules: list[DiscoveredRule] = []
    """The rules that training found in the data."""
    patterns: list[GapPattern]
    """The commonest sets of columns that are missing together."""
    warnings: list[str]
    """What to check before using the model."""


class PooledTerm(Frozen):
    """One term by Rubin's rules. `df` is null when it is infinite."""

    estimate: float
    """The mean of the estimates."""
    std_error: float
    """From the variance within and between the completed tables."""
    df: float | None
    """The degrees of freedom of its t distribution."""
    fmi: float
    """The fraction of missing information, from 0 to 1."""
    ci_low: float
    """The lower end of the 95% confidence interval."""
    ci_high: float
    """Its upper end."""
    p_value: float
    """Two-sided, against a true value of 0."""
