"""Delete expired idempotency records, webhook deliveries, drift counts and audit events."""

from datetime import timedelta

from sqlalchemy import delete

from kinfill.db.base import get_utc_now
from kinfill.db.connection import Database
from kinfill.db.tables.access import IdempotencyRow
from kinfill.db.tables.activity import AuditBatchRow
from kinfill.db.tables.webhooks import DeliveryRow
from kinfill.services.request.traffic import delete_expired_traffic
from kinfill.settings import Settings

IDEMPOTENCY_WINDOW = timedelta(hours=24)
DELIVERY_RETENTION = timedelta(days=30)


def delete_expired_rows(settings: Settings, database: Database) -> None:
    now = get_utc_now()
    with database.begin_write() as session:
        expired = IdempotencyRow.created_at < now - IDEMPOTENCY_WINDOW
        session.execute(delete(IdempotencyRow).where(expired))
        expired = DeliveryRow.created_at < now - DELIVERY_RETENTION
        session.execute(delete(DeliveryRow).where(expired, DeliveryRow.status != "pending"))
        delete_expired_traffic(session)
        if settings.audit_days:
            expired = AuditBatchRow.created_at < now - timedelta(days=settings.audit_days)
            session.execute(delete(AuditBatchRow).where(expired))
