from datetime import datetime

from kinfill.schemas.base import Resource


class AuditEvent(Resource):
    """Who did what, and when. It holds names, and never a cell's value."""

    at: datetime
    """When it happened."""
    action: str
    """Such as `impute`, `dataset.create` or `key.revoke`."""
    key_id: str
    """The id of the key that made the request."""
    key_name: str
    """That key's name."""
    request_id: str
    """The request's `X-Request-ID`."""
    target: str | None = None
    """The id or name of what was made, read, changed or deleted."""
    model: str | None = None
    """The version concerned, as `name@n`."""
    seed: int | None = None
    """The seed of the training or the imputation."""
    records: int | None = None
    """The number of records in a call to `/impute`."""
    fields: list[str] | None = None
    """The names of the fields that were filled."""
