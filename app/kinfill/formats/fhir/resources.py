"""The elements of FHIR R4 resources that are read. The decoder skips all others unparsed."""

from msgspec import Raw, Struct

from kinfill.formats.fhir.outcomes import BASE_URL

LOINC = "http://loinc.org"
UCUM = "http://unitsofmeasure.org"
EXTENSION_BASE = f"{BASE_URL}StructureDefinition/"
MACHINE_MADE = "AIAST"
"""The security label of a value that an algorithm asserted."""

ABSENT = Raw()


class Element(Struct, rename="camel", gc=False):
    pass


class Coding(Element):
    system: str | None = None
    code: str | None = None
    display: str | None = None


class Extension(Element):
    url: str = ""
    value_code: str | None = None


class Concept(Element):
    coding: tuple[Coding, ...] = ()
    text: str | None = None
    extension: tuple[Extension, ...] = ()


class Quantity(Element):
    value: float | None = None
    comparator: str | None = None
    unit: str | None = None
    system: str | None = None
    code: str | None = None
    extension: tuple[Extension, ...] = ()


class Range(Element):
    low: Quantity | None = None
    high: Quantity | None = None


class Ratio(Element):
    numerator: Quantity | None = None
    denominator: Quantity | None = None


class Period(Element):
    start: str | None = None
    end: str | None = None


class Repeat(Element):
    bounds_period: Period | None = None


class Timing(Element):
    event: tuple[str, ...] = ()
    repeat: Repeat | None = None


class Identifier(Element):
    system: str | None = None
    value: str | None = None


class Reference(Element):
    reference: str | None = None
    identifier: Identifier | None = None


class Meta(Element):
    security: tuple[Coding, ...] = ()


class Component(Element):
    # Left as JSON, as a file repeats a few codes and each is then parsed once.
    code: Raw = ABSENT
    value_quantity: Quantity | None = None
    value_codeable_concept: Concept | None = None
    value_string: str | None = None
    value_boolean: bool | None = None
    value_integer: int | None = None
    value_range: Range | None = None
    value_ratio: Ratio | None = None
    value_time: str | None = None
    value_date_time: str | None = None
    value_period: Raw = ABSENT
    value_sampled_data: Raw = ABSENT
    value_attachment: Raw = ABSENT
    data_absent_reason: Concept | None = None


class Observation(Component):
    resource_type: str = ""
    id: str | None = None
    meta: Meta | None = None
    extension: tuple[Extension, ...] = ()
    modifier_extension: tuple[Raw, ...] = ()
    contained: tuple[Raw, ...] = ()
    status: str | None = None
    subject: Reference | None = None
    focus: tuple[Raw, ...] = ()
    effective_date_time: str | None = None
    effective_instant: str | None = None
    effective_period: Period | None = None
    effective_timing: Timing | None = None
    issued: str | None = None
    has_member: tuple[Raw, ...] = ()
    component: tuple[Component, ...] = ()


class Patient(Element):
    id: str | None = None
    identifier: tuple[Identifier, ...] = ()
    gender: str | None = None
    birth_date: str | None = None


class Report(Element):
    """A DiagnosticReport or a panel, whose time holds for those of its results that have none."""

    effective_date_time: str | None = None
    effective_period: Period | None = None
    result: tuple[Reference, ...] = ()
    has_member: tuple[Reference, ...] = ()


class Entry(Element):
    full_url: str | None = None
    resource: Raw = ABSENT


class Container(Element):
    """Any resource, as far as it holds others."""

    resource_type: str = ""
    id: str | None = None
    contained: tuple[Raw, ...] = ()


class Bundle(Element):
    resource_type: str = ""
    entry: tuple[Entry, ...] = ()
