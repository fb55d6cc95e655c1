from datetime import datetime
from typing import Literal

from kinfill.schemas.base import ProblemFault, Resource

JobStatus = Literal["queued", "running", "succeeded", "failed", "canceled"]
MAX_WAIT_SECONDS = 60


class JobError(Resource):
    code: str
    """Stable, for programs."""
    detail: str
    """The cause, for people."""
    errors: list[ProblemFault] = []
    """Each fault in the request, where they are known."""


class Job(Resource):
    id: str
    """What other requests call it."""
    kind: str
    """`train`, `imputation`, `analysis` or `erasure`."""
    status: JobStatus
    """`succeeded`, `failed` and `canceled` are final."""
    progress: float
    """From 0 to 1."""
    error: JobError | None
    """Null unless it has failed."""
    created_at: datetime
    """When it was queued."""
    finished_at: datetime | None
    """Null until it has ended."""
