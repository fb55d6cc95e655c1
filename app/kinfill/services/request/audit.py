"""The audit trail: names, never values."""

import zlib
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec
from sqlalchemy import insert
from sqlalchemy.orm import Session

from kinfill.db.base import new_id
from kinfill.db.connection import Database
from kinfill.db.tables.activity import AuditBatchRow
from kinfill.schemas.audit import AuditEvent
from kinfill.schemas.base import Page
from kinfill.services.request.access import Principal
from kinfill.services.request.paging import Paging, encode_cursor, select_newest_first

_BATCH_EVENTS = 1000
_PENDING_EVENTS = 16  # compressed in one call, as each call releases the GIL
_INSERT = insert(AuditBatchRow)
_encode = msgspec.json.Encoder().encode


def encode_event(
    principal: Principal,
    request_id: str,
    action: str,
    target: str | None,
    model: str | None = None,
    seed: int | None = None,
    records: int | None = None,
    fields: Sequence[str] | None = None,
) -> bytes:
    """An `AuditEvent` as JSON. It is written without pydantic because `/impute` waits for it."""
    return _encode(
        {
            "at": datetime.now(UTC),
            "action": action,
            "key_id": principal.key_id,
            "key_name": principal.key_name,
            "request_id": request_id,
            "target": target,
            "model": model,
            "seed": seed,
            "records": records,
            "fields": fields,
        }
    )


class EventBatch:
    """Compresses incrementally: compressing a second's events at once would stall `/impute`."""

    def __init__(self, first: bytes):
        self._compressor = zlib.compressobj(1)
        self._compressed, self._pending, self._last = b"", [first], first
        self.size = 1
        self.is_open = True

    def add_event(self, event: bytes) -> None:
        if len(self._pending) == _PENDING_EVENTS:
            self._compressed += self._compressor.compress(b"\n".join([*self._pending, b""]))
            self._pending.clear()
        self._pending.append(event)
        self._last = event
        self.size += 1
        if self.size == _BATCH_EVENTS:
            self._finish_compression()

    def store_events(self, session: Session, project: str, action: str) -> None:
        """Close the batch and insert it. It may be called again if the transaction fails."""
        self._finish_compression()
        at = AuditEvent.model_validate_json(self._last).at
        row = {"id": new_id("aud"), "project_id": project, "action": action, "created_at": at}
        session.connection().execute(_INSERT, row | {"events": self._compressed})

    def _finish_compression(self) -> None:
        if self.is_open:
            self._compressed += self._compressor.compress(b"\n".join(self._pending))
            self._compressed += self._compressor.flush()
            self.is_open = False
            del self._compressor, self._pending  # a quarter of a megabyte


def list_events(
    database: Database, project: str, action: str | None, paging: Paging
) -> Page[AuditEvent]:
    with database.begin_read() as session:
        return _fetch_event_page(session, project, action, paging)


def _fetch_event_page(
    session: Session, project: str, action: str | None, paging: Paging
) -> Page[AuditEvent]:
    """A cursor's third part is the count of events remaining in the batch that it names."""
    filters = {"project_id": project} | ({"action": action} if action else {})
    events: list[AuditEvent] = []
    cursor = paging.cursor
    parts = cursor.split(".") if cursor else []
    remaining_count = int(parts[2]) if len(parts) == 3 else 0
    while len(events) < paging.limit:
        if remaining_count:
            batch = session.get(AuditBatchRow, parts[1])
            batch = batch if batch and batch.project_id == project else None
        else:
            batch = session.scalar(
                select_newest_first(AuditBatchRow, cursor).filter_by(**filters).limit(1)
            )
        if batch is None:
            return Page(data=events, next_cursor=None)
        lines = zlib.decompress(batch.events).split(b"\n")[: remaining_count or None]
        taken = lines[::-1][: paging.limit - len(events)]
        events += map(AuditEvent.model_validate_json, taken)
        cursor, remaining_count = encode_cursor(batch), len(lines) - len(taken)
    has_more = remaining_count or session.scalar(
        select_newest_first(AuditBatchRow, cursor).filter_by(**filters).limit(1)
    )
    return Page(data=events, next_cursor=f"{cursor}.{remaining_count}" if has_more else None)
