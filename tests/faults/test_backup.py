import subprocess

import pytest

from tests.faults.deployments import QUICK
from tests.support.flows import impute_record, parse_response, wait_for_success
from tests.support.processes import KINFILL, Server, build_environment


def run_kinfill(*arguments, **settings):
    env = build_environment(**settings)
    return subprocess.run([KINFILL, *arguments], env=env, capture_output=True, text=True)


@pytest.mark.parametrize(("source", "target"), [("cluster", "sqlite"), ("embedded", "postgresql")])
def test_a_live_backup_restores_into_the_other_database(
    source, target, request, tmp_path, auto_close
):
    live = request.getfixturevalue(source)
    url = f"sqlite:///{tmp_path}/restored.db"
    if target == "postgresql":
        url = request.getfixturevalue("postgres").new_database()
    file = tmp_path / "backup"
    key = parse_response(live.client.post("/keys", json={"name": "kept", "scope": "train"}), 201)[
        "key"
    ]
    body = {"model": "steady", "dataset": live.dataset}
    imputation = parse_response(live.client.post("/imputations", json=body), 202)
    wait_for_success(live.client, imputation["job"]["id"])
    content = f"/imputations/{imputation['id']}/content"

    unfinished = live.submit("backed-up")
    fit = live.suspend_job_process(unfinished)
    backup = run_kinfill("backup", file, database_url=live.settings["database_url"])
    fit.resume()
    assert backup.returncode == 0, backup.stderr
    assert file.stat().st_mode & 0o777 == 0o600

    restore = run_kinfill("restore", file, database_url=url)
    assert restore.returncode == 0, restore.stderr
    server = auto_close(Server(tmp_path, database_url=url, **QUICK))
    assert "in use" in run_kinfill("restore", file, database_url=url).stderr

    client = server.wait_until_ready().client
    client.headers["Authorization"] = f"Bearer {key}"
    assert impute_record(client, "steady", draws=5)["results"] == live.expected
    assert client.get(content).raise_for_status().content == live.client.get(content).content
    wait_for_success(client, unfinished)
    live.assert_trained_once("backed-up", unfinished)


def test_a_damaged_backup_and_an_overwrite_are_rejected(embedded, tmp_path):
    file, source = tmp_path / "backup", embedded.settings["database_url"]
    assert run_kinfill("backup", file, database_url=source).returncode == 0
    assert "exists already" in run_kinfill("backup", file, database_url=source).stderr
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    raised = run_kinfill("restore", file, data_dir=tmp_path / "new")
    assert (raised.returncode, "not a whole kinfill backup" in raised.stderr) == (1, True)
