"""Validates resources against the FHIR R4 definitions, with Medplum's validator."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.servers import require_program

DIRECTORY = Path(__file__).parent / "validator"


def list_validation_errors(resources):
    """For each resource, its errors."""
    node = require_program("node")
    if not (DIRECTORY / "node_modules").is_dir() and "CI" not in os.environ:
        pytest.skip("run `npm install` in tests/long/validator")
    done = subprocess.run(
        [node, DIRECTORY / "validate.mjs"],
        input=json.dumps(resources),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
