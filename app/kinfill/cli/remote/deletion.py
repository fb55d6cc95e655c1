"""What the `delete` commands share: the dry run, and the question that is asked from it."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from typing import Annotated

import typer

from kinfill.cli.remote.common import Remote, confirm_action
from kinfill.cli.terminal import print_notes, print_stdout
from kinfill.schemas.deletions import DeletionEffects

DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would be deleted.")]


def confirm_deletion(
    remote: Remote, target: str, plan: Callable[[], DeletionEffects], *, yes: bool, dry_run: bool
) -> bool:
    """Whether to go on and delete `target`."""
    if dry_run:
        remote.print_response(plan(), partial(_print_effects, target))
        return False
    if not yes and sys.stdin.isatty() and not (effects := plan()).conflict:
        with redirect_stdout(sys.stderr):
            _print_effects(target, effects)
        confirm_action(f"Delete {target}?", yes)
    return True


def _print_effects(target: str, effects: DeletionEffects) -> None:
    if effects.conflict:
        print_stdout(f"Deleting {target} would be refused. {effects.conflict.detail}")
        return
    imputations = effects.deleted_imputations
    sections = {
        "Deletes the models": effects.deleted_model_names,
        "Deletes the versions": [
            f"{v.model} (with the aliases {', '.join(v.aliases)})" if v.aliases else v.model
            for v in effects.deleted_versions
        ],
        "Leaves without a default version": effects.models_losing_default,
        "Deletes the imputations": [
            f"{i.id} ({i.dataset_name or i.dataset}, filled by {i.model})" for i in imputations
        ],
        "Deletes the analyses": [analysis for i in imputations for analysis in i.analyses],
        "Cancels the jobs": [f"{job.id} ({job.target})" for job in effects.canceled_jobs],
        "Leaves its rows in": [
            *effects.remaining_models,
            *(dataset.id for dataset in effects.remaining_datasets),
        ],
    }
    print_stdout(f"Deleting {target}{':' if any(sections.values()) else ' affects nothing else.'}")
    for title, lines in sections.items():
        print_notes(title, lines, truncate=False)
