"""Compares a version's recent `/impute` traffic with its training data."""

from kinfill.drift_results import STATUSES
from kinfill.engine.drift.assessment import assess_drift
from kinfill.engine.drift.counting import ROWS
from kinfill.schemas.drift import TrafficDrift
from kinfill.services.request.context import RequestContext
from kinfill.services.request.traffic import compute_window_start, read_traffic
from kinfill.services.storage.model_store import read_model
from kinfill.services.storage.versions import get_ready_version


def assess_traffic(context: RequestContext, model_reference: str, hours: int) -> TrafficDrift:
    with context.database.begin_read() as session:
        version = get_ready_version(session, context.project, model_reference)
    reference = read_model(context.database, version.id).drift_reference
    since = compute_window_start(hours)
    with context.database.begin_read() as session:
        counts = read_traffic(session, version.id, reference, since)
    drift = assess_drift(reference, counts)
    return TrafficDrift(
        model=version.label,
        since=since,
        records=counts[:, ROWS].max(initial=0),
        status=max((column.status for column in drift.values()), key=STATUSES.index, default="ok"),
        drift=drift,
    )
