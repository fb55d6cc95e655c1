"""One request's Bundle as measurements. It builds no frame, which would cost more than the fill."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from kinfill.formats.fhir.collector import Collector
from kinfill.formats.fhir.patients import Person
from kinfill.formats.fhir.rows import Row
from kinfill.formats.fhir.table import Sources
from kinfill.formats.long.cells import parse_value
from kinfill.formats.long.occasions import Measurements


class BundleRows(NamedTuple):
    rows: list[Row]
    people: dict[str, Person]
    """By each reference to them, also for a Patient that has no Observation."""

    def to_measurements(self) -> Measurements:
        rows, people = self
        return Measurements(
            [people[row.subject].key for row in rows],
            [math.nan if row.seconds is None else row.seconds // 1 / 86400 for row in rows],
            [row.code for row in rows],
            [row.unit for row in rows],
            [row.number if row.text is None else parse_value(row.text, "point") for row in rows],
        )

    def list_sources(self) -> Sources:
        rows = self.rows
        return Sources(
            [row.observation for row in rows],
            [row.subject for row in rows],
            [row.effective for row in rows],
        )


def read_bundle(content: bytes, systems: Mapping[str, str | None]) -> BundleRows:
    """As in a file, the last version of an Observation counts. `systems` is as for `Collector`."""
    collector = Collector(systems)
    collector.add_document(content, None)
    rows = [row for row in map(Row._make, collector.rows) if row[:2] not in collector.voided]
    people = collector.patients.resolve_references(dict.fromkeys(row.subject for row in rows))
    latest = {
        (people[row.subject].key, row.observation or index, row.part, row.code, row.seconds): row
        for index, row in enumerate(rows)
    }
    return BundleRows(list(latest.values()), collector.patients.list_people() | people)
