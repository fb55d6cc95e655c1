from typing import Annotated, Any

from pydantic import Field

from kinfill.errors import InvalidInputError
from kinfill.results import Result
from kinfill.schemas.base import Draws, ModelReference, Resource, Seed
from kinfill.spec import Frozen, Mode

MAX_RECORDS = 1000
# Of `history`, and of `records` that are all one subject's, as those cannot be sent in batches.
MAX_SUBJECT_ROWS = 120_000


def build_record_limit_error() -> InvalidInputError:
    detail = (
        f"A request holds at most {MAX_RECORDS:,} records, or {MAX_SUBJECT_ROWS:,} of one subject "
        "or cluster. To fill a whole table, upload it to /datasets and use POST /imputations."
    )
    return InvalidInputError.at(["records"], detail, code="too_many_records")


class ImputeRequest(Frozen):
    model: ModelReference
    """`liver` (the alias `default`), `liver@3` or `liver@staging`."""
    records: Annotated[list[dict[str, Any]], Field(max_length=MAX_SUBJECT_ROWS)]
    """A null, an empty string, a declared missing code and an absent key are all gaps.

    At most 1,000 records, unless they all belong to one subject or cluster."""
    history: Annotated[list[dict[str, Any]], Field(max_length=MAX_SUBJECT_ROWS)] | None = None
    """More rows of the records' subjects. They are used, and are neither filled nor returned."""
    mode: Mode = "draw"
    """`best` is the single most accurate guess, and is not for statistical inference."""
    draws: Draws = 1
    """The number of times to fill each record. Above 1, each result also has `draws`."""
    seed: Seed | None = None
    """Chosen, and returned, when absent."""
    explain: bool = False
    """Adds each filled field's interval or probabilities, and how its donors were found."""
    reveal_donors: bool = False
    """Explains, and adds the donors' rows and values. It needs the scope `train`."""
    occurrences: list[Annotated[int, Field(ge=0, le=2**31 - 1)]] | None = None
    """For a table sent in pieces: per record, how many identical records came before it."""
    fingerprints: bool = False
    """Adds `fingerprints` to the answer, by which a client can count `occurrences`."""


class ImputeResponse(Resource):
    model: str
    """The version that answered, as `name@n`."""
    seed: int
    """Send it again to get the same answer."""
    results: list[Result]
    """One for each record, in order."""
    fingerprints: list[str] | None = None
    """On request, one for each record. Equal where this version takes records as identical."""
