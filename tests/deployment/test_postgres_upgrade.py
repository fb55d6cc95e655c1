"""deploy/upgrade-postgres.sh on a local server, whose data directory stands for the volume."""

import os
import shutil
import subprocess

import yaml

from kinfill.db.blobs import read_blob, write_blob
from tests.deployment.image import REPOSITORY
from tests.support.servers import Postgres

PASSWORD = "synthetic-password"


def test_the_upgrade_targets_the_image_and_volume_that_serve():
    serving = yaml.safe_load((REPOSITORY / "docker-compose.yml").read_text())["services"][
        "postgres"
    ]
    services = yaml.safe_load((REPOSITORY / "deploy/upgrade-postgres.yml").read_text())["services"]
    upgrade = services["upgrade-postgres"]
    assert (upgrade["image"], upgrade["volumes"][:1]) == (serving["image"], serving["volumes"])
    # Any other PGDATA turns off the image's check for an older version's data.
    assert "PGDATA" not in serving["environment"]


def test_the_upgrade_is_all_or_nothing_and_keeps_the_data(open_jobs, auto_close):
    server = auto_close(Postgres(password=PASSWORD))
    url = server.new_database("kinfill").replace("kinfill@", f"kinfill:{PASSWORD}@")
    jobs = open_jobs(url)
    job_id, content = jobs.submit_job("store_result"), os.urandom(600_000)
    with jobs.database.begin_write() as session:
        write_blob(session, job_id, "content", content)
    volume = server.directory / "data"
    new_directory = volume / "18/docker"
    script = shutil.copy(REPOSITORY / "deploy/upgrade-postgres.sh", server.directory)

    def run_script(step, old_url=url):
        env = {
            "PATH": f"{server.bin}:{os.defpath}",
            "LANG": "C.UTF-8",
            "PGDATA": str(new_directory),
            "PGPASSWORD": PASSWORD,
            "OLD_DATABASE_URL": old_url.replace("+psycopg", ""),
        }
        command = ["bash", script, step]
        return subprocess.run(command, env=env, cwd="/", **server.user_options).returncode

    assert run_script("copy", f"{url}_absent") != 0
    assert not new_directory.exists()
    assert run_script("remove-old") != 0
    assert run_script("copy") == 0
    assert run_script("copy") != 0
    server.stop()
    assert run_script("remove-old") == 0
    assert [path.name for path in volume.iterdir()] == ["18"]

    server.start(new_directory)
    upgraded = open_jobs(url)
    assert upgraded.claim_next_job().job_id == job_id
    with upgraded.database.begin_read() as session:
        assert read_blob(session, job_id, "content") == content
