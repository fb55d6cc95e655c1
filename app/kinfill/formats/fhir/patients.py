"""Resolves references to patients, and keeps each one's sex and date of birth."""

import math
import re
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from kinfill.formats.fhir.elements import parse_time
from kinfill.formats.fhir.resources import Identifier, Patient

SECONDS_PER_YEAR = 365.25 * 86400
IDENTIFIER_QUERY = "Patient?identifier="

_RESOURCE_URL = re.compile(r"(?:(.*)/)?([A-Z][A-Za-z]+)/([^/]+)(?:/_history/[^/]*)?")


class Person(NamedTuple):
    key: str
    """The Patient's id, or what else identifies them."""
    sex: str | None = None
    birth_time: float | None = None


def compute_age(birth_time: float | None, seconds: float | None) -> float | None:
    """In years, rounded down to two decimals."""
    if birth_time is None or seconds is None:
        return None
    return math.floor((seconds - birth_time) / SECONDS_PER_YEAR * 100) / 100


def to_identifier_reference(identifier: Identifier) -> str:
    return f"{IDENTIFIER_QUERY}{identifier.system or ''}|{identifier.value}"


def is_patient_reference(reference: str) -> bool:
    """A `urn:` says nothing of its type, and counts as a patient's."""
    match = _RESOURCE_URL.fullmatch(reference)
    return match is None or match[2] == "Patient"


class PatientDirectory:
    """A Patient may come after the Observations, so references are resolved last."""

    def __init__(self) -> None:
        self._people: dict[str, Person] = {}
        self._aliases: dict[str, str] = {}

    def add_alias(self, alias: str, reference: str) -> None:
        self._aliases[alias] = reference

    def add_patient(self, patient: Patient, url: str | None) -> None:
        identifiers = [to_identifier_reference(i) for i in patient.identifier if i.value]
        relative = [f"Patient/{patient.id}"] if patient.id else []
        references = [*relative, *([url] if url else []), *identifiers]
        if not references:
            return
        birth_time = parse_time(patient.birth_date, ".birthDate") if patient.birth_date else None
        sex = None if patient.gender == "unknown" else patient.gender
        person = Person(_to_key(references[0]), sex, birth_time)
        self._people |= dict.fromkeys(references, person)

    def list_people(self) -> dict[str, Person]:
        """By the first reference to each."""
        first = {person.key: (url, person) for url, person in reversed(self._people.items())}
        return dict(reversed(first.values()))

    def resolve_references(self, references: Collection[str]) -> dict[str, Person]:
        """A reference with no Patient resource is a person of unknown sex and age."""
        servers = defaultdict(set)
        for reference in references:
            if (match := _RESOURCE_URL.fullmatch(reference)) and match[1]:
                servers[match[3]].add(match[1])
        people = {}
        for reference in references:
            key, match = _to_key(reference), _RESOURCE_URL.fullmatch(reference)
            if match and match[1] and len(servers[key]) > 1:  # one id on two servers is two people
                key = f"{match[1]}/Patient/{key}"
                people[reference] = self._people.get(key, Person(key))._replace(key=key)
            else:
                known = self._people.get(self._aliases.get(reference, reference))
                known = known or self._people.get(f"Patient/{key}")
                people[reference] = known or Person(key)
        return people


def _to_key(reference: str) -> str:
    if reference.startswith(IDENTIFIER_QUERY):
        return reference.removeprefix(IDENTIFIER_QUERY).removeprefix("|")
    match = _RESOURCE_URL.fullmatch(reference)
    return match[3] if match else reference.removeprefix("urn:uuid:")
