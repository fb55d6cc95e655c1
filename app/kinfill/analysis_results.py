"""What an analysis finds."""

from pydantic import BaseModel, ConfigDict

from kinfill.results import PooledTerm
from kinfill.spec import Level


class _Result(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class Interval(_Result):
    """An estimate with its 95% confidence interval."""

    estimate: float
    """The point estimate."""
    ci_low: float
    """The interval's lower end."""
    ci_high: float
    """The interval's upper end."""


class JointTest(_Result):
    """The D1 test that several coefficients are all zero. `df2` is null when it is infinite."""

    statistic: float
    """D1, which is compared with an F distribution."""
    df1: int
    """The numerator's degrees of freedom: the number of coefficients."""
    df2: float | None
    """The denominator's degrees of freedom."""
    p_value: float
    """The F distribution's upper tail."""


class CompleteCase(_Result):
    """The same model, fitted to the rows in which none of its columns was filled."""

    rows: int
    """The number of complete rows."""
    terms: dict[str, Interval]
    """The coefficients, by name."""


class SamplerDiagnostics(_Result):
    """How well the sampler of compatible draws mixed."""

    rows: int
    """The number of rows that were drawn again."""
    iterations: int
    """The number of sweeps that the sampler made."""
    autocorrelation: float
    """The highest of any coefficient, between consecutive draws. It should be below 0.3."""
    candidates: int
    """For each row with a missing covariate; 0 if only the outcome was drawn."""
    effective_candidates: float | None
    """The median effective number, once they are weighted. It should be above 5."""


class ShiftedTerm(PooledTerm):
    """The pooled term at one delta."""

    delta: float
    """The shift of the filled values."""


class AnalysisResult(_Result):
    terms: dict[str, PooledTerm] | None = None
    """Null until the job has succeeded."""
    rows: int | None = None
    """The number of rows in each fit. Null until the job has succeeded."""
    ratio_name: str | None = None
    """`odds ratio`, `rate ratio` or `hazard ratio`."""
    ratios: dict[str, Interval] = {}
    """The exponential of each term but the intercept, unless it overflows."""
    tests: dict[str, JointTest] = {}
    """Joint tests by name: those requested, and one for each category of 3 or more levels."""
    event_level: Level | None = None
    """The level that counted as the event."""
    reference: dict[str, Level] = {}
    """Each category's reference level."""
    monte_carlo_errors: dict[str, float] = {}
    """The standard error of each estimate that is due to the finite number of draws."""
    recommended_draws: int | None = None
    """Enough to keep each Monte Carlo error below about a tenth of its standard error."""
    complete_case: CompleteCase | None = None
    """Null if the model cannot be fitted to the complete rows."""
    sampler: SamplerDiagnostics | None = None
    """Null if the stored draws were pooled."""
    tipping_point: list[ShiftedTerm] | None = None
    """The followed term at each delta. Null unless it was requested."""
    tipping_delta: float | None = None
    """The first delta at which the interval's side of zero changes."""
    methods_text: str | None = None
    """A paragraph for a paper's methods section."""
    warnings: list[str] = []
    """Reasons to doubt the result."""
