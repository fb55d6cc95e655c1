from typing import Annotated

from pydantic import Field

from kinfill.schemas.base import ModelReference, Seed
from kinfill.spec import Frozen, Mode

Code = Annotated[str, Field(min_length=1, max_length=500)]


class FhirImputeQuery(Frozen):
    model: ModelReference
    """`labs` (the alias `default`), `labs@3` or `labs@staging`."""
    code: Annotated[list[Code], Field(max_length=200)] = []
    """A code to estimate for each patient, such as `29463-7`. With none, absent values are."""
    at: Annotated[str, Field(min_length=4, max_length=40)] | None = None
    """The FHIR dateTime at which each `code` is estimated. By default, the patient's latest."""
    mode: Mode = "best"
    """`best` is the single most accurate guess. `draw` is for statistical inference."""
    seed: Seed | None = None
    """Chosen, and recorded in each Provenance, when absent."""
