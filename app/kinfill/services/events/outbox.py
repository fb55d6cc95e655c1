"""Record events for webhooks, in the transaction that causes them."""

from collections.abc import Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session

from kinfill.db.base import DatabaseClock, get_utc_now, new_id
from kinfill.db.tables.webhooks import DeliveryRow, WebhookRow
from kinfill.schemas.webhooks import EventType, WebhookMessage


def record_event(
    session: Session, project_id: str, event_type: EventType, data: Mapping[str, str | None]
) -> None:
    """Add a delivery for each subscribed webhook. `data` leaves the service: pass ids only."""
    enabled = select(WebhookRow).filter_by(project_id=project_id, disabled_at=None)
    # Without the lock, a concurrent deletion would fail this transaction on the foreign key.
    webhooks = session.scalars(enabled.with_for_update(read=True, key_share=True)).all()
    message = WebhookMessage(
        type=event_type, timestamp=get_utc_now(), data={"project": project_id, **data}
    )
    session.add_all(
        DeliveryRow(
            id=new_id("msg"),
            project_id=project_id,
            webhook_id=webhook.id,
            body=message.model_dump_json().encode(),
            due_at=DatabaseClock(),
        )
        for webhook in webhooks
        if event_type in webhook.events
    )
