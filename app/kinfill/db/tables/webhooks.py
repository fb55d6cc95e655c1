"""The tables of webhooks and of their outbox."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from kinfill.db.tables.owned import Owned
from kinfill.schemas.webhooks import DeliveryError, DeliveryStatus


class WebhookRow(Owned):
    __tablename__ = "webhooks"

    url: Mapped[str]
    events: Mapped[list[Any]]
    signing_key: Mapped[bytes]
    disabled_at: Mapped[datetime | None]


class DeliveryRow(Owned):
    __tablename__ = "webhook_deliveries"

    webhook_id: Mapped[str] = mapped_column(ForeignKey("webhooks.id", ondelete="CASCADE"))
    body: Mapped[bytes]  # a `WebhookMessage`
    status: Mapped[DeliveryStatus] = mapped_column(Text, default="pending")
    attempts: Mapped[int] = mapped_column(default=0)  # also the fencing token of a claim
    # By `DatabaseClock`; null unless pending. During an attempt it is the end of the lease.
    due_at: Mapped[float | None] = mapped_column(index=True)
    last_attempt_at: Mapped[datetime | None]
    response_status: Mapped[int | None]
    error: Mapped[DeliveryError | None] = mapped_column(Text)


Index(None, DeliveryRow.webhook_id, DeliveryRow.created_at)
Index(None, DeliveryRow.created_at)
