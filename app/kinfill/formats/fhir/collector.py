"""Turns resources into measurements, and counts what it skips."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from kinfill.errors import LimitExceededError
from kinfill.formats.fhir.elements import (
    Code,
    MalformedError,
    find_effective_time,
    find_withheld_reason,
    parse_time,
    read_code,
    read_value,
)
from kinfill.formats.fhir.malformed import build_malformed_error, to_malformed
from kinfill.formats.fhir.patients import (
    PatientDirectory,
    is_patient_reference,
    to_identifier_reference,
)
from kinfill.formats.fhir.resources import (
    ABSENT,
    EXTENSION_BASE,
    MACHINE_MADE,
    Bundle,
    Component,
    Concept,
    Container,
    Observation,
    Patient,
    Report,
)
from kinfill.formats.fhir.rows import Times, find_report_time, inherit_times, list_result_times

CONTAINED_SUBJECT = "contained:"
MAX_DEPTH = 8  # of Bundles and contained resources

_USABLE_STATUSES = {"final", "amended", "corrected", "preliminary", "registered", "unknown"}
_VOID_STATUSES = {"cancelled", "entered-in-error"}
_RESOURCE_TYPE = re.compile(r"[A-Z][a-z][A-Za-z]{1,40}")
_MAX_CACHED = 100_000

_decode_observation = Decoder(Observation).decode
_decode_container = Decoder(Container).decode
_decode_bundle = Decoder(Bundle).decode
_decode_patient = Decoder(Patient).decode
_decode_report = Decoder(Report).decode
_decode_concept = Decoder(Concept).decode


class Collector:
    def __init__(self, systems: Mapping[str, str | None] | None = None) -> None:
        """`systems` has the system that owns each bare code, where a model has settled that."""
        self.rows: list[Any] = []
        self.codes: dict[str, Code] = {}
        """By the variable's name: its code, or `system|code` if another system has that too."""
        self.patients = PatientDirectory()
        self.skipped: Counter[str] = Counter()
        self.voided: set[tuple[str, str]] = set()
        """The subject and reference of each Observation that was cancelled or entered in error."""
        self._systems = dict(systems or {})
        self._names: dict[bytes, str] = {}
        self.bundle_times: Times = {}
        """Those that the last Bundle gave, also for its rows that had already left `rows`."""
        self._reports: list[Times] = []
        self._index_offset: int | None = None
        self._levels: dict[str, str | None] = {}
        self._is_patient: dict[str, bool] = {}
        self._last_time: tuple[str | None, float | None] = None, None

    @property
    def is_in_document(self) -> bool:
        """Whether some of a split document's parts have been added, but not its last."""
        return self._index_offset is not None

    def list_subjects(self) -> list[str]:
        """Every reference to a patient, as `rows` may have been emptied."""
        return [reference for reference, is_patient in self._is_patient.items() if is_patient]

    def add_document(self, data: bytes, location: str | None, *, is_part: bool = False) -> None:
        """One resource, or an array of them. An error names `location`, such as `line 3`.

        The parts of `split_document` come in order, and the last one is not marked `is_part`.
        """
        offset, self._index_offset, self.bundle_times = self._index_offset, None, {}
        try:
            if data.lstrip().startswith(b"["):
                members = msgspec.json.decode(data, type=list[Raw])
                if offset is not None:
                    members[0] = ABSENT
                count = self._add_members(members, "item", 0)
            elif is_part:
                count = self._add_entries(data, 0)
            else:
                self.add_resource(data)
        except (MalformedError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise build_malformed_error(error, location, offset or 0) from None
        if is_part:
            # The next part starts with a placeholder.
            self._index_offset = (offset or 0) + count - 1
        else:
            self._reports.clear()

    def add_resource(
        self, data: bytes | Raw, url: str | None = None, depth: int = 0, scope: str | None = None
    ) -> None:
        """`scope` names the resource that contains this one."""
        try:
            observation = _decode_observation(data)
        except msgspec.ValidationError:  # other types give the same names to other shapes
            if _decode_container(data).resource_type == "Observation":
                raise
        else:
            if observation.resource_type == "Observation":
                self._add_observation(observation, url, depth, scope)
                if depth and observation.has_member:
                    self._reports.append(list_result_times(_decode_report(data)))
                return
        container = _decode_container(data)
        kind = container.resource_type
        if not _RESOURCE_TYPE.fullmatch(kind):
            raise MalformedError(".resourceType", "is missing, or is not a resource's type")
        first_row, first_report = len(self.rows), len(self._reports) if depth else 0
        if kind == "Bundle":
            self._add_entries(data, depth)
            times = {
                key: value
                for report in self._reports[first_report:]
                for key, value in report.items()
            }
            inherit_times(self.rows, first_row, times)
            self.bundle_times = {} if depth else times
            del self._reports[first_report:]
        elif kind == "Patient":
            self._add_patient(_decode_patient(data), url, scope)
        else:
            self.skipped[f"{kind}: not an Observation or a Patient"] += 1
        if container.contained:
            scope = url or f"{kind}/{container.id}"
            self._add_members(container.contained, "contained", depth, scope=scope)
        if kind == "DiagnosticReport":
            report = _decode_report(data)
            inherit_times(self.rows, first_row, {None: find_report_time(report)})
            self._reports += [list_result_times(report)] * bool(depth)

    def _add_entries(self, bundle: bytes | Raw, depth: int) -> int:
        entries = _decode_bundle(bundle).entry
        resources, urls = [e.resource for e in entries], [e.full_url for e in entries]
        return self._add_members(resources, "entry", depth, urls)

    def _add_members(
        self,
        members: Sequence[Raw],
        label: str,
        depth: int,
        urls: Sequence[str | None] = (),
        scope: str | None = None,
    ) -> int:
        if depth >= MAX_DEPTH:
            raise LimitExceededError(f"Resources may be nested {MAX_DEPTH} deep.")
        for index, data in enumerate(members):
            try:
                if data:
                    self.add_resource(data, urls[index] if urls else None, depth + 1, scope)
            except (MalformedError, msgspec.ValidationError) as error:
                malformed = to_malformed(error)
                malformed.location.insert(0, f"{label}[{index}]")
                raise malformed from None
        return len(members)

    def _add_patient(self, patient: Patient, url: str | None, scope: str | None) -> None:
        if scope is not None:  # a contained id means nothing outside its container
            url, patient.id = f"{CONTAINED_SUBJECT}{scope}#{patient.id}", None
            if identifier := next((i for i in patient.identifier if i.value), None):
                self.patients.add_alias(url, to_identifier_reference(identifier))
                url = None
        self.patients.add_patient(patient, url)

    def _add_observation(
        self, observation: Observation, url: str | None, depth: int, scope: str | None
    ) -> None:
        if scope is not None:
            reference = None
        elif observation.id is None or (url is not None and url.startswith("urn:")):
            reference = url
        else:
            reference = f"Observation/{observation.id}"
        if observation.contained:
            scope = scope or reference or f"Observation/{len(self.rows)}"
            self._add_members(observation.contained, "contained", depth, scope=scope)
        subject = _find_subject(observation, scope)
        if reason := self._find_skip_reason(observation, subject):
            self.skipped[reason] += 1
            if observation.status in _VOID_STATUSES and subject and reference:
                self.voided.add((subject, reference))
            return
        effective, path = find_effective_time(observation)
        if effective != self._last_time[0]:
            self._last_time = effective, parse_time(effective, path) if effective else None
        self._add_part(observation, 0, subject, reference)
        for number, component in enumerate(observation.component, start=1):
            try:
                self._add_part(component, number, subject, reference)
            except MalformedError as error:
                error.path = f".component[{number - 1}]{error.path}"
                raise

    def _find_skip_reason(self, observation: Observation, subject: str | None) -> str | None:
        if observation.status not in _USABLE_STATUSES:
            if observation.status not in _VOID_STATUSES:
                raise MalformedError(".status", "is missing, or is not an Observation's status")
            return f"Observation: its status is {observation.status}"
        if (observation.extension or observation.meta) and _is_machine_made(observation):
            return "Observation: a machine-made estimate, not a measurement"
        if observation.modifier_extension:
            return "Observation: a modifierExtension may change its meaning"
        if subject is None:
            return "Observation: it has no subject"
        if subject not in self._is_patient:
            self._is_patient[subject] = is_patient_reference(subject)
        if observation.focus or not self._is_patient[subject]:
            return "Observation: its subject or focus is not a Patient"
        return None

    def _add_part(
        self, part: Component, number: int, subject: str | None, reference: str | None
    ) -> None:
        name = self._names.get(encoded := bytes(part.code)) or self._add_code(encoded)
        if (value := read_value(part)) is None:
            self.skipped["Observation: its value is sampled data, a period or an attachment"] += 1
            return
        if value[0] is None:
            if value[1] is None and self._skip_absent_value(part):
                return
            if value[3] == "CodeableConcept" and (coding := value[4]):
                # One coding has many displays, and is one level.
                value = None, self._levels.setdefault(coding, value[1]), None, value[3], coding
        self.rows.append((subject, reference, number, *self._last_time, name, *value))

    def _skip_absent_value(self, part: Component) -> bool:
        if isinstance(part, Observation) and (part.component or part.has_member):
            if not part.component:
                self.skipped["Observation: a panel, which only groups other Observations"] += 1
            elif reason := find_withheld_reason(part):
                self.skipped[f"Observation: its value is absent as {reason}"] += 1
                part.component = tuple(c for c in part.component if any(read_value(c) or ()))
            return True
        if reason := find_withheld_reason(part):
            self.skipped[f"Observation: its value is absent as {reason}"] += 1
        return reason is not None

    def _add_code(self, encoded: bytes) -> str:
        try:
            code = read_code(_decode_concept(encoded)) if encoded else None
        except msgspec.ValidationError as error:
            malformed = to_malformed(error)
            raise MalformedError(f".code{malformed.path}", malformed.problem) from None
        if code is None or not code.code or "\0" in code.code:
            raise MalformedError(".code", "is missing, or has neither a code nor text")
        owner = self._systems.setdefault(code.code, code.system)
        is_owner = owner == code.system or None in (owner, code.system)
        name = code.code if is_owner else f"{code.system}|{code.code}"
        self.codes.setdefault(name, code)
        if len(self._names) < _MAX_CACHED:
            self._names[encoded] = name
        return name


def _find_subject(observation: Observation, scope: str | None) -> str | None:
    if (subject := observation.subject) is None:
        return None
    if reference := subject.reference:
        if reference[0] != "#":
            return reference
        return scope if reference == "#" else f"{CONTAINED_SUBJECT}{scope}{reference}"
    identifier = subject.identifier
    return to_identifier_reference(identifier) if identifier and identifier.value else None


def _is_machine_made(observation: Observation) -> bool:
    """A server may drop `meta`, so the extensions count too."""
    meta, extensions = observation.meta, observation.extension
    if meta and meta.security and any(label.code == MACHINE_MADE for label in meta.security):
        return True
    return bool(extensions) and any(e.url.startswith(EXTENSION_BASE) for e in extensions)
