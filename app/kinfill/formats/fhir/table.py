"""The table that a FHIR file becomes. Its columns are fixed, so its profile needs no inference."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from kinfill.formats.fhir.patients import SECONDS_PER_YEAR
from kinfill.formats.fhir.resources import UCUM
from kinfill.formats.options import ReadOptions
from kinfill.formats.profiling.profile import Dataset, build_gap_map
from kinfill.formats.raw_table import RawTable
from kinfill.long_table import FhirTerms, LongColumns, Variable
from kinfill.table import Column, Dialect, Table

LONG_COLUMNS = LongColumns(
    subject="patient", time="time", variable="code", value="value", unit="unit"
)
COLUMN_NAMES = [
    *("patient", "time", "code", "display", "value", "unit", "sex", "age"),
    # What it takes to write an Observation about a row.
    *("system", "value_type", "value_coding", "observation", "subject", "effective"),
]

_IDENTIFIERS = {"patient", "observation", "subject"}


class Sources(NamedTuple):
    """For each measurement, its Observation's reference, `subject` and `effective[x]`."""

    observations: Sequence[str | None]
    subjects: Sequence[str]
    effective_times: Sequence[str | None]


def is_fhir_frame(frame: pl.DataFrame) -> bool:
    return frame.columns == COLUMN_NAMES and frame.schema["time"] == pl.Datetime("us", "UTC")


def profile_fhir(source: RawTable, options: ReadOptions) -> Dataset:
    columns = tuple(map(_describe_column, source.frame))
    dialect = Dialect(options=options.model_dump(exclude_defaults=True), skipped=source.skipped)
    warnings = [*source.warnings, *describe_skipped(source.skipped)]
    if count := source.frame["time"].null_count():
        warnings.append(f"{count:,} of the values have no time.")
    table = Table(source.frame, columns, dialect=dialect)
    return Dataset(table, warnings, build_gap_map(source.frame))


def concatenate_fhir(table: Table, added: RawTable) -> RawTable:
    """An incremental export may lack the Patients, so the earlier rows give their sex and age."""
    old, new = table.frame, added.frame
    years = pl.col("time").dt.epoch("s") / SECONDS_PER_YEAR
    people = old.group_by("patient").agg(
        known_sex=pl.col("sex").drop_nulls().last(), birth=(years - pl.col("age")).min()
    )
    new = new.join(people, on="patient", how="left", maintain_order="left").with_columns(
        pl.col("sex").fill_null(pl.col("known_sex")),
        pl.col("age").fill_null((years - pl.col("birth")).round(2)),
    )
    frame = pl.concat([old, new.select(COLUMN_NAMES)], how="vertical_relaxed", rechunk=True)
    return RawTable(frame, skipped=dict(Counter(table.dialect.skipped) + Counter(added.skipped)))


def describe_skipped(skipped: Mapping[str, int]) -> list[str]:
    """Resources of other types share one sentence."""
    sentences, other_types = [], []
    for entry, count in skipped.items():
        kind, _, reason = entry.partition(": ")
        if kind in ("Observation", "File"):
            sentences.append(f"Skipped {count:,} {kind}{'s' * (count != 1)}: {reason}.")
        else:
            other_types.append(f"{count:,} {kind}")
    if other_types:
        sentences.append(f"Skipped the resources of other types: {', '.join(other_types)}.")
    return sentences


def list_sources(frame: pl.DataFrame) -> Sources:
    return Sources(*(frame[name].to_list() for name in ("observation", "subject", "effective")))


def add_fhir_terms(table: Table, variables: list[Variable]) -> list[Variable]:
    """`variables` with their `terms`, if `table` came from FHIR."""
    if not is_fhir_frame(table.frame):
        return variables
    is_concept = pl.col("value_type") == "CodeableConcept"
    counts = (
        table.frame.filter(pl.col("code").is_in([v.key for v in variables]))
        .drop_nulls("value")
        .with_columns(pl.when(is_concept).then(pl.col("value").cast(pl.String)))
        .group_by("code", "system", "value_type", "value_coding", "unit", "value")
        .len()
        .sort(pl.all(), descending=True)
        .sort("len", descending=True, maintain_order=True)
    )
    by_code = counts.partition_by("code", as_dict=True)
    described = []
    for variable in variables:
        rows = by_code.get((variable.key,), counts.clear()).rows(named=True)
        own = [row for row in rows if row["unit"] == variable.unit] or rows
        terms = FhirTerms(
            system=own[0]["system"] if own else None,
            value_type=own[0]["value_type"] if own else "Quantity",
            is_ucum=any(row["value_coding"] == UCUM for row in own),
            codings={
                row["value"]: row["value_coding"]
                for row in reversed(rows)
                if row["value"] in variable.levels and row["value_coding"]
            },
        )
        described.append(variable.model_copy(update={"terms": terms}))
    return described


def _describe_column(cells: pl.Series) -> Column:
    name = cells.name
    column = Column(
        name=name, type="text", missing=cells.null_count(), identifier=name in _IDENTIFIERS
    )
    if name == "sex":
        levels = cells.drop_nulls().unique().sort().to_list()
        return column.model_copy(
            update={"type": "category", "levels": levels, "distinct": len(levels)}
        )
    if name == "time":
        low, high = (end and end.isoformat() for end in (cells.min(), cells.max()))  # type: ignore[union-attr]
        return column.model_copy(update={"type": "date", "min": low, "max": high})
    if name == "age":
        return column.model_copy(update={"type": "number", "min": cells.min(), "max": cells.max()})
    return column.model_copy(update={"type": "number"}) if name == "value" else column
