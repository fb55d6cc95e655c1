"""A JSON document that is read in parts, against the same document read at once."""

import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.lab_data import build_bundle
from kinfill.errors import InvalidInputError
from tests.long.test_fhir_reading import RESOURCES, build_observation, to_ndjson

UNTIMED = build_observation(99, effectiveDateTime=None, issued=None, note=[{"text": '\\"]},{"[\\'}])
REPORT = {
    "resourceType": "DiagnosticReport",
    "effectiveDateTime": "2020",
    "result": [{"reference": f"Observation/{UNTIMED['id']}"}],
}
MEMBERS = [UNTIMED, *RESOURCES[:6], build_bundle(RESOURCES[6:8]), REPORT, *RESOURCES[8:10]]
BUNDLE = {"link": [{"url": "a"}] * 20} | build_bundle(MEMBERS) | {"signature": {"who": {}}}
DOCUMENTS = [
    json.dumps(BUNDLE).encode(),
    json.dumps(BUNDLE, indent=1, sort_keys=True).encode(),
    json.dumps(BUNDLE).encode("utf-16"),
    json.dumps(MEMBERS, indent=1).encode(),
    to_ndjson([BUNDLE, *RESOURCES[10:13]]),
]
seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def read_outcome(read, content, block_bytes=2**20):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kinfill.formats.fhir.files._BLOCK_BYTES", block_bytes)
        patch.setattr("kinfill.formats.fhir.reading._FRAME_ROWS", 2)
        try:
            table = read(content).table
        except InvalidInputError as error:
            return error.code, error.faults
    return table.frame.rows(), table.dialect.skipped


@seeded
@given(st.sampled_from(DOCUMENTS), st.integers(8, 3000))
def test_the_size_of_a_part_changes_no_row(read, content, block_bytes):
    expected = read_outcome(read, content)
    assert len(expected[0]) >= 8
    assert read_outcome(read, content, block_bytes) == expected


def test_a_report_gives_its_time_to_a_result_in_an_earlier_part(read):
    rows, _ = read_outcome(read, DOCUMENTS[0], 100)
    assert rows[0][1].year == 2020


@seeded
@given(st.integers(500, len(DOCUMENTS[0]) - 1), st.sampled_from(["", ",", "]", "}", "{", '"']))
def test_a_corrupted_bundle_is_refused_as_it_is_when_whole(read, index, replacement):
    content = DOCUMENTS[0][:index] + replacement.encode() + DOCUMENTS[0][index + 1 :]
    assert read_outcome(read, content, 300)[0] == read_outcome(read, content)[0]


@pytest.mark.parametrize(
    ("entry", "pointer"),
    [
        ({"resource": build_observation(status="x")}, "/entry/30/resource/status"),
        ({"fullUrl": 1}, "/entry/30/fullUrl"),
    ],
)
@pytest.mark.parametrize("later_count", [0, 20])
def test_an_error_counts_the_entries_of_earlier_parts(read, entry, pointer, later_count):
    bundle = build_bundle(RESOURCES[:30])
    bundle["entry"] += [entry, *bundle["entry"][:later_count]]
    code, [fault] = read_outcome(read, json.dumps(bundle), 1000)
    assert (code, fault.pointer) == ("invalid_resource", pointer)


def test_a_bundle_is_not_held_in_memory(read):
    narrative = {"div": "x" * 100_000}
    resources = [build_observation(number, text=narrative) for number in range(600)]
    content = json.dumps(build_bundle(resources)).encode()
    read(DOCUMENTS[0])  # loads the modules
    tracemalloc.start()
    try:
        row_count, peak_bytes = read(content).table.frame.height, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert row_count == 600
    assert peak_bytes < len(content) / 4
