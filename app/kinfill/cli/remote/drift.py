"""`kinfill models drift`."""

from typing import Annotated

import typer

from kinfill.cli.remote.common import Reference, Remote, with_remote
from kinfill.cli.terminal import print_drift, print_stdout, print_table
from kinfill.drift_results import DriftError
from kinfill.schemas.drift import DEFAULT_TRAFFIC_HOURS, MAX_TRAFFIC_HOURS, TrafficDrift


@with_remote
def show_drift(
    remote: Remote,
    model: Reference,
    hours: Annotated[
        int, typer.Option(min=0, max=MAX_TRAFFIC_HOURS, help="Besides the current clock hour.")
    ] = DEFAULT_TRAFFIC_HOURS,
) -> None:
    """Compare recent /impute records with training. Exits with 1 if a column is incompatible."""
    traffic = remote.client.models.drift(model, hours=hours)
    remote.print_response(traffic, _print_traffic)
    if traffic.status == "incompatible":
        raise DriftError(f"Recent records are incompatible with {traffic.model}.")


def _print_traffic(traffic: TrafficDrift) -> None:
    print_stdout(f"{traffic.model}: {traffic.records:,} records since {traffic.since:%F %R %Z}.")
    if not traffic.records:
        return
    rows = (
        (
            name,
            column.status,
            None if column.distance is None else f"{column.distance:.2f}",
            f"{column.missing_share:.0%}",
            f"{column.training_missing_share:.0%}",
        )
        for name, column in traffic.drift.items()
    )
    print_table(("column", "status", "distance", "missing", "missing in training"), rows)
    print_drift(traffic.drift, "incompatible")
    print_drift(traffic.drift, "shifted")
