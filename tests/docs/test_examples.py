"""Runs the `python` and `sh` blocks of README.md and docs/ against a real server.

A page's blocks run in order, in a directory with patients.csv and patients.xlsx, with an empty
project of its own. Python blocks share their variables, and so do shell blocks. A word after the
language changes that: `no-run` leaves a block out, and `public-data` runs it only where
../shared/data exists, whose tables are then in the directory too.
"""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest
from markdown_it import MarkdownIt

from kinfill import Client
from kinfill.client.address import DEFAULT_URL
from tests.support.processes import COMPILE_SECONDS, KINFILL
from tests.support.servers import require_program

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
LANGUAGES = {"python": "python", "py": "python", "sh": "sh", "bash": "sh", "shell": "sh"}
# What would install, serve for ever or reach another server.
NEVER_RUN = re.compile(
    r"(?m)(^|[;&|]) *(make|pip|docker|npm|git) |kinfill (serve|worker)|"
    # A FHIR `system` is a name, which nothing requests.
    rf'(?<!"system": ")(?!{re.escape(DEFAULT_URL)})\b[a-z+]+://|localhost'
)


class Block(NamedTuple):
    language: str
    mark: str
    line: int
    code: str


def extract_blocks(page):
    for token in MarkdownIt().parse((ROOT / page).read_text()):
        language, _, mark = token.info.partition(" ")
        if token.type == "fence" and language in LANGUAGES:
            yield Block(LANGUAGES[language], mark, token.map[0] + 1, token.content)


def run_python(page, block, code, variables):
    exec(compile("\n" * block.line + code, ROOT / page, "exec"), variables)


def run_shell(page, block, code, state):
    for program in sorted(set(re.findall(r"\b(?:curl|jq)\b", code))):
        require_program(program)
    script = f'[ ! -f "$0" ] || . "$0"\nset -aeuo pipefail\n{code}\n(export -p; declare -f) > "$0"'
    done = subprocess.run(
        [require_program("bash"), "-c", script, state],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=COMPILE_SECONDS,
    )
    # A curl inside `$(...)` or a loop's condition fails without stopping the shell.
    failed = done.returncode or "curl: (" in done.stderr
    assert not failed, f"{page}:{block.line}\n{done.stdout}{done.stderr}"


@pytest.fixture
def working_directory(server, tmp_path, monkeypatch):
    directory = tmp_path / "reader"
    directory.mkdir()
    for table in [*SHARED.glob("data/incomplete/*"), *SHARED.glob("data/wild/*.xpt")]:
        (directory / table.name).symlink_to(table)
    (tmp_path / ".curlrc").write_text('fail-with-body\nshow-error\nnoproxy = "*"\n')
    with Client(server.url, server.key) as client:
        key = client.keys.create("reader", scope="operator", project=tmp_path.name).key
    monkeypatch.chdir(directory)
    monkeypatch.setenv("KINFILL_URL", server.url)
    monkeypatch.setenv("KINFILL_KEY", key)
    monkeypatch.setenv("CURL_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(KINFILL.parent), prepend=os.pathsep)
    first_page = "docs/getting-started.md"
    recipe = next(block for block in extract_blocks(first_page) if block.language == "python")
    run_python(first_page, recipe, recipe.code, {})
    pl.read_csv("patients.csv").write_excel("patients.xlsx")
    return directory


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(block.mark != "no-run" for block in extract_blocks(page))],
)
def test_the_examples_run(page, server, working_directory):
    blocks = [block for block in extract_blocks(page) if block.mark != "no-run"]
    for block in blocks:
        assert block.mark in ("", "public-data"), f"{page}:{block.line} has an unknown mark"
        assert not NEVER_RUN.search(block.code), f"{page}:{block.line} needs the mark no-run"
    runnable = [block for block in blocks if not block.mark or (SHARED / "data").is_dir()]
    variables = {"__name__": "__main__"}
    for block in runnable:
        code = block.code.replace(DEFAULT_URL, server.url)
        if block.language == "python":
            run_python(page, block, code, variables)
        else:
            run_shell(page, block, code, working_directory.parent / "shell-state")
    if runnable != blocks:
        pytest.skip("the examples on public data need ../shared/data; the others ran")
