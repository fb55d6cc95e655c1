"""Counts, and `/impute`'s audit events and drift, kept in memory and stored periodically.

Every process adds to the same rows, so any of them can report the whole service's metrics.
Only the event loop may access the buffer.
"""

import asyncio
import logging
from collections import defaultdict

from sqlalchemy import Insert, select

from kinfill.db.connection import Database
from kinfill.db.tables.activity import CounterRow
from kinfill.db.upsert import build_upsert
from kinfill.engine.drift.counting import RecordBatch
from kinfill.engine.model.model import Model
from kinfill.services.request.audit import EventBatch
from kinfill.services.request.traffic import Traffic, store_traffic

MAX_WAITING_EVENTS = 1_000_000  # per project, while the database takes no writes
MAX_WAITING_CELLS = 8_000_000  # of records; later ones are not counted until the next flush

CounterKey = tuple[str, str, str, str]  # metric, project, subject, detail
Counts = defaultdict[CounterKey, float]
Events = defaultdict[str, list[EventBatch]]  # by project

log = logging.getLogger(__name__)


class TelemetryBuffer:
    def __init__(self, database: Database):
        self.counts: Counts = defaultdict(float)
        self._events: Events = defaultdict(list)
        self._traffic = defaultdict[tuple[str, Model], list[RecordBatch]](list)
        self._waiting_cell_count = 0
        self._database = database
        self._lock = asyncio.Lock()
        self._upsert: Insert | None = (
            None  # built once, as that holds the GIL longer than running it
        )

    def record_event(self, project: str, event: bytes) -> None:
        batches = self._events[project]
        if batches and batches[-1].is_open:
            batches[-1].add_event(event)
        else:
            batches.append(EventBatch(event))

    def record_traffic(self, version_id: str, model: Model, batch: RecordBatch) -> None:
        """Binning one record would cost more than filling it, so `flush` bins them all at once."""
        if self._waiting_cell_count < MAX_WAITING_CELLS:
            self._waiting_cell_count += batch[0].size
            self._traffic[version_id, model].append(batch)

    async def flush(self, *, with_traffic: bool = True) -> None:
        """Write the buffer to the database. On failure all but the records are kept."""
        async with self._lock:
            counts, self.counts = self.counts, defaultdict(float)
            events, self._events = self._events, defaultdict(list)
            traffic: Traffic = {}
            if with_traffic or self._waiting_cell_count > MAX_WAITING_CELLS // 8:
                traffic, self._traffic = self._traffic, defaultdict(list)
                self._waiting_cell_count = 0
            try:
                if counts or events:
                    await asyncio.to_thread(self._store_batch, counts, events)
            except Exception:
                self._restore_batch(counts, events)
                raise
            if traffic:
                await asyncio.to_thread(store_traffic, self._database, traffic)

    async def read_totals(self, metric: str) -> dict[str, float]:
        """By subject, the totals of all processes, including this one's buffer."""
        async with self._lock:
            totals = defaultdict(float, await asyncio.to_thread(self._query_totals, metric))
            for (name, _, subject, _), value in self.counts.items():
                if name == metric:
                    totals[subject] += value
            return totals

    def _query_totals(self, metric: str) -> dict[str, float]:
        rows = select(CounterRow.subject, CounterRow.value).filter_by(metric=metric)
        with self._database.begin_read() as session:
            return {row.subject: row.value for row in session.execute(rows)}

    def _store_batch(self, counts: Counts, events: Events) -> None:
        # Sorted, so that two processes lock the rows in the same order.
        rows = [
            {
                "metric": key[0],
                "project_id": key[1],
                "subject": key[2],
                "detail": key[3],
                "value": n,
            }
            for key, n in sorted(counts.items())
        ]
        with self._database.begin_write() as session:
            for project, batches in events.items():
                for batch in batches:
                    batch.store_events(session, project, "impute")
            if rows:
                if self._upsert is None:
                    insert = build_upsert(session, CounterRow)
                    self._upsert = insert.on_conflict_do_update(
                        index_elements=["metric", "project_id", "subject", "detail"],
                        set_={"value": CounterRow.value + insert.excluded.value},
                    )
                session.connection().execute(self._upsert, rows)

    def _restore_batch(self, counts: Counts, events: Events) -> None:
        for key, value in counts.items():
            self.counts[key] += value
        for project, batches in events.items():
            batches += self._events[project]
            waiting, lost = sum(batch.size for batch in batches), 0
            while waiting - lost > MAX_WAITING_EVENTS:
                lost += batches.pop(0).size
            if lost:
                self.counts["audit_lost", project, "", ""] += lost
                log.error("Audit events were dropped.", extra={"events": lost})
            self._events[project] = batches
