"""Stores `/impute`'s drift counts by the hour. Every API process adds to the same rows."""

import zlib
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

import numpy as np
from sqlalchemy import delete, exists, select
from sqlalchemy.orm import Session

from kinfill.db.base import get_utc_now
from kinfill.db.connection import Database
from kinfill.db.tables.models import VersionRow
from kinfill.db.tables.traffic import TrafficRow
from kinfill.db.upsert import build_upsert
from kinfill.engine.core.arrays import Array
from kinfill.engine.drift.counting import RecordBatch, count_records, get_counts_key, new_counts
from kinfill.engine.drift.reference import DriftReference
from kinfill.engine.model.model import Model
from kinfill.schemas.drift import MAX_TRAFFIC_HOURS

Traffic = Mapping[tuple[str, Model], Sequence[RecordBatch]]  # by version id and its model


def compute_window_start(hours: int) -> datetime:
    """The start of the clock hour that was `hours` ago."""
    return get_utc_now().replace(minute=0, second=0, microsecond=0) - timedelta(hours=hours)


def store_traffic(database: Database, traffic: Traffic) -> None:
    """Each row has its own transaction, so that two processes cannot deadlock."""
    for (version_id, model), batches in traffic.items():
        reference, hour = model.drift_reference, compute_window_start(0)
        counts = count_records(reference, batches)
        key = {"version_id": version_id, "fingerprint": get_counts_key(reference), "hour": hour}
        with database.begin_write() as session:
            # An upsert that changes nothing creates the row if need be, and locks it.
            upsert = build_upsert(session, TrafficRow).values(**key, counts=b"")
            locked = upsert.on_conflict_do_update(index_elements=list(key), set_={"hour": hour})
            row = session.scalars(locked.returning(TrafficRow)).one()
            if row.counts:
                counts += _decode_counts(row.counts, counts.shape)
            row.counts = zlib.compress(counts.astype("<i8").tobytes(), 1)


def read_traffic(
    session: Session, version_id: str, reference: DriftReference, since: datetime
) -> Array:
    rows = select(TrafficRow.counts).filter_by(
        version_id=version_id, fingerprint=get_counts_key(reference)
    )
    counts = new_counts(reference)
    for stored in session.scalars(rows.where(TrafficRow.hour >= since)):
        counts += _decode_counts(stored, counts.shape)
    return counts


def delete_traffic(session: Session, version_id: str) -> None:
    session.execute(delete(TrafficRow).filter_by(version_id=version_id))


def delete_expired_traffic(session: Session) -> None:
    """Also that of deleted versions."""
    has_version = exists().where(VersionRow.id == TrafficRow.version_id)
    is_expired = TrafficRow.hour < compute_window_start(MAX_TRAFFIC_HOURS)
    session.execute(delete(TrafficRow).where(is_expired | ~has_version))


def _decode_counts(stored: bytes, shape: tuple[int, ...]) -> Array:
    return np.frombuffer(zlib.decompress(stored), "<i8").reshape(shape)
