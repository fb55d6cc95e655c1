from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from kinfill.schemas.base import Resource
from kinfill.spec import Frozen

EventType = Literal["job.succeeded", "job.failed", "job.canceled", "drift.detected"]
DeliveryStatus = Literal["pending", "delivered", "failed"]
DeliveryError = Literal[
    "http_status", "timeout", "connection_failed", "tls_failed", "host_not_allowed", "disabled"
]


class WebhookRequest(Frozen):
    url: Annotated[str, Field(max_length=2000)]
    """The `http` or `https` URL to post to. Its host must be in `KINFILL_WEBHOOK_HOSTS`."""
    events: Annotated[list[EventType], Field(min_length=1, max_length=100)]
    """The types of event to send."""


class Webhook(Resource):
    id: str
    """The webhook's id."""
    url: str
    """Where its messages are posted."""
    events: list[EventType]
    """The types of event that it sends."""
    disabled_at: datetime | None
    """When the receiver answered 410 Gone. From then on, nothing is sent."""
    created_at: datetime
    """When it was created. Earlier events are not sent."""


class NewWebhook(Webhook):
    secret: str
    """The Standard Webhooks key that signs its messages. It is returned only here."""


class WebhookMessage(Resource):
    """The body that a receiver gets."""

    type: EventType
    """The type of event."""
    timestamp: datetime
    """When the event happened."""
    data: dict[str, str | None]
    """The `project`, the `job`, and the ids of what the job concerns. Never a cell's value."""


class WebhookDelivery(Resource):
    id: str
    """The `webhook-id` header, the same in every attempt."""
    message: WebhookMessage
    """The body that is sent."""
    status: DeliveryStatus
    """`pending` until the receiver answers 2xx or the attempts are exhausted."""
    attempts: int
    """The number of attempts started."""
    response_status: int | None
    """The HTTP status of the last attempt, if it got a response."""
    error: DeliveryError | None
    """Why the last attempt failed: `http_status` (not 2xx; redirects are not followed), `timeout`,
    `connection_failed`, `tls_failed`, `host_not_allowed` (no longer in `KINFILL_WEBHOOK_HOSTS`)
    or `disabled` (the receiver answered 410 to another message)."""
    last_attempt_at: datetime | None
    """When the last attempt started."""
    next_attempt_at: datetime | None
    """When the next attempt is due. Null unless `status` is `pending`."""
    created_at: datetime
    """When the event was recorded."""
