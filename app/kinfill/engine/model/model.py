"""A trained model."""

from copy import copy
from functools import cached_property
from typing import Any

from kinfill.engine.core.arrays import count_bytes
from kinfill.engine.drift.reference import DriftReference, build_reference
from kinfill.engine.encoding.ranges import compute_usual_ranges
from kinfill.engine.encoding.records import build_fast_paths
from kinfill.engine.features.feature_layout import FeatureLayout
from kinfill.engine.history.parameters import HistoryModel
from kinfill.engine.methods.base import Method
from kinfill.engine.model.disclosure import DisclosureControl
from kinfill.engine.schema.restrictions import plan_restrictions
from kinfill.engine.schema.schema import Schema
from kinfill.engine.schema.shifts import plan_shifts
from kinfill.long_table import LongPlan
from kinfill.results import FieldSummary, Report


class Model:
    def __init__(
        self,
        schema: Schema,
        method: Method[Any],
        history: HistoryModel,
        report: Report,
        read_options: dict[str, Any],
    ) -> None:
        self.read_options = read_options  # as given for the training file
        self.schema, self.method, self.report = schema, method, report
        self.history = history
        self.spec, self.fast_paths = method.spec, build_fast_paths(schema)
        self.usual_ranges = compute_usual_ranges(schema.read)
        self.shifts = plan_shifts(schema, self.spec)
        self.restrictions = plan_restrictions(schema, self.spec)
        self.two_valued = find_two_valued_columns(schema, method.shared.layout)
        self.summary = [
            FieldSummary(name=f.name, type=f.type, role=f.role, levels=f.levels)
            for f in schema.fields
        ]
        self.long: LongPlan | None = None
        # The factor of 3 covers what a method derives from the shared parameters, and the schema.
        self.nbytes = (
            count_bytes(method.parameters) + 3 * count_bytes(method.shared) + method.cache_bytes
        )

    def set_long_plan(self, plan: LongPlan) -> None:
        """Mark this as a model of a table with a row per measurement."""
        details = {v.name: {"label": v.label, "unit": v.unit} for v in plan.variables}
        self.summary = [field.model_copy(update=details.get(field.name)) for field in self.summary]
        self.long = plan

    def replace_method(self, method: Method[Any]) -> Model:
        """A shallow copy that fills with `method`."""
        model = copy(self)
        model.method = method
        return model

    @cached_property
    def disclosure(self) -> DisclosureControl:
        return DisclosureControl(self.schema, self.method.shared.donors, self.spec, self.two_valued)

    @cached_property
    def drift_reference(self) -> DriftReference:
        # A long table's report counts empty values, and its panel also the tests not taken.
        report = self.report.model_copy(update={"columns": []}) if self.long else self.report
        return build_reference(self.schema, self.method.shared.donors, report)


def find_two_valued_columns(schema: Schema, layout: FeatureLayout) -> set[int]:
    """The numbers that took two values in training, such as 0 and 1. They are drawn as levels."""
    return {
        index
        for index, field in enumerate(schema.modelled)
        if not field.levels and layout.start[index + 1] - layout.start[index] == 2
    }
