from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import func, select, update

from kinfill.db.connection import Database
from kinfill.db.migrate import migrate_database
from kinfill.db.tables.models import ModelRow, VersionRow
from kinfill.db.tables.traffic import TrafficRow
from kinfill.engine.core.options import FillOptions
from kinfill.engine.drift.counting import ROWS
from kinfill.engine.imputation.records import fill_records
from kinfill.services.request.traffic import (
    compute_window_start,
    delete_expired_traffic,
    read_traffic,
    store_traffic,
)
from kinfill.settings import Settings
from tests.engine.tables import get_clinic_model


@pytest.fixture
def database(database_url, auto_close):
    database = auto_close(Database(Settings(database_url=database_url)))
    migrate_database(database)
    with database.begin_write() as session:
        model = ModelRow(id="mod", project_id="p", name="ward", last_version=1)
        session.add(VersionRow(id="ver", project_id="p", model=model, number=1, method="auto"))
    return database


def store_record(database, version_id="ver"):
    model = get_clinic_model("regression")
    batch = fill_records(model, [{"age": 50}], FillOptions(0)).batch
    store_traffic(database, {(version_id, model): [batch]})


def read_record_count(database, hours):
    reference = get_clinic_model("regression").drift_reference
    with database.begin_read() as session:
        return read_traffic(session, "ver", reference, compute_window_start(hours))[0, ROWS]


def update_rows(database, **values):
    with database.begin_write() as session:
        session.execute(update(TrafficRow).values(**values))


def test_concurrent_writers_lose_no_count(database):
    get_clinic_model("regression")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(store_record, [database] * 20))
    assert read_record_count(database, 1) == 20


def test_counts_of_earlier_hours_and_of_other_bins_are_left_out(database):
    store_record(database)
    update_rows(database, hour=compute_window_start(30))
    assert [read_record_count(database, hours) for hours in (24, 48)] == [0, 1]
    update_rows(database, fingerprint="other", counts=b"of another shape")
    assert read_record_count(database, 48) == 0


def test_expired_counts_and_those_of_deleted_versions_are_deleted(database):
    store_record(database)
    update_rows(database, hour=compute_window_start(0) - timedelta(days=8))
    store_record(database)
    store_record(database, "deleted")
    with database.begin_write() as session:
        delete_expired_traffic(session)
        assert session.scalar(select(func.count()).select_from(TrafficRow)) == 1
    assert read_record_count(database, 1) == 1
