"""The incremental decoder of large JSON bodies, against the plain parser and validator."""

import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_core import from_json

from kinfill.api.bodies.json_decoding import decode_request
from kinfill.api.bodies.json_parsing import SMALL_BODY_BYTES, LazyDocument
from kinfill.api.bodies.json_structure import JsonLimits, JsonSyntaxError
from kinfill.errors import InvalidInputError, KinfillError, LimitExceededError
from kinfill.schemas.analyses import AnalysisRequest, PoolRequest
from kinfill.schemas.impute import ImputeRequest
from kinfill.schemas.models import TrainRequest
from kinfill.settings import Settings

LIMITS = JsonLimits.from_settings(Settings())
TEXT = st.text('"\\,[]{}:aé\n', max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda members: st.lists(members, max_size=4) | st.dictionaries(TEXT, members, max_size=4),
    max_leaves=12,
)
seeded = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def parse_incrementally(body, chunk_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kinfill.parsing.json_brackets._CHUNK_BYTES", chunk_bytes)
        patch.setattr("kinfill.api.bodies.json_parsing.SMALL_BODY_BYTES", chunk_bytes)
        document = LazyDocument(body, LIMITS)
        return document.load_tree(document.root)


@seeded
@given(VALUES, st.integers(1, 20), st.booleans())
def test_incremental_parsing_returns_the_encoded_value(value, chunk_bytes, ensure_ascii):
    body = json.dumps(value, ensure_ascii=ensure_ascii).encode()
    assert parse_incrementally(body, chunk_bytes) == value


@seeded
@given(VALUES, st.integers(1, 20), st.integers(0, 999), st.text('"\\,[]{}:1', max_size=2))
def test_corrupted_text_is_judged_as_by_the_plain_parser(value, chunk_bytes, index, insertion):
    text = json.dumps([value, value])
    index %= len(text)
    body = (text[:index] + insertion + text[index + 1 :]).encode()
    try:
        expected = from_json(body)
    except ValueError:
        with pytest.raises(JsonSyntaxError):
            parse_incrementally(body, chunk_bytes)
    else:
        assert parse_incrementally(body, chunk_bytes) == expected


def test_a_value_replaced_by_a_repeated_key_is_still_parsed():
    assert parse_incrementally(b'{"a":[1],"b":[2],"a":[3]}', 1) == {"a": [3], "b": [2]}
    with pytest.raises(JsonSyntaxError):
        parse_incrementally(b'{"a":[x],"a":1}', 1)


def decode_outcome(body, schema):
    try:
        return decode_request(body, schema, LIMITS)
    except InvalidInputError as error:
        return error.code, error.faults


RULES = {"type": {"levels": [1, "a", True]}, "age": {"missing": [-9], "min": 0}}
ANALYSIS = {"imputation": "i", "family": "linear", "outcome": "y"}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (ImputeRequest, {"model": "m", "records": [{"a": [{"b": [1]}]}, {}], "occurrences": [0]}),
        (ImputeRequest, {"model": "m", "records": [{}, [1]]}),
        (ImputeRequest, {"model": ["m"], "records": [], "unknown": {}}),
        (ImputeRequest, {"model": "m", "records": [{}] * 120_001}),
        (ImputeRequest, [1]),
        (PoolRequest, {"estimates": [{"a": 1}, {"a": "2"}], "variances": []}),
        (PoolRequest, {"estimates": [{"a": 1}, {"a": [2]}]}),
        (TrainRequest, {"name": "m", "dataset": "d", "columns": RULES}),
        (TrainRequest, {"name": "m", "dataset": "d", "columns": {"a": {"levels": [1, {}]}}}),
        (AnalysisRequest, ANALYSIS | {"terms": ["a", ["a", "b"]]}),
        (AnalysisRequest, ANALYSIS | {"terms": ["a", ["a", 1]]}),
    ],
)
def test_a_large_body_decodes_like_the_same_small_body(schema, value):
    small_body = json.dumps(value).encode()
    # Padding makes the first containers, or all of them, too large to parse at once.
    large_body = small_body.replace(b": ", b":" + b" " * SMALL_BODY_BYTES)
    large_body = large_body.replace(b"]", b" " * SMALL_BODY_BYTES + b"]")
    assert decode_outcome(large_body, schema) == decode_outcome(small_body, schema)


def build_list(member, count):
    return b"[%s]" % b",".join([member] * count)


def build_object(member, count, prefix=0):
    return b"{%s}" % b",".join(b'"%d_%d":%s' % (prefix, index, member) for index in range(count))


def build_impute_body(records):
    return b'{"model":"m","records":%s}' % records


@pytest.mark.parametrize(
    ("schema", "build_body", "message"),
    [
        (ImputeRequest, lambda: build_impute_body(build_list(b"{}", 10**6)), "125,000 members"),
        (TrainRequest, lambda: build_object(b"0", 200_000), "125,000 members"),
        (ImputeRequest, lambda: build_list(build_list(b"[]", 1000), 1000), "lists and objects"),
        (ImputeRequest, lambda: build_list(build_list(b"0", 10_000), 601), "6,000,000 values"),
        (ImputeRequest, lambda: b"[" * 10**6, "200 levels"),
        (
            ImputeRequest,
            lambda: build_impute_body(
                b"[%s]" % b",".join(build_object(b"0", 1000, row) for row in range(200))
            ),
            "distinct field names",
        ),
        (
            PoolRequest,
            lambda: b'{"estimates":%s}' % build_list(build_object(b'"x"', 400), 2000),
            "/estimates/0/0_0: Input should be a valid number",
        ),
        (
            TrainRequest,
            lambda: b'{"columns":%s}' % build_object(build_object(b"0", 400), 2000),
            "/columns/0_0/0_0: Extra inputs",
        ),
    ],
)
def test_a_huge_invalid_body_is_rejected_in_bounded_memory(schema, build_body, message):
    body = build_body()
    tracemalloc.start()
    try:
        with pytest.raises(KinfillError, match=message):
            decode_request(body, schema, LIMITS)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 48 * 2**20


def test_the_member_limit_is_inclusive_and_follows_max_columns():
    def build_body(count):
        return build_impute_body(b'[{"a":%s}]' % build_list(b"0", count))

    assert decode_request(build_body(125_000), ImputeRequest, LIMITS).records == [
        {"a": [0] * 125_000}
    ]
    with pytest.raises(LimitExceededError):
        decode_request(build_body(125_001), ImputeRequest, LIMITS)
    limits = JsonLimits.from_settings(Settings(max_columns=70_000))
    assert decode_request(build_body(125_001), ImputeRequest, limits)


def test_a_syntax_error_inside_a_large_body_has_its_offset():
    body = build_impute_body(b'[{"a":"%s"},{"b":SECRET}]' % (b"x" * SMALL_BODY_BYTES))
    with pytest.raises(InvalidInputError, match=f"at byte {body.rindex(b'{'):,}") as error:
        decode_request(body, ImputeRequest, LIMITS)
    assert error.value.code == "invalid_json"
    assert "SECRET" not in error.value.detail
