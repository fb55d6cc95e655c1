import polars as pl
import pytest
from hypothesis import given, settings, strategies

from kinfill.services.erasure.identifiers import IdentifierMatcher
from kinfill.services.resources.datasets import get_dataset
from tests.support.local_project import LocalProject

TOKENS = ["aB3xQ", "Ab3xq", "kT9mZ", "pQ2rS", "zzY81"]


@pytest.fixture
def project(tmp_path, auto_close):
    return auto_close(LocalProject(f"sqlite:///{tmp_path}/kinfill.db", tmp_path))


def list_matches(value, *files):
    matcher = IdentifierMatcher("mrn", [value])
    candidates = [matcher.find_candidates(pl.Series(cells)).rows for cells in files]
    return [
        [cells[row] for row in matcher.select_matches(rows)["row"]]
        for cells, rows in zip(files, candidates, strict=True)
    ]


@pytest.mark.parametrize(
    ("value", "same", "others"),
    [
        ("007", [7], [70, 17, None]),
        (7, ["007"], ["070", "700", "1007"]),
        ("7.0", [7.0], [7.5, 70.0]),
        (12345678901234568, [12345678901234568.0], [1.0]),
        (12345678901234567, [12345678901234567], [12345678901234568]),
        (" a-17", ["A-17", "a-17 ", "\u200bA\u201317", "\uff21-17"], ["A-170", "A-1", "AA-17"]),
        ("A17", ["A-017"], ["A-107", "B-017"]),
        ("999 000 1234", [9990001234], [999000123]),
        ("1-23", ["1-23"], ["12-3", "123"]),
        ("1.5", ["1.5"], ["1.05", "1.50"]),
        ("Patient/ab-1", ["ab-1"], ["ab-10"]),
        (".*", [".*"], ["A-17"]),
        ("007", ["007"], ["7", "008"]),
        ("007", [], ["7", "8", "008"]),
        ("aB3xQ", TOKENS[:1], TOKENS[1:]),
        ("ptid-17", ["ptID-17"], ["ptID-18", "ptID-19"]),
    ],
)
def test_an_identifier_matches_its_spellings_and_no_one_else(value, same, others):
    assert list_matches(value, [*others, *same]) == [same]


def test_a_spelling_that_one_file_gives_to_someone_else_is_theirs_in_every_file():
    assert list_matches("007", [7, 8], ["007", "7"]) == [[], ["007"]]


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(
    numbers=strategies.sets(strategies.integers(0, 1200), min_size=1, max_size=30),
    prefix=strategies.sampled_from(["", "A-", "pt", "S 1-"]),
    widths=strategies.tuples(strategies.integers(1, 6), strategies.integers(1, 6)),
)
def test_any_padding_finds_exactly_one_person(numbers, prefix, widths):
    cells = [f"{prefix}{number:0{widths[0]}}" for number in numbers]
    value = f"{prefix.swapcase()}{next(iter(numbers)):0{widths[1]}} "
    assert list_matches(value, cells) == [cells[:1]]


def test_repeating_an_erasure_does_not_reach_a_similar_identifier(project):
    dataset = project.upload_file("Patient ID,age\n007,50\n7,60\n008,70").id
    for unmatched in ([], [0]):
        erasure = project.erase_people("007", column="patient_id")
        assert project.read_table(dataset).frame["age"].to_list() == [60, 70]
        assert [entry.reason for entry in erasure.unchecked] == ["ambiguous_identifier"]
        assert erasure.unmatched == unmatched


def test_the_profile_loses_the_persons_values_and_keeps_its_types(project):
    rows = [f"{row},{'ab'[row % 2]},{60 + row % 9},2026-01-{row:02}" for row in range(1, 21)]
    rows[9] = "10,rare,9999.99,1931-05-06"
    dataset = project.upload_file("\n".join(["n,ward,weight,seen", *rows]))
    planted = ("rare", "9999", "1931")
    assert all(value in dataset.model_dump_json() for value in planted)
    assert "9999" in dataset.warnings[0]
    project.erase_people(10, column="n")
    rewritten = get_dataset(project.context, dataset.id)
    assert not any(v in rewritten.model_dump_json(include={"columns", "warnings"}) for v in planted)
    assert [(c.type, c.identifier) for c in rewritten.columns] == [
        (c.type, c.identifier) for c in dataset.columns
    ]
