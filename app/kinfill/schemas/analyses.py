from datetime import datetime
from typing import Annotated

from pydantic import Field, FiniteFloat

from kinfill.analysis_results import AnalysisResult
from kinfill.analysis_spec import AnalysisSpec, Family, RandomEffects
from kinfill.analysis_spec import Term as Term
from kinfill.results import PooledTerm
from kinfill.schemas.base import Id, Resource
from kinfill.schemas.jobs import Job
from kinfill.spec import Frozen

PerDraw = Annotated[list[dict[str, FiniteFloat]], Field(max_length=10_000)]


class PoolRequest(Frozen):
    estimates: PerDraw
    """One object for each completed table."""
    variances: PerDraw
    """The squared standard errors, in the same shape."""
    df_complete: Annotated[FiniteFloat, Field(gt=0)] | None = None
    """The residual degrees of freedom had nothing been missing. Absent means infinite."""


class PoolResponse(Resource):
    terms: dict[str, PooledTerm]
    """By name."""


class AnalysisRequest(AnalysisSpec):
    imputation: Id
    """The id of an imputation that has several draws."""


class _AnalysisSummary(Resource):
    id: str
    """What other requests call it."""
    job: Job
    """The job that fits it."""
    imputation: str
    """The id of the imputation that it is fitted to."""
    family: Family
    """The kind of model, as requested."""
    outcome: str
    """The outcome, as requested."""
    requested_terms: list[Term]
    """The request's `terms`."""
    event: str | None = None
    """The event of `cox`, as requested."""
    strata: str | list[str] = []
    """The strata of `cox`, as requested."""
    offset: str | None = None
    """The offset of `poisson`, as requested."""
    random: RandomEffects | None = None
    """The random effects, as requested."""
    compatible: bool = False
    """Whether draws compatible with this model were requested."""
    created_at: datetime
    """When it was requested."""


class Analysis(AnalysisResult, _AnalysisSummary):
    """An analysis and, once its job has succeeded, its result."""
