"""Codes a completed table as a design matrix and a response, as R's `model.matrix` does."""

import math
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from kinfill.engine.analysis.families.base import Sample
from kinfill.engine.analysis.levels import choose_event, read_level
from kinfill.engine.analysis.plan import (
    MAX_COEFFICIENTS,
    AnalysisPlan,
    Values,
    Variable,
    list_columns,
    list_factors,
    raise_analysis_error,
)
from kinfill.engine.analysis.tables import TableReader
from kinfill.engine.columns.fields import Field
from kinfill.engine.columns.level_order import order_levels
from kinfill.engine.core.arrays import Array
from kinfill.errors import describe_rows
from kinfill.spec import Level, ModelSpec

MAX_DESIGN_CELLS = 100_000_000


class _Part(NamedTuple):
    """A factor of one coefficient: a number, or the indicator of the level `code`."""

    label: str
    code: float | None


class Design:
    """The levels are those of `first`, one completed table, so that all tables are coded alike."""

    def __init__(
        self, plan: AnalysisPlan, reader: TableReader, first: Values, model_spec: ModelSpec
    ) -> None:
        self.plan, self.reader, self.model_spec = plan, reader, model_spec
        self._groups = {
            field.name: reader.read_groups(field)
            for field in (*plan.strata, plan.group)
            if field and (field is plan.group or field.name not in reader.codecs)
        }
        self._clusters = reader.read_units(plan.cluster)
        self.is_clustered = not plan.group and self._clusters.max(initial=0) + 1 < reader.row_count
        self.has_intercept = plan.spec.family != "cox"
        self.reference: dict[str, Level] = {}
        self.event_level: Level | None = None
        self.event_code: float | None = None
        self._levels: dict[str, list[float]] = {}

        rows = self.find_usable_rows(first)
        if not len(rows):
            raise_analysis_error("No row has a value in every column of the analysis.", "terms")
        self._levels = {
            label: self._order_factor(factor.field, np.unique(first[label][rows]).tolist())
            for label, factor in plan.factors.items()
            if factor.field and factor.level_count
        }
        self._parts: list[tuple[_Part, ...]] = [()] if self.has_intercept else []
        self.names = ["intercept"] if self.has_intercept else []
        self.term_indices = {
            ":".join(factor.label for factor in term): self._add_term(term) for term in plan.terms
        }
        self._mean_codes: list[float] = []
        self._code_outcome(first, rows)
        if len(self.names) * len(rows) > MAX_DESIGN_CELLS:
            raise_analysis_error(
                f"Rows times coefficients may be at most {MAX_DESIGN_CELLS:,}.", "terms"
            )

    def find_usable_rows(self, values: Values, has_outcome: bool = True) -> Array:
        """The indices of the rows that have a weight and every value that the analysis needs."""
        plan, usable = self.plan, self.reader.weights > 0
        names = plan.columns if has_outcome else plan.covariates + plan.design_columns
        for column in (
            *(values[n] for n in names),
            *self._groups.values(),
            *self._get_strata(values),
        ):
            usable &= ~np.isnan(column)
        for label, codes in self._levels.items():
            usable &= np.isin(values[label], codes)
        return np.flatnonzero(usable)

    def build_matrix(self, values: Values, row_count: int) -> Array:
        """(row_count, coefficient_count) float64. A term that has no value is not finite."""
        factors = {label: factor.evaluate(values) for label, factor in self.plan.factors.items()}
        matrix = np.ones((row_count, len(self._parts)), order="F")
        for column, parts in zip(matrix.T, self._parts, strict=True):
            for label, code in parts:
                column *= factors[label] if code is None else factors[label] == code
        return matrix

    def build_sample(self, values: Values, rows: Array) -> Sample:
        plan, ones = self.plan, np.ones(len(rows))

        def evaluate(variable: Variable, path: str) -> Array:
            result = variable.evaluate(values)[rows]
            has_inputs = ~np.isnan([values[name][rows] for name in variable.inputs]).any(axis=0)
            if len(invalid := rows[has_inputs & ~np.isfinite(result)]):
                raise_analysis_error(
                    f"`{variable.label}` is not finite in {describe_rows(invalid)}.", path
                )
            return result

        matrix = self.build_matrix(
            {name: values[name][rows] for name in plan.covariates}, len(rows)
        )
        if not np.isfinite(matrix).all():
            for factor in plan.factors.values():
                evaluate(factor, "terms")
        response = evaluate(plan.outcome, "outcome")
        event = evaluate(plan.event, "event") == self.event_code if plan.event else ones > 0
        if self._mean_codes:
            response = 1.0 * (response[:, None] == self._mean_codes)
        elif self.event_code is not None and not plan.event:
            response = 1.0 * (response == self.event_code)
        groups = self._groups[plan.group.name] if plan.group else self._clusters
        strata = [_number_groups(column[rows]) for column in self._get_strata(values)]
        weights = self.reader.weights[rows]
        return Sample(
            design=matrix,
            response=response,
            event=event,
            offset=evaluate(plan.offset, "offset") if plan.offset else 0 * ones,
            strata=reduce(
                lambda a, b: _number_groups(a * len(rows) + b), strata, np.zeros(len(rows), int)
            ),
            weights=weights / weights.mean() if len(rows) else weights,
            groups=_number_groups(groups[rows])
            if plan.group or self.is_clustered
            else np.arange(len(rows)),
            random_design=np.column_stack([ones, *(evaluate(s, "random") for s in plan.slopes)]),
            is_robust=bool(self.is_clustered or plan.weight),
        )

    def list_nonlinear_terms(self, names: list[str]) -> list[int]:
        """The coefficients of the products and expressions that use one of the columns `names`."""
        return [
            index
            for term, indices in zip(self.plan.terms, self.term_indices.values(), strict=True)
            if (len(term) > 1 or term[0].program) and set(names) & set(list_columns(term))
            for index in indices
        ]

    def list_tests(self) -> dict[str, list[int]]:
        """The coefficients of each joint test: those requested, and each term that has several."""
        known = {name: [index] for index, name in enumerate(self.names)} | self.term_indices
        tests = {name: indices for name, indices in self.term_indices.items() if len(indices) > 1}
        for name, terms in self.plan.spec.tests.items():
            labels = [":".join(list_factors(term)) for term in terms]
            if not labels or not known.keys() >= set(labels):
                raise_analysis_error(
                    "A test must list terms or coefficients of the analysis.", "tests", name
                )
            tests[name] = sorted({index for label in labels for index in known[label]})
        return tests

    def _get_strata(self, values: Values) -> list[Array]:
        return [(values | self._groups)[field.name] for field in self.plan.strata]

    def _write_level(self, name: str, code: float) -> Level:
        return self.reader.codecs[name].write(code)

    def _order_factor(self, field: Field, codes: list[float]) -> list[float]:
        if len(codes) < 2:
            raise_analysis_error(
                f"Column '{field.name}' has one level in the analysed rows.", "terms"
            )
        first = (order_levels(field, codes, self.model_spec) or codes)[0]
        if (level := self.plan.spec.reference.get(field.name)) is not None:
            first = read_level(field, level, codes, "reference", field.name)
        self.reference[field.name] = self._write_level(field.name, first)
        return sorted(codes, key=lambda code: code != first)

    def _add_term(self, term: list[Variable]) -> list[int]:
        """A category drops its reference only if the term without that category is in the model."""
        margins = [[], *(sorted(list_factors(other)) for other in self.plan.spec.terms)]
        labels, choices = [factor.label for factor in term], list[list[_Part]]()
        for index, label in enumerate(labels):
            has_margin = sorted(labels[:index] + labels[index + 1 :]) in margins
            codes = self._levels[label][int(has_margin) :] if label in self._levels else [None]
            choices.append([_Part(label, code) for code in codes])
        first_index = len(self.names)
        if first_index + math.prod(map(len, choices)) > MAX_COEFFICIENTS + 1:
            raise_analysis_error(
                f"An analysis may have at most {MAX_COEFFICIENTS} coefficients.", "terms"
            )
        for parts in product(*choices):
            name = ":".join(
                label if code is None else f"{label}[{self._write_level(label, code)}]"
                for label, code in parts
            )
            if name in self.names:
                raise_analysis_error(
                    f"Two coefficients would be named '{name}'. Rename a column.", "terms"
                )
            self.names.append(name)
            self._parts.append(parts)
        return list(range(first_index, len(self.names)))

    def _code_outcome(self, first: Values, rows: Array) -> None:
        plan, family = self.plan, self.plan.spec.family
        variable, path = (plan.event, "event") if plan.event else (plan.outcome, "outcome")
        field = variable.field
        if family == "mean":
            self.names = ["mean"]
            if field and field.levels and field.type != "boolean":
                self._mean_codes = np.unique(first[field.name][rows]).tolist()
                levels = (self._write_level(field.name, code) for code in self._mean_codes)
                self.names = [f"{field.name}[{level}]" for level in levels]
            return
        if family not in ("logistic", "cox") and not variable.level_count:
            return
        codes = np.unique(variable.evaluate(first)[rows]).tolist()
        level = plan.spec.event_level
        if plan.event and field and level is not None:
            self.event_code = read_level(field, level, codes, "event_level")
        elif plan.event and codes == [1.0] and not (field and field.type == "category"):
            self.event_code = 1.0  # no row is censored
        elif len(codes) != 2:
            raise_analysis_error(
                f"`{path}` has {len(codes):,} distinct values; expected exactly two values. "
                "A condition such as `status == 2` gives two.",
                path,
            )
        elif field and level is not None:
            self.event_code = read_level(field, level, codes, "event_level")
        elif level is not None:
            raise_analysis_error("`event_level` needs a column, not a condition.", "event_level")
        else:
            self.event_code = (
                choose_event(field, codes, self.model_spec, "event_level") if field else codes[1]
            )
        self.event_level = self._write_level(field.name, self.event_code) if field else True


def _number_groups(labels: Array) -> Array:
    return np.unique(labels, return_inverse=True)[1]
