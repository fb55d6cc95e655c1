"""A model's fields, arranged as the columns of the engine's arrays."""

from functools import cached_property

import numpy as np

from kinfill.cells import normalise_text
from kinfill.engine.columns.codec import Codec
from kinfill.engine.columns.fields import Field
from kinfill.engine.core.arrays import Array
from kinfill.engine.rules.programs import list_relations, parse_rules
from kinfill.engine.rules.solver import compile_rules


class Schema:
    """The modelled fields come first, then those that only rules read. The rest pass through."""

    def __init__(self, fields: list[Field]) -> None:
        self.fields = fields
        programs = parse_rules(fields)
        self.relations = list_relations(fields, programs)
        ruled = {name for names in self.relations for name in names}
        self.modelled = [field for field in fields if field.modelled]
        self.read = self.modelled + [f for f in fields if f.name in ruled and not f.modelled]
        self.names = [field.name for field in self.read]
        self.indices = {
            field.name: index for index, field in enumerate(self.read) if not field.is_opaque
        }
        # An upgraded model keeps an always-missing column for each one that it has concealed.
        self.concealed = [index for index, field in enumerate(self.read) if field.is_opaque]
        self.codecs = [Codec(field) for field in self.read]
        self.fillable_mask = np.array([field.unfilled_reason is None for field in self.read], bool)
        self.rules = compile_rules(programs, self.read) if ruled else None
        self.ruled_mask = np.array([name in ruled for name in self.names], bool)
        # A method's pool for one of these knows nothing of the rule that narrows it.
        self.narrowed_mask = np.zeros(len(self.read), bool)
        if self.rules is not None:
            orders, groups = self.rules.orders, self.rules.one_hot
            self.narrowed_mask[np.concatenate([orders.lower, orders.upper, groups.column])] = True
        self.exact = [index for index, field in enumerate(self.read) if field.exact]
        self.passthrough_reasons = {
            f.name: f.unfilled_reason or "" for f in fields if f.name not in self.indices
        }
        self.together_mask = np.array([bool(field.together) for field in self.modelled], bool)
        self.hazard_curves = {
            index: field.hazard.build_curve()
            for index, field in enumerate(self.modelled)
            if field.hazard
        }
        by_role = {field.role: field for field in fields}
        self.group_field = by_role.get("subject") or by_role.get("cluster")
        """Its rows inform each other."""
        self.time_field = by_role.get("time")
        self.by_name = {field.name: field for field in fields}
        self._folded: dict[str, list[Field]] = {}
        for field in fields:
            self._folded.setdefault(normalise_text(field.name), []).append(field)

    @cached_property
    def time_codec(self) -> Codec:
        assert self.time_field is not None
        return Codec(self.time_field)

    @cached_property
    def components(self) -> Array:
        """(column_count,) a label that is equal for the columns that rules connect."""
        from scipy.cluster.hierarchy import DisjointSet

        indices = {name: index for index, name in enumerate(self.names)}
        sets = DisjointSet(indices.values())
        for first, *others in self.relations:
            for other in others:
                sets.merge(indices[first], indices[other])
        return np.array([sets[index] for index in indices.values()])

    def find_field(self, key: str) -> Field | None:
        """The field of that name, or the only one that differs in case or outer spaces."""
        alike = self._folded.get(normalise_text(key), [])
        return self.by_name.get(key) or (alike[0] if len(alike) == 1 else None)
