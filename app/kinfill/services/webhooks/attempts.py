"""A delivery's state transitions. A lease keeps other processes from sending it meanwhile."""

import random
from collections.abc import Sequence
from http import HTTPStatus
from typing import NamedTuple

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from kinfill.db.base import DatabaseClock, get_utc_now
from kinfill.db.connection import Database
from kinfill.db.tables.webhooks import DeliveryRow, WebhookRow
from kinfill.schemas.webhooks import DeliveryError

LEASE_SECONDS = 30  # longer than an attempt's timeout
MAX_ATTEMPTS = 25  # about three days
FIRST_DELAY_SECONDS = 2
MAX_DELAY_SECONDS = 6 * 3600

_HAS_PENDING = f"SELECT 1 FROM {DeliveryRow.__tablename__} WHERE due_at IS NOT NULL LIMIT 1"
_IS_DUE = DeliveryRow.due_at <= select(DatabaseClock()).scalar_subquery()  # can use the index


class Attempt(NamedTuple):
    delivery_id: str
    number: int
    webhook_id: str
    url: str
    signing_key: bytes
    body: bytes


class AttemptResult(NamedTuple):
    error: DeliveryError | None
    response_status: int | None = None
    retry_after_seconds: int = 0


def find_due_webhooks(database: Database) -> Sequence[str]:
    """The ids of the webhooks that have a delivery due."""
    if not database.query_scalar(_HAS_PENDING):
        return []
    with database.begin_read() as session:
        return session.scalars(select(DeliveryRow.webhook_id).where(_IS_DUE).distinct()).all()


def claim_attempt(database: Database, webhook_id: str) -> Attempt | None:
    """Lease the webhook's delivery that has been due longest."""
    due = select(DeliveryRow).where(DeliveryRow.webhook_id == webhook_id, _IS_DUE)
    first = due.order_by(DeliveryRow.due_at, DeliveryRow.created_at).limit(1)
    with database.begin_write() as session:
        while row := session.scalar(first.with_for_update(skip_locked=True)):
            webhook = session.get_one(WebhookRow, webhook_id)
            if webhook.disabled_at:
                row.status, row.due_at, row.error = "failed", None, "disabled"
                continue
            row.attempts += 1
            row.last_attempt_at = get_utc_now()
            row.due_at = DatabaseClock() + LEASE_SECONDS
            return Attempt(
                row.id, row.attempts, webhook_id, webhook.url, webhook.signing_key, row.body
            )
        return None


def record_result(database: Database, attempt: Attempt, result: AttemptResult) -> None:
    """Store the result, unless the lease has passed to a later attempt."""
    is_gone = result.response_status == HTTPStatus.GONE
    values: dict[str, object] = {"error": result.error, "response_status": result.response_status}
    if result.error is None:
        values |= {"status": "delivered", "due_at": None}
    elif is_gone or attempt.number >= MAX_ATTEMPTS:
        values |= {"status": "failed", "due_at": None}
    else:
        delay_seconds = compute_delay(attempt.number, result.retry_after_seconds)
        values["due_at"] = DatabaseClock() + delay_seconds
    with database.begin_write() as session:
        if is_gone:  # first, because a deletion also locks the webhook before its deliveries
            _disable_webhook(session, attempt.webhook_id)
        leased = update(DeliveryRow).filter_by(id=attempt.delivery_id, attempts=attempt.number)
        session.execute(leased.values(values))


def compute_delay(attempt_count: int, retry_after_seconds: int = 0) -> float:
    """Seconds until the next attempt. Jitter spreads the retries that one outage causes."""
    backoff_seconds = FIRST_DELAY_SECONDS << (attempt_count - 1)
    delay_seconds = min(max(backoff_seconds, retry_after_seconds), MAX_DELAY_SECONDS)
    return delay_seconds * random.uniform(1, 1.1)


def _disable_webhook(session: Session, webhook_id: str) -> None:
    enabled = update(WebhookRow).filter_by(id=webhook_id, disabled_at=None)
    session.execute(enabled.values(disabled_at=get_utc_now()))
