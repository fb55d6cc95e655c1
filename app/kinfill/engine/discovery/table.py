"""A table as discovery sees it: a sample to search, whole columns to verify, the rules so far."""

from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from kinfill.engine.columns.codec import Codec
from kinfill.engine.columns.fields import Field
from kinfill.engine.columns.outliers import mask_outliers
from kinfill.engine.columns.series import read_series
from kinfill.engine.core.arrays import Array
from kinfill.engine.rules.expressions import list_inputs, parse_expression
from kinfill.engine.rules.programs import list_relations, parse_rules
from kinfill.engine.schema.column_statistics import FittedColumn, fit_field
from kinfill.engine.schema.planning import list_orders
from kinfill.engine.schema.rule_ids import build_rule_id
from kinfill.engine.schema.source_cells import apply_source
from kinfill.spec import ColumnRule, DiscoveredRule, ModelSpec, RuleKind
from kinfill.table import Notation, Table

SAMPLE_CELLS = 1_000_000
MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS = 2_000, 20_000


def build_rule(
    kind: RuleKind, columns: list[str], rules: dict[str, dict[str, Any]], description: str
) -> DiscoveredRule:
    rule_id = build_rule_id(kind, *columns[: 2 if kind == "order" else 1])
    return DiscoveredRule(
        id=rule_id, kind=kind, columns=columns, rules=rules, description=description
    )


class DiscoveryTable:
    """Columns are addressed by their index in the table."""

    def __init__(
        self,
        table: Table,
        frame: pl.DataFrame,
        fitted_columns: list[FittedColumn],
        weighted_mask: Array,
        people: Array,
        spec: ModelSpec,
    ) -> None:
        self.frame, self.fitted_columns = frame, list(fitted_columns)
        self.fields = [column.field for column in fitted_columns]
        self.indices = {field.name: index for index, field in enumerate(self.fields)}
        self.declared = [spec.columns.get(field.name, ColumnRule()) for field in self.fields]
        self._table, self._weighted_mask = table, weighted_mask
        self.read_column = lru_cache(32)(self._read_column)
        """A whole column's values, without the rows of weight 0."""

        size = int(np.clip(SAMPLE_CELLS // frame.width, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS))
        # The rules do not depend on the spec's seed, nor the model's draws on this sample.
        self._rows = np.random.default_rng(0).permutation(np.flatnonzero(weighted_mask))[:size]
        self.people = people[self._rows]
        self.sample = np.full((len(self._rows), frame.width), np.nan, order="F")
        """(sample_size, column_count) shuffled rows. A column that is not modelled is NaN."""
        for index in self.list_columns():
            self._read_sample(index)

        programs = parse_rules(self.fields)
        self._inputs = {p.name: set(list_inputs(p.formula + p.condition)) for p in programs}
        self._relations = [set(names) for names in list_relations(self.fields, programs)]

    def list_columns(self, *types: str) -> list[int]:
        """The modelled columns of those types, or of any type."""
        return [
            index
            for index, field in enumerate(self.fields)
            if field.modelled
            and field.role in ("impute", "predictor")
            and (not types or field.type in types)
        ]

    def get_names(self, columns: list[int]) -> list[str]:
        return [self.fields[column].name for column in columns]

    def count_people(self, is_counted: Array) -> int:
        """In the sample. One person's rows are not independent evidence."""
        return len(np.unique(self.people[is_counted]))

    def is_related(self, *columns: int) -> bool:
        """Whether one rule already involves all of `columns`."""
        names = set(self.get_names(list(columns)))
        return any(names <= relation for relation in self._relations)

    def add_relation(self, names: list[str]) -> None:
        self._relations.append(set(names))

    def depends_on(self, column: int, other: int) -> bool:
        """Whether the rules of `column` read `other`, directly or not."""
        reached, pending = set[str](), {self.fields[column].name}
        while pending:
            reached |= pending
            pending = {
                source for name in pending for source in self._inputs.get(name, ())
            } - reached
        return self.fields[other].name in reached

    def apply_rule(self, discovered: DiscoveredRule) -> None:
        for name, written in (discovered.rules or {}).items():
            index, rule = self.indices[name], ColumnRule.model_validate(written)
            if rule.type:
                self._convert_to_category(index)
            field = self.fields[index]
            if text := rule.formula or rule.applies_if:
                steps = parse_expression(text, {other.name: other for other in self.fields})
                self._inputs.setdefault(name, set()).update(list_inputs(steps))
            update = {
                "formula": field.formula or rule.formula,
                "applies_if": field.applies_if or rule.applies_if,
                "has_discovered_condition": field.has_discovered_condition or bool(rule.applies_if),
                "exact": field.exact or rule.match == "exact",
                "one_hot": field.one_hot or rule.one_hot,
                "orders": field.orders + list_orders(name, rule),
            }
            self._set_field(index, field.model_copy(update=update))

    def _convert_to_category(self, index: int) -> None:
        field = self.fields[index].model_copy(update={"type": "category"})
        if self._table.dialect.notations.get(field.name, Notation()).has_significant_zeros:
            frame, (field,) = apply_source(self._table, [field])
            self.frame = self.frame.clone().replace_column(index, frame.to_series(index))
        fitted = fit_field(field, self.frame.to_series(index), self._weighted_mask, False)
        self.fitted_columns[index], self.fields[index] = fitted, fitted.field
        self.read_column.cache_clear()
        self._read_sample(index)

    def _set_field(self, index: int, field: Field) -> None:
        self.fields[index] = field
        self.fitted_columns[index] = self.fitted_columns[index]._replace(field=field)

    def _read_sample(self, index: int) -> None:
        cells = self.frame.to_series(index).alias("").gather(self._rows)
        self.sample[:, index] = _read_values(self.fields[index], cells)

    def _read_column(self, index: int) -> Array:
        values = _read_values(self.fields[index], self.frame.to_series(index))
        return np.asarray(values[self._weighted_mask])


def _read_values(field: Field, cells: pl.Series) -> Array:
    """A gross outlier is NaN, so that one typo does not hide a rule."""
    values = read_series(Codec(field), cells).values
    values[mask_outliers(values, field.plausible_range)] = np.nan
    return values
