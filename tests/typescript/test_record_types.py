"""Generates a record's type, then compiles and runs the manual's example.

Needs `npm install --prefix tests/typescript`.
"""

import re
import subprocess
from pathlib import Path

from kinfill.api.openapi.examples import CSV_EXAMPLE
from kinfill.client.address import DEFAULT_URL
from tests.api.projects import new_project
from tests.support.flows import impute_record, train_and_wait, upload_dataset
from tests.support.processes import KINFILL, build_environment
from tests.support.servers import require_program

MODULES = Path(__file__).with_name("node_modules")
MANUAL = Path(__file__).parents[2] / "docs" / "typescript.md"
REJECTED_RECORDS = ['{ age: "old" }', "{ agee: 59 }", "{ sex: 3 }"]


def test_the_generated_type_checks_the_manuals_example(server, tmp_path, auto_close):
    generator = require_program("json2ts", MODULES / ".bin")
    client = auto_close(new_project(server))
    rules = {"sex": {"type": "category"}}
    dataset = upload_dataset(client, CSV_EXAMPLE)
    train_and_wait(client, "diabetes", dataset, method="regression", columns=rules)
    env = build_environment(url=server.url, key=client.key_details["key"])

    def run_command(*command, stdin=None):
        done = subprocess.run(
            command, cwd=tmp_path, env=env, input=stdin, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    schema = run_command(KINFILL, "models", "schema", "diabetes")
    (tmp_path / "diabetes.d.ts").write_text(run_command(generator, stdin=schema))
    example = re.search(r"```ts\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    for record in REJECTED_RECORDS:
        example += f"// @ts-expect-error\n({record}) satisfies DiabetesRecord;\n"
    (tmp_path / "fill.mts").write_text(example.replace(DEFAULT_URL, server.url))

    flags = [
        "--strict",
        "--noEmit",
        "--skipLibCheck",
        "--types",
        "node",
        "--typeRoots",
        MODULES / "@types",
    ]
    run_command(MODULES / ".bin" / "tsc", *flags, "fill.mts")
    (result,) = impute_record(client, "diabetes", {"age": 59, "sex": 2})["results"]
    assert float(run_command("node", "fill.mts")) == result["record"]["ldl"]
