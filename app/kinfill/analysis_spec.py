"""What a user says about an analysis: its family, its terms and its tests."""

from typing import Annotated, Literal

from pydantic import Field, FiniteFloat

from kinfill.spec import Expression, Frozen, Level

Family = Literal["mean", "linear", "logistic", "poisson", "cox"]
Term = str | Annotated[list[str], Field(min_length=1, max_length=10)]
Terms = Annotated[list[Term], Field(max_length=1000)]


class RandomEffects(Frozen):
    """A random intercept for each group, with random slopes that may correlate with it."""

    group: str
    """The column that identifies a row's group, such as a patient or a site."""
    slopes: Annotated[list[str], Field(max_length=5)] = []
    """Numeric columns or expressions."""


class TippingPoint(Frozen):
    """Repeats an analysis with one column's filled values shifted."""

    column: str
    """The column whose filled values are shifted."""
    where: Expression | None = None
    """Only rows that meet this condition are shifted, such as `arm == 'active'`."""
    deltas: Annotated[list[FiniteFloat], Field(min_length=1, max_length=50)]
    """In the column's unit, or in log-odds for a binary column."""
    term: str
    """The coefficient to follow, such as `arm[active]`."""


class AnalysisSpec(Frozen):
    """A model to fit to each completed table."""

    family: Family
    """The kind of model: a mean, or linear, logistic, Poisson or Cox regression."""
    outcome: str
    """A column or an expression. For `cox`, the follow-up time."""
    terms: Terms = []
    """Each is a column, an expression such as `log(bili)`, or a list of those for their product."""
    event: str | None = None
    """For `cox`: a binary column, or a condition such as `status == 2`."""
    strata: str | Annotated[list[str], Field(max_length=10)] = []
    """For `cox`: columns whose combinations each have their own baseline hazard."""
    offset: str | None = None
    """For `poisson`: added to the linear predictor, such as `log(years)`."""
    random: RandomEffects | None = None
    """Makes `linear` a linear mixed model."""
    event_level: Level | None = None
    """The level of a binary outcome, or of `event`, that counts as the event."""
    reference: Annotated[dict[str, Level], Field(max_length=1000)] = {}
    """The reference level, by category."""
    tests: Annotated[dict[str, Terms], Field(max_length=100)] = {}
    """Joint tests by name, each a list of terms or coefficients."""
    compatible: bool = True
    """False pools the imputation's stored draws, rather than draws compatible with this model."""
    tipping_point: TippingPoint | None = None
    """Adds a sensitivity analysis, for values that may be missing not at random."""
