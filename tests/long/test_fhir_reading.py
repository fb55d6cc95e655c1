"""FHIR files to a table."""

import gzip
import io
import json
import zipfile
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.lab_data import START, build_bundle, build_lab_table, iter_resources
from benchmarks.lab_data import build_observation as build_lab_observation
from kinfill.errors import InvalidInputError, LimitExceededError
from kinfill.formats.fhir.bundle import read_bundle

RESOURCES = list(iter_resources(build_lab_table(3, 2)))
PATIENT = {"resourceType": "Patient", "id": "p", "gender": "female", "birthDate": "1984-01-01"}


def build_observation(number=0, **elements):
    """An element of None is left out. Any `value[x]` or `effective[x]` replaces the default."""
    observation = build_lab_observation(number, "p", START, "weight", 70.5)
    for prefix, default in (("value", "valueQuantity"), ("effective", "effectiveDateTime")):
        if any(name.startswith(prefix) for name in elements):
            del observation[default]
    return {name: value for name, value in (observation | elements).items() if value is not None}


def to_ndjson(resources):
    return "".join(f"{json.dumps(resource)}\n" for resource in resources).encode()


def to_zip(*files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for index, data in enumerate(files):
            archive.writestr(f"export/SECRET-{index}", data)
    return content.getvalue()


def build_absent(reason):
    return {"valueQuantity": None, "dataAbsentReason": {"coding": [{"code": reason}]}}


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(to_ndjson(RESOURCES)),
        b"\xef\xbb\xbf" + to_ndjson(RESOURCES).replace(b"\n", b"\r\n\r\n"),
        to_ndjson(RESOURCES).decode().encode("utf-16"),
        json.dumps(RESOURCES).encode(),
        json.dumps(build_bundle(RESOURCES), indent=2, sort_keys=True).encode(),
        json.dumps(build_bundle(RESOURCES), indent=0).encode(),
        to_ndjson([build_bundle(RESOURCES[:9]), build_bundle([build_bundle(RESOURCES[9:])])]),
        to_zip(
            b'{"output": []}', gzip.compress(to_ndjson(RESOURCES[3:])), to_ndjson(RESOURCES[:3])
        ),
        to_zip(to_ndjson(RESOURCES[:20]), json.dumps(build_bundle(RESOURCES[10:]))),
    ],
    ids=range(9),
)
def test_every_packaging_gives_the_same_table(read, content):
    expected = read(to_ndjson(RESOURCES)).table.frame
    assert expected.height == 30
    assert read(content).table.frame.equals(expected)


def test_a_row_has_its_code_its_label_and_the_patients_sex_and_age(read):
    code = {
        "coding": [{"system": "urn:local", "code": "W"}, *build_observation()["code"]["coding"]]
    }
    dataset = read(to_ndjson([build_observation(code=code), PATIENT]))
    row = dataset.table.frame.select("patient", "time", "code", "value", "unit", "sex", "age").row(
        0
    )
    assert row == ("p", START, "29463-7", 70.5, "kg", "female", 40.0)
    assert dataset.table.dialect.variables[0].label == "weight"


@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        ({"valueQuantity": {"value": 0.5, "comparator": "<"}}, "<0.5"),
        ({"valueQuantity": {"value": 0}}, 0),
        ({"valueInteger": 0}, "0"),
        ({"valueBoolean": False}, "false"),
        ({"valueString": "positive"}, "positive"),
        ({"valueCodeableConcept": {"coding": [{"code": "1", "display": "Never"}]}}, "Never"),
        ({"valueCodeableConcept": {"coding": [{"system": "urn:s", "code": "1"}]}}, "urn:s|1"),
        ({"valueRange": {"low": {"value": 5}}}, ">=5"),
        ({"valueRatio": {"numerator": {"value": 1}, "denominator": {"value": 64}}}, "1:64"),
        (build_absent("error"), None),
    ],
)
def test_each_type_of_value(read, elements, expected):
    assert read(json.dumps(build_observation(**elements))).table.frame["value"][0] == expected


@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        ({"effectiveDateTime": "2019"}, (2019, 1, 1)),
        ({"effectiveDateTime": "2019-05"}, (2019, 5, 1)),
        ({"effectiveDateTime": "2019-05-02T01:30:00+02:00"}, (2019, 5, 1, 23, 30)),
        ({"effectiveInstant": "2016-12-31T23:59:60Z"}, (2016, 12, 31, 23, 59, 59)),
        ({"effectivePeriod": {"start": "2019-05-02", "end": "2019-06"}}, (2019, 5, 2)),
        ({"effectivePeriod": {"end": "2019-06"}}, (2019, 6, 1)),
        ({"effectiveTiming": {"event": ["2019-05-02"]}}, (2019, 5, 2)),
        ({"effectiveDateTime": None}, (2024, 1, 1, 8)),
    ],
)
def test_each_type_of_time(read, elements, expected):
    time = read(json.dumps(build_observation(**elements))).table.frame["time"][0]
    assert time == datetime(*expected, tzinfo=UTC)


@pytest.mark.parametrize(
    ("elements", "reason"),
    [
        ({"status": "entered-in-error"}, "entered-in-error"),
        ({"status": "cancelled"}, "cancelled"),
        (build_absent("masked"), "absent as masked"),
        (build_absent("asked-declined"), "absent as asked-declined"),
        ({"valueQuantity": {"extension": [{"valueCode": "not-permitted"}]}}, "not-permitted"),
        ({"subject": None}, "no subject"),
        ({"subject": {"reference": "Device/1"}}, "not a Patient"),
        ({"focus": [{"reference": "Patient/fetus"}]}, "not a Patient"),
        ({"modifierExtension": [{"url": "urn:x"}]}, "modifierExtension"),
        ({"valueSampledData": {"data": "1 2"}}, "sampled data"),
        ({"valueQuantity": None, "hasMember": [{}]}, "panel"),
        ({"resourceType": "Account", "subject": [{}]}, "Account"),
    ],
)
def test_what_is_skipped_is_counted_with_its_reason(read, elements, reason):
    dataset = read(to_ndjson([build_observation(), build_observation(1, **elements)]))
    ((found, count),) = dataset.table.dialect.skipped.items()
    assert (dataset.table.frame.height, count) == (1, 1)
    assert reason in found


def test_the_last_version_of_an_observation_counts(read):
    versions = [
        build_observation(0),
        build_observation(1),
        build_observation(0, status="corrected", valueQuantity={"value": 75}),
        build_observation(1, status="entered-in-error"),
    ]
    assert read(to_ndjson(versions)).table.frame["value"].to_list() == [75]
    assert [row.number for row in read_bundle(json.dumps(versions).encode(), {}).rows] == [75]


def test_components_are_rows_and_equal_codes_of_two_systems_are_not_one(read):
    components = [
        {"code": {"coding": [{"system": system, "code": "1"}]}, "valueQuantity": {"value": value}}
        for system, value in (("urn:a", 120), ("urn:b", 80))
    ]
    frame = read(
        json.dumps(build_observation(valueQuantity=None, component=components))
    ).table.frame
    assert frame.select("code", "value").rows() == [("1", 120), ("urn:b|1", 80)]


def test_every_kind_of_reference_finds_its_patient(read):
    patient = PATIENT | {"identifier": [{"system": "urn:mrn", "value": "7"}]}
    subjects = [
        {"reference": "urn:uuid:0"},
        {"reference": "https://fhir.invalid/r4/Patient/p/_history/2"},
        {"reference": "Patient?identifier=urn:mrn|7"},
        {"identifier": patient["identifier"][0]},
        {"reference": "Patient/absent"},
    ]
    observations = [build_observation(n, subject=subject) for n, subject in enumerate(subjects)]
    contained = [
        build_observation(n, subject={"reference": "#p"}, contained=[PATIENT | {"gender": sex}])
        for n, sex in ((8, "male"), (9, "other"))
    ]
    bundle = build_bundle([*observations, *contained])
    bundle["entry"].append({"fullUrl": "urn:uuid:0", "resource": patient})
    frame = read(json.dumps(bundle)).table.frame
    assert frame["sex"].to_list() == [*["female"] * 4, None, "male", "other"]
    assert frame["patient"].unique_counts().to_list() == [4, 1, 1, 1]


def test_a_result_with_no_time_has_that_of_its_report(read):
    listed, contained = (
        build_observation(n, effectiveDateTime=None, issued=None) for n in range(2)
    )
    report = {
        "resourceType": "DiagnosticReport",
        "effectiveDateTime": "2020",
        "contained": [contained],
        "result": [{"reference": f"Observation/{listed['id']}"}],
    }
    times = read(json.dumps(build_bundle([listed, report]))).table.frame["time"]
    assert times.dt.year().to_list() == [2020, 2020]


@pytest.mark.parametrize(
    ("elements", "path"),
    [
        ({"valueQuantity": {"value": "SECRET"}}, "valueQuantity.value"),
        ({"valueQuantity": {"value": 1, "comparator": "SECRET"}}, "valueQuantity.comparator"),
        ({"effectiveDateTime": "SECRET"}, "effectiveDateTime"),
        ({"status": "SECRET"}, "status"),
        ({"code": {"coding": "SECRET"}}, "code.coding"),
        ({"component": [{"valueString": "SECRET"}]}, "component[0].code"),
        ({"resourceType": "Patient", "birthDate": "SECRET"}, "birthDate"),
        ({"resourceType": "SECRET 1"}, "resourceType"),
    ],
)
def test_a_malformed_resource_is_named_by_location_and_path(read, elements, path):
    resources = [PATIENT, build_observation(**elements)]
    contents = {
        "at line 2 ": to_ndjson(resources),
        "at entry[1] ": json.dumps(build_bundle(resources), indent=1),
        "at file 2 of the zip, line 2 ": to_zip(to_ndjson(RESOURCES), to_ndjson(resources)),
    }
    for location, content in contents.items():
        with pytest.raises(InvalidInputError) as error:
            read(content)
        assert location in error.value.detail
        assert f"`{path}`" in error.value.detail
        assert "SECRET" not in repr((error.value.detail, error.value.faults))


def test_damaged_oversized_and_empty_files_get_their_cause(read):
    content = to_ndjson(RESOURCES * 300)
    with pytest.raises(InvalidInputError, match="line 9900 is malformed: it is not valid JSON"):
        read(content[:-50])
    with pytest.raises(InvalidInputError, match="damaged, cut short"):
        read(gzip.compress(content)[:-50])
    with pytest.raises(LimitExceededError, match="max_bytes"):
        read(to_zip(gzip.compress(content)), {"max_bytes": 10**6})
    with pytest.raises(InvalidInputError, match=r"no Observation.*set `long` to false"):
        read(to_ndjson(RESOURCES[:3]))
    assert "birthDate" in read(to_ndjson(RESOURCES[:3]), long=False).table.frame.columns


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("a#/|:0 \0"),
    lambda children: (
        st.lists(children, max_size=2)
        | st.dictionaries(
            st.sampled_from(["value", "coding", "code", "reference", "start", "low"]), children
        )
    ),
    max_leaves=4,
)
ELEMENTS = [
    *build_observation(),
    "component",
    "contained",
    "effectivePeriod",
    "valueRange",
    "valueInteger",
]


@settings(derandomize=True, database=None, deadline=None, max_examples=120)
@given(st.sampled_from(ELEMENTS), JSON_VALUES)
def test_any_element_is_read_or_refused(read, name, value):
    with suppress(InvalidInputError):
        dataset = read(
            to_ndjson([PATIENT, build_observation(), build_observation(1) | {name: value}])
        )
        assert dataset.table.frame["value"][0] in (70.5, "70.5")
