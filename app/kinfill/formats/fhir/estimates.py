"""Writes estimates as new Observations, labelled as machine-made, each with its Provenance."""

import uuid
from bisect import bisect_left, bisect_right
from collections import defaultdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec

from kinfill.formats.fhir.collector import CONTAINED_SUBJECT
from kinfill.formats.fhir.elements import to_fhir_time
from kinfill.formats.fhir.patients import IDENTIFIER_QUERY
from kinfill.formats.fhir.resources import EXTENSION_BASE, MACHINE_MADE, UCUM
from kinfill.formats.fhir.table import Sources
from kinfill.formats.long.estimates import Estimate
from kinfill.formats.long.occasions import Measurements, Panel
from kinfill.spec import Mode

Resource = dict[str, Any]

MAX_DERIVED_FROM = 50

_TERMINOLOGY = "http://terminology.hl7.org/CodeSystem/"
_LABEL = {
    "system": f"{_TERMINOLOGY}v3-ObservationValue",
    "code": MACHINE_MADE,
    "display": "Artificial Intelligence asserted",
}
_AUTHOR = {"coding": [{"system": f"{_TERMINOLOGY}provenance-participant-type", "code": "author"}]}
_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_URL, EXTENSION_BASE)
_SOFTWARE_VERSION = version("kinfill")


class Origin(NamedTuple):
    """What made the estimates, and when."""

    model: str
    """As `name@n`."""
    mode: Mode
    seed: int
    recorded: datetime
    is_causal: bool
    """Whether the model uses nothing later than an estimate."""


class EstimateWriter:
    def __init__(
        self, sources: Sources, measurements: Measurements, panel: Panel, origin: Origin
    ) -> None:
        self._sources, self._measurements = sources, measurements
        self._panel, self._origin = panel, origin
        self._recorded = origin.recorded.astimezone(UTC).isoformat(timespec="seconds")
        self._by_row: dict[int, list[int]] = defaultdict(list)
        self._by_series: dict[tuple[str | None, str | None], list[int]] = defaultdict(list)
        for index, (row, cell) in enumerate(zip(panel.rows, panel.cells, strict=True)):
            if row >= 0 and cell is not None:
                self._by_row[row].append(index)
                self._by_series[measurements.subjects[index], measurements.keys[index]].append(
                    index
                )
        self._sorted_series: set[tuple[str | None, str | None]] = set()

    def write_lines(self, index: int, estimate: Estimate, draw: int) -> str:
        """The resources as NDJSON."""
        resources = self.build_resources(index, estimate, draw)
        return "".join(f"{msgspec.json.encode(resource).decode()}\n" for resource in resources)

    def build_resources(self, index: int, estimate: Estimate, draw: int) -> list[Resource]:
        """The Observation and the Provenance of measurement `index`.

        An id depends on neither the seed nor the value, so a retry replaces its first attempt.
        """
        origin, sources, measurements = self._origin, self._sources, self._measurements
        name = [origin.model, origin.mode, draw, measurements.subjects[index]]
        name += [measurements.keys[index], measurements.times[index], sources.observations[index]]
        observation_id = uuid.uuid5(_NAMESPACE, msgspec.json.encode(name))
        details: list[Resource] = [
            {"url": "model", "valueString": origin.model},
            {"url": "mode", "valueCode": origin.mode},
        ]
        if len(estimate.values) > 1:
            details.append({"url": "draw", "valuePositiveInt": draw + 1})
        references = [{"reference": reference} for reference in self._list_evidence(index)]
        effective = sources.effective_times[index]
        observation = {
            "resourceType": "Observation",
            "id": str(observation_id),
            "meta": {"security": [_LABEL]},
            "extension": [
                {"url": f"{EXTENSION_BASE}estimate", "extension": details},
                *_describe_uncertainty(estimate, draw),
            ],
            "status": "preliminary",
            "code": _build_code(estimate),
            "subject": _build_subject(sources.subjects[index], measurements.subjects[index]),
            "effectiveDateTime": effective and to_fhir_time(effective),
            **_build_value(estimate, draw),
            "note": [{"text": f"Estimated by the kinfill model {origin.model}. Not measured."}],
            "method": {"text": "Statistical imputation, not a measurement"},
            "derivedFrom": references,
        }
        device = {
            "resourceType": "Device",
            "id": "model",
            "deviceName": [{"name": origin.model, "type": "model-name"}],
            "version": [{"type": {"text": "kinfill"}, "value": _SOFTWARE_VERSION}],
            "note": [{"text": f"Mode {origin.mode}, seed {origin.seed}."}],
        }
        provenance = {
            "resourceType": "Provenance",
            "id": str(uuid.uuid5(observation_id, "Provenance")),
            "contained": [device],
            "target": [{"reference": f"Observation/{observation_id}"}],
            "recorded": self._recorded,
            "agent": [{"type": _AUTHOR, "who": {"reference": "#model", "display": origin.model}}],
            "entity": [{"role": "source", "what": reference} for reference in references],
        }
        return [_drop_empty(observation), _drop_empty(provenance)]

    def _list_evidence(self, index: int) -> list[str]:
        """The absent Observation, the same test before and after it, and the occasion's others."""
        measurements, times = self._measurements, self._measurements.times
        series_key = measurements.subjects[index], measurements.keys[index]
        series = self._by_series[series_key]
        if series_key not in self._sorted_series:
            self._sorted_series.add(series_key)
            series[:] = sorted((i for i in series if times[i] == times[i]), key=times.__getitem__)
        start = bisect_left(series, times[index], key=times.__getitem__)
        stop = bisect_right(series, times[index], key=times.__getitem__)
        stop += not self._origin.is_causal
        indices = [index, *series[max(start - 1, 0) : stop], *self._by_row[self._panel.rows[index]]]
        references = dict.fromkeys(self._sources.observations[i] for i in indices)
        return [reference for reference in references if reference][:MAX_DERIVED_FROM]


def build_collection(resources: list[Resource], outcome: Resource | None) -> Resource:
    """A Bundle. Equal duplicates in the input give one id twice, and one entry."""
    by_id = {resource["id"]: resource for resource in resources}
    if outcome is not None:
        outcome_id = str(uuid.uuid5(_NAMESPACE, msgspec.json.encode(outcome)))
        by_id[outcome_id] = outcome | {"id": outcome_id}
    entries = [{"fullUrl": f"urn:uuid:{id}", "resource": r} for id, r in by_id.items()]
    return _drop_empty({"resourceType": "Bundle", "type": "collection", "entry": entries})


def _drop_empty(resource: Resource) -> Resource:
    """FHIR's JSON has neither nulls nor empty arrays."""
    return {key: value for key, value in resource.items() if value is not None and value != []}


def _build_code(estimate: Estimate) -> Resource:
    variable = estimate.match.variable
    system, code = variable.terms.system, variable.key
    if system is None:
        return {"text": code}
    coding = {"system": system, "code": code.removeprefix(f"{system}|"), "display": variable.label}
    return _drop_empty({"coding": [_drop_empty(coding)], "text": variable.label})


def _build_subject(reference: str, key: str | None) -> Resource:
    """A contained Patient cannot be referred to from outside, so its key identifies it."""
    if not reference.startswith((IDENTIFIER_QUERY, CONTAINED_SUBJECT)):
        return {"reference": reference}
    token = (
        key if reference.startswith(CONTAINED_SUBJECT) else reference.removeprefix(IDENTIFIER_QUERY)
    )
    system, _, value = (token or "").rpartition("|")
    return {
        "type": "Patient",
        "identifier": _drop_empty({"system": system or None, "value": value}),
    }


def _build_value(estimate: Estimate, draw: int) -> Resource:
    value, terms = estimate.values[draw], estimate.match.variable.terms
    if isinstance(value, float):
        if terms.value_type == "Integer":
            return {"valueInteger": round(value)}
        if terms.value_type != "CodeableConcept":
            return {"valueQuantity": _build_quantity(estimate, value)}
        value = repr(value).removesuffix(".0")
    if terms.value_type == "Boolean" and value in ("true", "false"):
        return {"valueBoolean": value == "true"}
    if coding := terms.codings.get(value or ""):
        system, _, code = coding.partition("|")
        return {
            "valueCodeableConcept": {"coding": [{"system": system, "code": code}], "text": value}
        }
    if terms.value_type == "CodeableConcept":
        return {"valueCodeableConcept": {"text": value}}
    return {"valueString": value}


def _build_quantity(estimate: Estimate, value: float) -> Resource:
    variable = estimate.match.variable
    quantity = {"value": int(value) if value.is_integer() else value, "unit": estimate.unit}
    if variable.terms.is_ucum and estimate.unit == variable.unit:
        quantity |= {"system": UCUM, "code": estimate.unit}
    return _drop_empty(quantity)


def _describe_uncertainty(estimate: Estimate, draw: int) -> list[Resource]:
    """`referenceRange` would mean the normal range, so the interval is an extension."""
    value = estimate.values[draw]
    if (explanation := estimate.explanation) is None:
        return []
    if isinstance(value, float) and (ends := explanation.get("interval")):
        low, high = (_build_quantity(estimate, float(end)) for end in ends)
        return [{"url": f"{EXTENSION_BASE}interval-90", "valueRange": {"low": low, "high": high}}]
    if probability := explanation.get("probabilities", {}).get(str(value)):
        return [{"url": f"{EXTENSION_BASE}probability", "valueDecimal": probability}]
    return []
