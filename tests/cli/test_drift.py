import polars as pl
import pytest

from tests.cli.test_remote import key, kinfill  # noqa: F401 (fixtures)
from tests.support.flows import build_patients_csv


@pytest.fixture
def run_command(kinfill):  # noqa: F811
    return kinfill


def test_another_unit_fails_each_command(run_command, tmp_path):
    patients = pl.read_csv(build_patients_csv())
    patients.write_csv("usual.csv")
    patients.with_columns(pl.col("glucose") * 18).write_csv("converted.csv")
    usual, converted = (
        run_command("datasets", "upload", f"{name}.csv", "-q").text
        for name in ("usual", "converted")
    )
    assert run_command("models", "train", "units", usual, "--method", "regression").text
    assert run_command("models", "export", "units", "-o", "units.kinfill").text
    reason = "Column 'glucose' has values that are about 18 times"

    local = ("fill", "--model", "units.kinfill", "-o", "local.csv")
    remote = ("imputations", "create", "units", "--seed", 0, "-o", "remote.csv")
    for status, command in ((1, (*local, "converted.csv")), (5, (*remote, converted))):
        failed = run_command(*command)
        assert failed.status == status
        assert reason in failed.err
        assert not (tmp_path / command[-2]).exists()
        assert reason in run_command(*command, "--on-drift", "warn").text
    assert (tmp_path / "local.csv").read_text() == (tmp_path / "remote.csv").read_text()
    drift = run_command(*local, "usual.csv", "--json").json["drift"]
    assert {column["status"] for column in drift.values()} == {"ok"}
    assert run_command(*local, "usual.csv", "--method", "tree").status == 2

    assert "0 records" in run_command("models", "drift", "units").text
    records = pl.read_csv("converted.csv").write_json().encode()
    assert run_command("impute", "units", "--records", "-", stdin=records).text
    traffic = run_command("models", "drift", "units")
    assert traffic.status == 1
    assert reason in traffic.out


def test_a_stored_model_reads_a_file_as_its_training_file(run_command, tmp_path):
    (tmp_path / "tokens.csv").write_text(
        pl.read_csv(build_patients_csv(60)).write_csv(null_value="void")
    )
    dataset = run_command("datasets", "upload", "tokens.csv", "--missing", "void", "-q").text
    assert run_command("models", "train", "tokens", dataset, "--method", "regression").text
    assert run_command("models", "export", "tokens", "-o", "tokens.kinfill").text
    assert run_command("fill", "tokens.csv", "--model", "tokens.kinfill", "-o", "out.csv").text
    assert "void" not in (tmp_path / "out.csv").read_text()


def test_a_long_table_is_checked_by_variable(run_command):
    wide = pl.read_csv(build_patients_csv(120)).select("weight", "pressure", "glucose")
    rows = pl.int_range(pl.len())
    long = wide.with_columns(patient_id=pl.format("S{}", rows // 3), day=rows % 3).unpivot(
        index=["patient_id", "day"], variable_name="test"
    )
    long.write_csv("long.csv")
    dataset = run_command("datasets", "upload", "long.csv", "-q").text
    assert run_command("models", "train", "long", dataset, "--method", "regression").text
    assert run_command("models", "export", "long", "-o", "long.kinfill").text
    factor = pl.when(pl.col("test") == "glucose").then(18).otherwise(1)
    long.with_columns(pl.col("value") * factor).write_csv("converted.csv")
    command = ("fill", "converted.csv", "--model", "long.kinfill", "-o", "out.csv")
    assert "'glucose' has values that are about 18 times" in run_command(*command).err
    counts = run_command(*command, "--on-drift", "warn", "--json").json["warning_counts"]
    assert [(c["code"], c["column"], c["rows"]) for c in counts] == [
        ("impossible_value", "glucose", wide["glucose"].count())
    ]
