"""The job runners as programs, with test jobs in place of the engine's."""

import os
from pathlib import Path

from tests.support.processes import build_environment

REPOSITORY = Path(__file__).parents[2]


def build_runner_program(module, prelude=""):
    return f"""
from functools import partial
from kinfill_workers import {module} as runner
runner.Supervisor = partial(runner.Supervisor, module="tests.support.job_kinds")
{prelude}
runner.main()
"""


def build_runner_environment(**settings):
    env = build_environment(**settings)
    return env | {"PYTHONPATH": os.pathsep.join([str(REPOSITORY), env.get("PYTHONPATH", "")])}
