"""What a user says about a model: its method, its matching constants and its column rules."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

ColumnType = Literal["number", "integer", "category", "ordinal", "boolean", "date", "text"]
Role = Literal["impute", "predictor", "id", "weight", "ignore", "subject", "time", "cluster"]
MethodName = Literal["auto", "neural", "tree", "regression", "lrehalf"]
Mode = Literal["draw", "best"]
RuleKind = Literal["code", "scale", "skip", "copy", "one_hot", "sum", "order"]
Level = bool | int | FiniteFloat | str
MAX_EXPRESSION_LENGTH = 1000
Expression = Annotated[str, Field(min_length=1, max_length=MAX_EXPRESSION_LENGTH)]
GroupName = Annotated[str, Field(min_length=1, max_length=100)]

MAX_DRAWS = 100
MAX_SEED = 2**63 - 1
MIN_POOL = 5
DEFAULT_DONOR_SHARE = 0.5


class Frozen(BaseModel):
    # Only keys are cached, so that no patient's value outlives its request.
    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, cache_strings="keys"
    )


class ColumnBound(Frozen):
    """A `min` or `max` that is another column's value in the same row."""

    column: str
    """That column's name."""
    offset: FiniteFloat = 0.0
    """Added to that value (days for a date)."""


Bound = FiniteFloat | str | ColumnBound
Bounds = Bound | Annotated[list[Bound], Field(max_length=100)] | None


class ColumnRule(Frozen):
    """What you know about one column."""

    type: ColumnType | None = None
    """Overrides the profile's guess."""
    levels: Annotated[list[Level], Field(min_length=1)] | None = None
    """The levels of a category, or of an ordinal column from lowest to highest."""
    missing: list[Level] = []
    """Codes that stand for a gap."""
    min: Bounds = None
    """The lowest value to fill in: a number, an ISO date, another column, or a list of these."""
    max: Bounds = None
    """The highest value to fill in."""
    role: Role | None = None
    """`impute` unless the profile found an identifier or free text."""
    formula: Expression | None = None
    """Derives the column from others, such as `weight / (height / 100) ** 2`."""
    applies_if: Expression | None = None
    """The column stays empty where this is false, such as `smoker == 'yes'`."""
    match: Literal["exact"] | None = None
    """Donors must have the record's own value in this column."""
    together: GroupName | None = None
    """Columns that share this name come from one donor."""
    one_hot: GroupName | None = None
    """Of the 0/1 columns that share this name, one is 1, or none if training rows have none."""
    delta: FiniteFloat = 0.0
    """Added to filled values: days for a date, log-odds for a binary or ordinal column."""
    delta_if: Expression | None = None
    """`delta` applies only where this is true, such as `arm == 'active'`."""
    predictors: list[str] | None = None
    """The only columns that may predict this one."""
    exclude_predictors: list[str] = []
    """Columns that may not predict this one."""

    @property
    def restricts_predictors(self) -> bool:
        return self.predictors is not None or bool(self.exclude_predictors)

    @property
    def is_declared(self) -> bool:
        """Whether the rule overrides the profile's finding of an identifier."""
        return bool(self.type or self.levels or self.match or self.formula or self.role)

    @property
    def declared_role(self) -> Role | None:
        """A rule that only a filled column can have declares the role `impute`."""
        needs_filling = self.formula or self.applies_if or self.match or self.together or self.delta
        return self.role or ("impute" if needs_filling else None)


class DiscoveredRule(Frozen):
    """A constraint that held in every training row, beyond chance."""

    id: str
    """What to put in `disabled_rules` to switch it off."""
    kind: RuleKind
    """The kind of constraint. `disabled_rules` takes a kind too."""
    columns: list[str]
    """The names of the columns that it relates."""
    rules: dict[str, dict[str, Any]] | None
    """As you would write it in a spec's `columns`. Null without the scope `train`."""
    description: str | None
    """Null without the scope `train`."""


class ModelSpec(Frozen):
    """How to train a model."""

    method: MethodName = "auto"
    """`auto` suits most tables. It and `regression` are the ones fit for inference."""
    columns: dict[str, ColumnRule] = {}
    """Rules by column name."""
    direction: Literal["both", "past"] = "both"
    """With a subject and a time: `past` uses nothing later than the row being filled."""
    discover: bool = True
    """Whether training adds the rules that it finds in the data."""
    disabled_rules: Annotated[list[str], Field(max_length=10_000)] = []
    """Discovered rules to leave out: ids, such as `skip:pregnancies`, or kinds, such as `skip`."""
    discovered_rules: Annotated[
        list[DiscoveredRule], Field(json_schema_extra={"readOnly": True})
    ] = []
    """What training found. It replaces whatever a request holds here."""
    k_max: Annotated[int, Field(ge=MIN_POOL, le=1000)] = 60
    """The most predictive matches that a neighbourhood may hold."""
    p: Annotated[float, Field(gt=0, lt=1)] = 0.05
    """The chi-square rule's tail probability. A higher one gives smaller neighbourhoods."""
    degrees_of_freedom: Literal["q", "s"] | Annotated[int, Field(ge=1, le=10**7)] = "q"
    """`q`, the number of responses; `s`, the network's weights less q; or a number."""
    locality: Annotated[float, Field(ge=0, le=1)] = 0.0
    """Tusell's λ: the weight of the predictors, against the predictions, in a match's distance."""
    max_donor_share: Annotated[float, Field(gt=0, le=1)] = DEFAULT_DONOR_SHARE
    """The largest share of the table's columns that one donor may give to one record."""
    seed: Annotated[int, Field(ge=0, le=MAX_SEED)] = 0
    """Seeds training."""

    @model_validator(mode="after")
    def _check_unique_roles(self) -> Self:
        roles = [rule.role for rule in self.columns.values()]
        for role in ("weight", "subject", "time", "cluster"):
            if roles.count(role) > 1:
                raise ValueError(f"only one column can have the role `{role}`")
        return self
