from datetime import datetime

from kinfill.drift_results import ColumnDrift, DriftStatus
from kinfill.schemas.base import Resource

DEFAULT_TRAFFIC_HOURS, MAX_TRAFFIC_HOURS = 24, 168


class TrafficDrift(Resource):
    """A version's recent `/impute` records, compared with its training data."""

    model: str
    """The version, such as `liver@3`."""
    since: datetime
    """The start of the first hour that is counted."""
    records: int
    """The number of records counted, by all API processes."""
    status: DriftStatus
    """The most severe status of any column."""
    drift: dict[str, ColumnDrift]
    """By column, as in an imputation's outcome."""
