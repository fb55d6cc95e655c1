"""A measurement as it is collected, and the time that it may take from its report."""

from typing import Any, NamedTuple

from kinfill.formats.fhir.elements import parse_time
from kinfill.formats.fhir.resources import Period, Report

type Times = dict[str | None, str | None]  # by `Row.observation`


class Row(NamedTuple):
    """The members of each of `Collector.rows`, which are plain tuples for speed."""

    subject: str
    """A reference."""
    observation: str | None
    """A reference."""
    part: int
    """0 for the Observation's own value, and from 1 for its components."""
    effective: str | None
    seconds: float | None
    code: str
    number: float | None
    text: str | None
    unit: str | None
    value_type: str | None
    value_coding: str | None


_OBSERVATION, _EFFECTIVE = map(Row._fields.index, ("observation", "effective"))


def find_report_time(report: Report) -> str | None:
    return report.effective_date_time or (report.effective_period or Period()).start


def list_result_times(report: Report) -> Times:
    references = [r.reference for r in report.result + report.has_member if r.reference]
    return dict.fromkeys(references, find_report_time(report))


def inherit_times(rows: list[Any], first_row: int, times: Times) -> None:
    """Give the rows from `first_row` that have no time that of the report that lists them."""
    for index in range(first_row, len(rows) if times else 0):
        row = rows[index]
        if row[_EFFECTIVE] is None and (time := times.get(row[_OBSERVATION])):
            seconds = parse_time(time, ".effective")
            rows[index] = Row._make(row)._replace(effective=time, seconds=seconds)
