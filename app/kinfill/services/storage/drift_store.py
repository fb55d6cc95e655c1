"""An imputation's comparison with the training data. It is of all chunks, so has its own blob."""

from collections.abc import Mapping

from pydantic import TypeAdapter
from sqlalchemy.orm import Session

from kinfill.db.blobs import MissingBlobError, read_blob, write_blob
from kinfill.drift_results import ColumnDrift
from kinfill.schemas.imputations import ImputationOutcome

_DRIFT = TypeAdapter(dict[str, ColumnDrift])


def write_drift(session: Session, imputation_id: str, drift: dict[str, ColumnDrift]) -> None:
    write_blob(session, imputation_id, "drift", _DRIFT.dump_json(drift))


def read_drift(session: Session, imputation_id: str) -> dict[str, ColumnDrift]:
    """Empty for an imputation that was stored without one."""
    try:
        return _DRIFT.validate_json(read_blob(session, imputation_id, "drift"))
    except MissingBlobError:
        return {}


def attach_drift(outcome: ImputationOutcome, drift: Mapping[str, ColumnDrift]) -> ImputationOutcome:
    """An `incompatible` column is also the first warning."""
    reasons = [column.reason for column in drift.values() if column.status == "incompatible"]
    return outcome.model_copy(update={"drift": drift, "warnings": reasons + outcome.warnings})
