"""A request to erase people, and its report."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, StrictInt

from kinfill.schemas.base import Resource
from kinfill.schemas.jobs import Job
from kinfill.spec import Frozen

ResourceKind = Literal["dataset", "model", "imputation", "analysis"]
Action = Literal[
    "rows_removed", "retrained", "rebuilt", "upgraded", "recomputed", "restarted", "deleted"
]
Reason = Literal["column_missing", "dataset_deleted", "imported", "ambiguous_identifier", "corrupt"]
Identifier = Annotated[str, Field(max_length=1000, pattern=r"[^\s\p{C}]")] | StrictInt


class ErasureRequest(Frozen):
    column: Annotated[str, Field(max_length=2000, pattern=r"^[^\x00]*[^\x00\s][^\x00]*$")]
    """The column that identifies people. Case, spaces and punctuation in its name are ignored."""
    values: Annotated[list[Identifier], Field(min_length=1, max_length=10_000)]
    """The identifiers to erase. They are stored only until they have been searched for."""


class RewrittenResource(Resource):
    kind: ResourceKind
    """What it is."""
    id: str
    """Its id, or a version as `name@n`."""
    action: Action
    """A dataset has `rows_removed`. A version is `retrained` on its dataset, `rebuilt` from its
    other donors, or `upgraded` to drop the names that an earlier format held. An output is
    `recomputed`, and an unfinished job `restarted`. What cannot exist without the rows is
    `deleted`."""
    rows: int | None = None
    """The number of rows or donors that were removed."""
    detail: str | None = None
    """Why it was deleted."""


class UncheckedResource(Resource):
    kind: ResourceKind
    """What it is."""
    id: str
    """Its id, or a version as `name@n`."""
    reason: Reason
    """Why it may still hold the people. Stable, for programs."""
    detail: str
    """The same in words, with what to do."""


class Erasure(Resource):
    """What was done, so far. It never holds the identifiers."""

    id: str
    """What `GET /erasures/{id}` takes."""
    job: Job
    """The report is complete once this has succeeded."""
    column: str
    """As requested."""
    rewritten: list[RewrittenResource]
    """Everything that held the people, or was computed from them."""
    unchecked: list[UncheckedResource]
    """Everything that may still hold them."""
    unmatched: list[int] | None
    """The indices in `values` of those that matched no row. Null until the search has ended."""
    wiped: bool
    """Whether the job has succeeded, and the deleted bytes have left the database's files."""
    created_at: datetime
    """When it was requested."""
