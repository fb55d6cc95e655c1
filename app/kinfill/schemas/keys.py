from datetime import datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from kinfill.schemas.base import Label, Name, Resource
from kinfill.spec import Frozen

Scope = Literal["impute", "train", "admin", "monitor", "operator"]


class KeyRequest(Frozen):
    name: Label
    """Who or what will use it. The audit trail shows it."""
    scope: Scope = "impute"
    """`train` includes `impute`, and `admin` both. `monitor` reads every project's metrics and
    nothing else. `operator` is `admin` and `monitor`, and manages every project's keys."""
    project: Name | None = None
    """The caller's own when absent. Another needs `operator`; a new name makes a project."""
    expires_at: AwareDatetime | None = None
    """When it stops working, with a time zone. Never when absent."""
    rate_limit: Annotated[int, Field(ge=1, le=10**9)] | None = None
    """Requests a minute. Unlimited when absent."""


class Key(Resource):
    id: str
    """What other requests and the audit trail call it. It is not the secret."""
    name: str
    """Who or what uses it."""
    scope: Scope
    """What it may do."""
    project: str
    """The project whose resources it reaches."""
    rate_limit: int | None
    """Requests a minute. Null for no limit."""
    expires_at: datetime | None
    """When it stops working. Null for never."""
    revoked_at: datetime | None
    """Null unless it has been revoked."""
    created_at: datetime
    """When it was made."""


class NewKey(Key):
    key: str
    """The secret. Only its hash is stored."""
