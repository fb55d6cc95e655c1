"""The commands against a server, run through `main` in this process."""

import io
import json
import re
import socket
import sys
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest

from kinfill import Client
from kinfill.cli.main import main
from tests.support.flows import build_patients_csv, build_pregnancy_csv

HOSTILE = "[/bold]:smile:\x1b[2J\x9b"


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def text(self):
        assert self.status == 0, self.err
        return self.out.strip()

    @property
    def json(self):
        return json.loads(self.text)


@pytest.fixture(scope="module")
def key(server):
    with Client(server.url, server.key) as first:
        return first.keys.create("command tests", scope="admin", project="commands").key


@pytest.fixture(scope="module")
def dataset(server, key):
    """The model `ward` is trained on it."""
    table = (
        build_patients_csv().replace(b"glucose", HOSTILE.encode()).replace(b"weight", b"mass:kg")
    )
    with Client(server.url, key) as client:
        dataset = client.datasets.upload(table, name="[red]\x9b").id
        client.models.train("ward", dataset, method="regression")
    return dataset


@pytest.fixture
def kinfill(server, key, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KINFILL_URL", server.url)
    monkeypatch.setenv("KINFILL_KEY", key)

    def run_command(*arguments, stdin=b"", terminal=False):
        typed = io.TextIOWrapper(io.BytesIO(stdin))
        typed.isatty = lambda: terminal
        monkeypatch.setattr(sys, "argv", ["kinfill", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", typed)
        with pytest.raises(SystemExit) as ended:
            main()
        return Run(ended.value.code, *capsys.readouterr())

    return run_command


def test_a_model_from_upload_to_deletion(kinfill, tmp_path):
    (tmp_path / "rules.toml").write_text("age = { min = 30 }")
    upload = ("datasets", "upload", "-", "--missing", "west", "--missing", "m", "-q")
    dataset = kinfill(*upload, stdin=build_patients_csv(80)).text
    columns = kinfill("datasets", "show", dataset, "--json").json["columns"]
    assert [column["levels"] for column in columns[1:3]] == [["f"], ["east"]]
    train = ("models", "train", "life", dataset, "--method", "regression", "--rules", "rules.toml")
    job = kinfill(*train, "--no-wait", "--json").json["job"]["id"]
    assert "succeeded" in kinfill("jobs", "wait", job).text
    assert kinfill("models", "show", "life@1", "--json").json["spec"]["columns"]["age"]["min"] == 30

    assert "life.kinfill" in kinfill("models", "export", "life", "-o", "life.kinfill").text
    assert kinfill("models", "import", "life", "life.kinfill", "-q").text == "life@2"
    assert kinfill("models", "promote", "life@2").text == "life@default is now life@2."
    assert kinfill("models", "promote", "life", "--alias", "old", "--json").json["version"] == 2
    assert kinfill("models", "unalias", "life", "old").status == 0
    assert "default=2" in kinfill("models", "list").text
    assert "life@1" in kinfill("datasets", "delete", dataset).text

    assert kinfill("models", "delete", "life@1").text == "Deleted life@1."
    assert kinfill("models", "delete", "life", stdin=b"n\n", terminal=True).status == 1
    assert "life@2" in kinfill("models", "show", "life").text
    assert kinfill("models", "delete", "life", "--yes", terminal=True).status == 0
    assert kinfill("models", "show", "life").status == 4


def test_fields_and_piped_records_get_one_response(kinfill, dataset):
    typed = kinfill("impute", "ward", "age=58", "sex=", "zip=007", "--seed", 7, "--json").json
    piped = json.dumps({"age": 58, "sex": "", "zip": "007"}).encode("utf-8-sig")
    assert (
        kinfill("impute", "ward", "--records", "-", "--seed", 7, "--json", stdin=piped).json
        == typed
    )
    record = typed["results"][0]["record"]
    assert (record["age"], record["zip"]) == (58, "007")
    assert record["sex"] in ("f", "m")
    assert "90% from" in kinfill("impute", "ward", "age=58", "--explain", "--draws", 2).text


def test_a_dataset_is_filled_downloaded_and_analysed(kinfill, dataset):
    imputation = kinfill(
        "imputations", "create", "ward", dataset, "--draws", 2, "-o", "a.csv", "-q"
    ).text
    assert kinfill("imputations", "download", imputation, "-o", "b.parquet", "--no-flags").text
    flagged, plain = pl.read_csv("a.csv"), pl.read_parquet("b.parquet")
    assert (flagged.shape, plain.shape) == ((600, 14), (600, 8))
    assert "in 200 rows" in kinfill("imputations", "show", imputation).text

    fit = ("analyses", "create", imputation, "linear", "pressure", "mass:kg", "age:sex", "--json")
    analysis = kinfill(*fit).json
    assert analysis["requested_terms"] == ["mass:kg", ["age", "sex"]]
    assert "95% interval" in kinfill("analyses", "show", analysis["id"]).text
    tipping = {"column": "pressure", "deltas": [0, -9], "term": "age"}
    Path("options.json").write_text(json.dumps({"tipping_point": tipping}))
    text = kinfill(*fit[:5], "age", "sex", "--reference", "sex=m", "--options", "options.json").text
    assert re.search(r"age, complete cases .*o.*\n(.*\n)*-9 .*o", text)
    assert "Reference: sex = m" in text
    Path("analysis.toml").write_text('family = "linear"\noutcome = "pressure"\nterms = ["age"]')
    create = ("imputations", "create", "ward", dataset, "--compatible-with", "analysis.toml")
    assert kinfill(*create, "--json").json["outcome"]["sampler"]["rows"] > 0
    for noun, id in (("analyses", analysis["id"]), ("imputations", imputation)):
        assert id in kinfill(noun, "list").text
        assert kinfill(noun, "delete", id, "--json").json == {"deleted": id}
        assert id not in kinfill(noun, "list").text


def test_a_key_is_made_used_and_revoked(kinfill, tmp_path):
    created = kinfill("keys", "create", "form", "--expires", "2999-01-31", "--json").json
    assert created["expires_at"] == "2999-01-31T00:00:00Z"
    (tmp_path / "admin.key").write_text(created["key"])
    assert created["id"] in kinfill("keys", "me", "--data-dir", tmp_path).text
    assert kinfill("datasets", "list", "--key", created["key"]).status == 3
    assert kinfill("keys", "revoke", created["id"]).status == 0
    assert kinfill("keys", "list", "--limit", 1, "--json").json[0]["revoked_at"]
    assert created["id"] in kinfill("keys", "audit", "--action", "key.revoke").text


def test_users_text_is_never_markup_or_an_escape(kinfill, dataset):
    for arguments in (
        ("datasets", "show", dataset),
        ("datasets", "show", dataset, "--json"),
        ("models", "show", "ward@1"),
        ("models", "report", "ward"),
        ("impute", "ward", f"note={HOSTILE}"),
        ("impute", "ward", f"{HOSTILE}=many"),
        ("datasets", "upload", HOSTILE),
        ("datasets", "list", f"--{HOSTILE}"),
        ("datasets", "list", HOSTILE),
    ):
        run_command = kinfill(*arguments)
        assert "[/bold]:smile:" in run_command.out + run_command.err
        assert not {"\x1b", "\x9b"} & set(run_command.out + run_command.err), arguments
    assert "[red]" in kinfill("datasets", "list").text


@pytest.mark.parametrize(
    ("command", "stdin", "status", "message"),
    [
        ("impute ward age=old", b"", 1, "'age' is not a number"),
        ("impute ward --records -", b"age,sex\n58,f", 1, "not JSON"),
        ("impute ward --records -", b"[58]", 1, "must be a dict"),
        ("datasets upload -", b"a;b\n1,234;2\n5,678;3\n", 1, "--decimal"),
        ("imputations download imp -o filled.txt", b"", 1, "must end in"),
        ("models export ward -o nowhere/ward", b"", 1, "No such file"),
        ("datasets upload - --name caf\udce9", b"a\n1", 1, "not valid text"),
        ("impute ward", b"", 2, "either"),
        ("impute ward age", b"", 2, "NAME=VALUE"),
        ("keys create k --expires soon", b"", 2, "ISO"),
        ("keys me --key wrong", b"", 3, "key"),
        ("jobs cancel job_none", b"", 4, "no job"),
    ],
)
def test_an_error_has_a_message_and_a_status(kinfill, dataset, command, stdin, status, message):
    run_command = kinfill(*command.split(), stdin=stdin)
    assert (run_command.status, run_command.out) == (status, "")
    assert message in run_command.err


def test_a_failed_job_has_its_own_status(kinfill):
    tiny = kinfill("datasets", "upload", "-", "-q", stdin=b"a,b\n1,2\n3,\n").text
    run_command = kinfill("models", "train", "tiny", tiny)
    job = kinfill("jobs", "list", "--status", "failed", "--json").json[0]  # the newest
    assert run_command.status == 5
    assert job["error"]["detail"] in run_command.err
    assert job["error"]["detail"] in kinfill("jobs", "show", job["id"]).text


def test_a_server_that_is_not_running_has_its_own_status(kinfill):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        run_command = kinfill(
            "models", "list", "--url", f"http://127.0.0.1:{reserved.getsockname()[1]}"
        )
    assert run_command.status == 6
    assert "kinfill serve" in run_command.err


def test_training_lists_discovered_rules_and_leaves_out_a_disabled_one(kinfill):
    dataset = kinfill("datasets", "upload", "-", "-q", stdin=build_pregnancy_csv()).text
    flags = ("--method", "regression", "--disable-rule", "skip")
    trained = kinfill("models", "train", "births", dataset, *flags).text
    for text in (trained, kinfill("models", "show", "births@1").text):
        assert "order:direct:total  'total' is never below 'direct'." in text
        assert "skip:pregnancies" not in text
    kinfill("models", "delete", "births")


def test_rows_are_previewed_appended_and_erased(kinfill):
    Path("day.csv").write_text("Chart No;age\n007;58,5\n008;61\n")
    assert re.search(
        r"007 +58.5\n.*--separator ;", kinfill("datasets", "preview", "day.csv").text, re.S
    )
    old = kinfill("datasets", "upload", "day.csv", "-q").text
    new = kinfill("datasets", "append", old, "-", "-q", stdin=b"age,chart no\n70,009\n").text
    assert "lacks" in kinfill("datasets", "append", old, "-", stdin=b"age,x\n70,1\n").err
    assert f"Leaves its rows in:\n  {new}" in kinfill("datasets", "delete", old, "--dry-run").text

    erase = ("erasures", "create", "chart_no")
    assert kinfill(*erase, 8, stdin=b"n\n", terminal=True).status == 1
    text = kinfill(*erase, "--file", "-", stdin="7\r\n\r\n99\r\n".encode("utf-16")).text
    assert re.search(f"dataset +{old} +rows_removed +1.*counted from 1: 2", text, re.S)
    assert kinfill("datasets", "head", new, "--json").json["rows"] == [
        ["008", "61.0"],
        ["009", "70.0"],
    ]
    assert (
        kinfill("erasures", "show", kinfill("erasures", "list", "--json").json[0]["id"]).text
        == text
    )


def test_check_exits_with_1_for_a_rule_that_cannot_hold(kinfill, dataset, tmp_path):
    for low, status, output in [(0, 0, "The rules are valid."), (200, 1, "`min` is above `max`")]:
        (tmp_path / "rules.json").write_text(json.dumps({"age": {"min": low, "max": 120}}))
        run = kinfill("models", "check", dataset, "--rules", "rules.json")
        assert run.status == status
        assert output in run.out
