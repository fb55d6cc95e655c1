import io
from datetime import UTC, date, datetime

import polars as pl
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings, strategies

from kinfill.errors import InvalidInputError, LimitExceededError
from kinfill.services.resources.datasets import get_gap_map
from tests.support.flows import build_patients_csv
from tests.support.local_project import LocalProject


@pytest.fixture
def project(tmp_path, auto_close):
    url = f"sqlite:///{tmp_path}/kinfill.db"
    return auto_close(LocalProject(url, tmp_path, imputation_chunk_rows=7, max_rows=1000))


def build_csv(cells, separator=","):
    rows = [f"{cell}{separator}{index % 2}" for index, cell in enumerate(cells)]
    return "\n".join([f"x{separator}other", *rows])


def append_cells(project, old, new, **options):
    """The column `x` of the appended dataset: its profile, its values and its source text."""
    old, new = (build_csv(part) if isinstance(part, list) else part for part in (old, new))
    dataset = project.upload_file(new, project.upload_file(old, **options).id)
    table = project.read_table(dataset.id)
    text = table.get_source_text("x").to_list() if "x" in table.dialect.notations else None
    return dataset.columns[0], table.frame["x"].to_list(), text


@settings(
    max_examples=6,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(cuts=strategies.sets(strategies.integers(1, 59), min_size=1, max_size=4))
def test_appended_parts_equal_one_upload_of_them_all(project, cuts):
    header, *rows = build_patients_csv(60).decode().split("\n")
    whole, dataset_id = project.upload_file("\n".join([header, *rows])), None
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), 60], strict=True):
        appended = project.upload_file("\n".join([header, *rows[start:stop]]), dataset_id)
        dataset_id = appended.id
    assert appended.columns == whole.columns
    assert get_gap_map(project.context, dataset_id) == get_gap_map(project.context, whole.id)
    table, expected = project.read_table(dataset_id), project.read_table(whole.id)
    assert table.frame.equals(expected.frame)
    for name in table.frame.columns:
        assert table.get_source_text(name).equals(expected.get_source_text(name))


@pytest.mark.parametrize(
    ("old", "new", "kind", "values"),
    [
        (["1", "2"], ["2.50"], "number", [1, 2, 2.5]),
        (["1.5", "2"], ["3"], "number", [1.5, 2, 3]),
        (["1", "2"], ["NA"], "integer", [1, 2, None]),
        (["NA", "NA"], ["f"], "text", [None, None, "f"]),
        (["NA", "NA"], ["2026-01-31"], "date", [None, None, date(2026, 1, 31)]),
        (["1", "2"], ["<0.5"], "number", ["1", "2", "<0.5"]),
        (["1", "2"], ["007"], "integer", [1, 2, 7]),
        (["4+", "4+", "1"], ["1"], "category", ["4+", "4+", "1", "1"]),
        (["male", "male"], ["Male ", "Male"], "category", ["male"] * 4),
        (["NA", "NA", "US", "US"], ["NA"], "category", ["NA", "NA", "US", "US", "NA"]),
        (["f", "f"], ["NA"], "category", ["f", "f", None]),
        (["TRUE"], ["false"], "boolean", [True, False]),
        (["31/01/2026"], ["01/02/2026"], "date", [date(2026, 1, 31), date(2026, 2, 1)]),
        (["01/31/2026"], ["01/02/2026"], "date", [date(2026, 1, 31), date(2026, 1, 2)]),
        (
            ["2026-01-31"],
            ["2026-02-01 10:30"],
            "date",
            [datetime(2026, 1, 31), datetime(2026, 2, 1, 10, 30)],
        ),
    ],
)
def test_a_harmless_difference_keeps_each_value_and_spelling(project, old, new, kind, values):
    column, cells, text = append_cells(project, old, new)
    assert (column.type, cells, text) == (kind, values, old + new)


def test_another_notation_is_rewritten_in_the_datasets(project):
    german = build_csv(["1,5", "2,25"], ";")
    assert append_cells(project, german, ["3.125"])[1:] == (
        [1.5, 2.25, 3.125],
        ["1,5", "2,25", "3,125"],
    )
    assert append_cells(project, german, build_csv(["3,125"], ";"))[1] == [1.5, 2.25, 3.125]
    assert append_cells(project, ["31/01/2026"], ["02/13/2026"])[2] == ["31/01/2026", "13/02/2026"]


def test_formats_and_column_orders_can_be_mixed(project):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["SEEN", "^x$"])
        sheet.write_row(1, 0, ["2026-02-02", 1.125])
    first = "Export\n^x$;seen\n1,5;31.01.2026\n"
    dataset = project.upload_file(first, skip_rows=1, decimal="comma", separator=";")
    parquet = pl.DataFrame({"seen": [date(2026, 2, 1)], "^x$": [2]})
    for content in (parquet, buffer.getvalue(), '[{"seen": null, "^x$": 0.25}]', first):
        dataset = project.upload_file(content, dataset.id)
    table = project.read_table(dataset.id)
    assert table.frame.to_series(0).to_list() == [1.5, 2, 1.125, 0.25, 1.5]
    days = ["31.01.2026", "01.02.2026", "02.02.2026", None, "31.01.2026"]
    assert table.get_source_text("seen").to_list() == days


def test_text_is_appended_to_typed_times(project):
    times = pl.Series([datetime(2026, 1, 31, 9, tzinfo=UTC)]).dt.convert_time_zone("Europe/Oslo")
    old = pl.DataFrame({"x": times, "other": [0]})
    _, cells, _ = append_cells(project, old, ["2026-02-01T10:30:00+02:00"])
    assert cells == [datetime(2026, 1, 31, 9, tzinfo=UTC), datetime(2026, 2, 1, 8, 30, tzinfo=UTC)]


def test_a_files_encoding_is_the_datasets_unless_it_is_unicode(project):
    text = build_csv(["Łódź", "Łódź"])
    for encoding in ("cp1250", "utf-8"):
        old, new = text.encode("cp1250"), text.encode(encoding)
        assert append_cells(project, old, new, encoding="cp1250")[0].levels == ["Łódź"]


def test_an_identifier_stays_one_and_becomes_the_subject_once_it_repeats(project):
    numbers = [str(number) for number in range(1, 41)]
    column, cells, _ = append_cells(project, numbers, [*numbers, "A-17"])
    assert (column.identifier, column.role, column.levels) == (True, "subject", None)
    assert cells == [*numbers, *numbers, "A-17"]


@pytest.mark.parametrize(
    ("old", "new", "code", "cause"),
    [
        (["1"], "other\n1\n", "column_mismatch", "lacks the dataset's columns 'x'"),
        (["1"], "x,other,y\n1,2,3\n", "column_mismatch", "lacks the file's columns 'y'"),
        (["1"], "secret,b\nc,d\n", "column_mismatch", "Does it have a header?"),
        (["1"], ["2", "secret"], "type_mismatch", "numbers in the dataset, but text .* row 2"),
        (["f", "m"], ["1", "2"], "type_mismatch", "text in the dataset, but numbers"),
        (["2026-01-31"], ["46000"], "type_mismatch", "dates in the dataset, but numbers"),
        (["true"], ["secret"], "type_mismatch", "true or false in the dataset"),
        (["2026-01-31 10:00"], ["2026-01-31T10:00Z"], "type_mismatch", "offset only in the file"),
    ],
)
def test_a_mismatch_is_refused_with_its_cause(project, old, new, code, cause):
    with pytest.raises(InvalidInputError, match=cause) as raised:
        append_cells(project, old, new)
    assert raised.value.code == code
    assert "secret" not in raised.value.detail
    assert len({owner for owner, _ in project.read_blobs()}) == 1


def test_the_limits_apply_to_the_whole_table(project):
    with pytest.raises(LimitExceededError, match="max_rows"):
        append_cells(project, ["1"] * 999, ["1", "2"])


def test_each_row_is_stored_once_until_the_last_dataset_that_has_it_is_deleted(project):
    def count_stored_rows():
        blobs = project.read_blobs().items()
        return sum(pl.read_parquet(data).height for key, data in blobs if key[1][:4] == "rows")

    chain = [project.upload_file(build_csv([0] * 10)).id]
    for night in range(1, 12):
        chain.append(project.upload_file(build_csv([night] * 10), chain[-1]).id)
    branch = project.upload_file(build_csv([0.5]), chain[2]).id
    assert count_stored_rows() == 121
    assert project.read_table(chain[2]).frame["x"].dtype == pl.Int64
    for dataset_id in chain[:-1]:
        project.delete_dataset(dataset_id)
    assert project.read_table(chain[-1]).frame["x"].to_list() == sorted([*range(12)] * 10)
    project.delete_dataset(chain[-1])
    assert count_stored_rows() == project.read_table(branch).frame.height == 31
    project.delete_dataset(branch)
    assert project.read_blobs() == {}
