"""Reads an Observation's code, time and value."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from kinfill.formats.fhir.resources import (
    LOINC,
    UCUM,
    Coding,
    Component,
    Concept,
    Observation,
    Quantity,
)

_PARTIAL_DATE = re.compile(r"[0-9]{4}(-[0-9]{2})?")
_FHIR_TIME = re.compile(r"\d{4}(-\d\d(-\d\d(T\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d))?)?)?")
_LEAP_SECOND = re.compile(r"(?<=T\d\d:\d\d):60")
_COMPARATORS = frozenset({"<", "<=", ">=", ">"})
# Codes of data-absent-reason, and of v3 NullFlavor, under which no value may be made up.
_WITHHELD = frozenset({"not-applicable", "masked", "not-permitted", "asked-declined", "NA", "MSK"})


class MalformedError(Exception):
    """`path` is a FHIRPath such as `.code.coding[0]`. Neither argument holds a value."""

    def __init__(self, path: str, problem: str) -> None:
        self.path, self.problem = path, problem
        self.location: list[str] = []


class Code(NamedTuple):
    code: str
    system: str | None
    display: str | None


type ParsedValue = tuple[float | None, str | None, str | None, str | None, str | None]
"""A number or else text; a unit; the type in `value[x]`; and the system of the unit, or the
`system|code` of a concept."""

_NO_VALUE: ParsedValue = None, None, None, None, None


def read_code(concept: Concept) -> Code | None:
    """LOINC's coding, or else the first one, or else the text."""
    codings = [coding for coding in concept.coding if coding.code]
    coding = next((c for c in codings if c.system == LOINC), codings[0] if codings else Coding())
    code = coding.code or concept.text
    return Code(code.strip(), coding.system, coding.display or concept.text) if code else None


def find_effective_time(observation: Observation) -> tuple[str | None, str]:
    """A period's start, a timing's first event, or else the time of issue. Also its path."""
    if time := observation.effective_date_time:
        return time, ".effectiveDateTime"
    if time := observation.effective_instant:
        return time, ".effectiveInstant"
    period, timing = observation.effective_period, observation.effective_timing
    if timing and timing.event:
        return timing.event[0], ".effectiveTiming.event[0]"
    bounds = period or (timing and timing.repeat and timing.repeat.bounds_period)
    if bounds and (time := bounds.start or bounds.end):
        return time, ".effectivePeriod" if period else ".effectiveTiming.repeat.boundsPeriod"
    return observation.issued, ".issued"


def parse_time(text: str, path: str) -> float:
    """Seconds since 1970. A partial date is its first day, and a time with no zone is in UTC."""
    try:
        try:
            timestamp = datetime.fromisoformat(text)
        except ValueError:
            whole = f"{text}-01-01"[:10] if _PARTIAL_DATE.fullmatch(text) else text
            timestamp = datetime.fromisoformat(_LEAP_SECOND.sub(":59", whole))
        if timestamp.tzinfo is None:
            return timestamp.replace(tzinfo=UTC).timestamp()
        return timestamp.astimezone(UTC).timestamp()
    except ValueError, OverflowError:
        raise MalformedError(path, "is not a FHIR date or time") from None


def to_fhir_time(text: str) -> str:
    """A time that `parse_time` takes, in the one form that FHIR allows."""
    if _FHIR_TIME.fullmatch(text):
        return text
    return datetime.fromtimestamp(parse_time(text, ""), UTC).isoformat()


def read_value(part: Component) -> ParsedValue | None:
    """All None if the value is absent. None if it is of a type that is not read."""
    if (quantity := part.value_quantity) is not None:
        unit, system = _read_unit(quantity)
        if quantity.comparator is None or quantity.value is None:
            return quantity.value, None, unit, "Quantity", system
        if quantity.comparator not in _COMPARATORS:
            raise MalformedError(".valueQuantity.comparator", "is not <, <=, >= or >")
        return None, quantity.comparator + _format_number(quantity.value), unit, "Quantity", system
    if (concept := part.value_codeable_concept) is not None:
        if (code := read_code(concept)) is None:
            return _NO_VALUE
        coding = f"{code.system}|{code.code}" if code.system else None
        return None, code.display or coding or code.code, None, "CodeableConcept", coding
    if part.value_integer is not None:
        return None, str(part.value_integer), None, "Integer", None
    if part.value_boolean is not None:
        return None, str(part.value_boolean).lower(), None, "Boolean", None
    if text := part.value_string or part.value_date_time or part.value_time:
        return None, text.strip() or None, None, "String", None
    if part.value_range is not None:
        return _read_range(part.value_range.low, part.value_range.high)
    if (ratio := part.value_ratio) is not None:
        terms = [q.value for q in (ratio.numerator, ratio.denominator) if q and q.value is not None]
        text = ":".join(map(_format_number, terms))
        return (None, text, None, "String", None) if len(terms) == 2 else None
    is_other = part.value_period or part.value_sampled_data or part.value_attachment
    return None if is_other else _NO_VALUE


def find_withheld_reason(part: Component) -> str | None:
    """The reason for an absent value, if it is one under which the value must not be estimated."""
    value = part.value_quantity or part.value_codeable_concept
    codes = [extension.value_code for extension in value.extension] if value else []
    if reason := part.data_absent_reason:
        codes += [coding.code for coding in reason.coding]
    return next((code for code in codes if code in _WITHHELD), None)


def _read_unit(quantity: Quantity) -> tuple[str | None, str | None]:
    if quantity.system == UCUM and quantity.code:
        return quantity.code, UCUM
    return quantity.unit or quantity.code, None


def _read_range(low: Quantity | None, high: Quantity | None) -> ParsedValue | None:
    """An open range is a censored number, and a closed one is text."""
    ends = [(end, end.value) for end in (low, high) if end and end.value is not None]
    if not ends:
        return None
    unit, system = _read_unit(ends[0][0])
    text = "-".join(_format_number(value) for _, value in ends)
    if len(ends) == 2:
        return None, text, unit, "String", system
    return None, (">=" if ends[0][0] is low else "<=") + text, unit, "Quantity", system


def _format_number(number: float) -> str:
    return repr(number).removesuffix(".0")
