"""`kinfill models`."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from kinfill.cli.flags import Direction, DisableRule, Discover, Method, Rules
from kinfill.cli.remote.common import (
    Limit,
    Quiet,
    Reference,
    Remote,
    Wait,
    Yes,
    create_group,
    with_remote,
)
from kinfill.cli.remote.deletion import DryRun, confirm_deletion
from kinfill.cli.remote.drift import show_drift
from kinfill.cli.rules_file import read_spec
from kinfill.cli.terminal import (
    SCORE_CAPTION,
    SCORE_HEADINGS,
    format_scores,
    print_discovered_rules,
    print_notes,
    print_stdout,
    print_table,
)
from kinfill.results import Report
from kinfill.schemas.models import DEFAULT_ALIAS, NamedModel, Training, Version, VersionSummary
from kinfill.schemas.specs import SpecCheck

app = create_group("Train, compare, promote and move models.")

Promote = Annotated[bool, typer.Option("--promote", help="Move the alias `default` to it.")]


@app.command()
@with_remote
def train(
    remote: Remote,
    name: Annotated[str, typer.Argument(help="The same name again makes the next version.")],
    dataset: Annotated[str, typer.Argument(help="The dataset's id.")],
    rules: Rules = None,
    method: Method = None,
    direction: Direction = None,
    discover: Discover = None,
    disable_rule: DisableRule = None,
    spec_from: Annotated[
        str | None, typer.Option(help="Reuse this version's spec, under the rules given here.")
    ] = None,
    promote: Promote = False,
    wait: Wait = True,
    quiet: Quiet = False,
) -> None:
    """Train a model's next version."""
    spec = read_spec(
        rules, disable_rule or (), method=method, direction=direction, discover=discover
    ).model_dump(exclude_unset=True)
    training = remote.client.models.train(
        name, dataset, spec_from=spec_from, promote=promote, wait=False, **spec
    )
    if wait:
        training = training.model_copy(update={"job": remote.follow_job(training.job.id)})
    label = f"{name}@{training.version}"

    def print_training(training: Training) -> None:
        print_stdout(f"{label}: {training.job.status} ({training.job.id})")
        if wait:
            _print_report(remote.client.models.report(label))

    remote.print_response(training, print_training, label if quiet else "")


@app.command()
@with_remote
def check(
    remote: Remote,
    dataset: Annotated[str, typer.Argument(help="The dataset's id.")],
    rules: Rules = None,
) -> None:
    """Check rules against a dataset without training. Exits with 1 if one cannot hold."""
    result = remote.client.models.check(dataset, **read_spec(rules).model_dump(exclude_unset=True))
    remote.print_response(result, _print_check)
    if result.errors:
        raise typer.Exit(1)


@app.command("list")
@with_remote
def list_models(remote: Remote, limit: Limit = None) -> None:
    """List the models, newest first."""
    remote.print_response(remote.client.models.list(limit=limit), _print_list)


@app.command()
@with_remote
def show(remote: Remote, model: Reference) -> None:
    """Show a model's versions, or one version's fields."""
    if "@" in model:
        remote.print_response(remote.client.models.version(model), _print_version)
    else:
        remote.print_response(
            remote.client.models.get(model), lambda found: _print_versions(found.versions)
        )


@app.command()
@with_remote
def report(remote: Remote, model: Reference) -> None:
    """Show a version's quality on held-out cells."""
    remote.print_response(remote.client.models.report(model), _print_report)


@app.command()
@with_remote
def schema(remote: Remote, model: Reference) -> None:
    """Print the JSON Schema of a version's record."""
    print(json.dumps(remote.client.models.record_schema(model), indent=2))


app.command("drift")(show_drift)


@app.command()
@with_remote
def promote(
    remote: Remote,
    model: Annotated[str, typer.Argument(help="NAME@3 or NAME@ALIAS.")],
    alias: Annotated[str, typer.Option(help="The alias to point at it.")] = DEFAULT_ALIAS,
) -> None:
    """Point an alias at a version."""
    if "@" not in model and alias == DEFAULT_ALIAS:
        raise typer.BadParameter("Say which version, as in NAME@3.")
    version = remote.client.models.version(model)
    moved = remote.client.models.set_alias(version.name, alias, version.version)
    remote.print_response(
        moved, lambda m: print_stdout(f"{m.name}@{m.alias} is now {m.name}@{m.version}.")
    )


@app.command()
@with_remote
def unalias(remote: Remote, name: str, alias: str) -> None:
    """Remove an alias. Its version stays."""
    remote.client.models.delete_alias(name, alias)
    remote.print_result(f"Removed the alias {name}@{alias}.", deleted=f"{name}@{alias}")


@app.command()
@with_remote
def export(
    remote: Remote,
    model: Reference,
    output: Annotated[Path, typer.Option("--output", "-o", dir_okay=False, help="The file.")],
) -> None:
    """Save a version as one file."""
    remote.client.models.export_version(model, output)
    message = f"Wrote {output}. It holds the donors' values: guard it as you do the dataset."
    remote.print_result(message, output=output)


@app.command("import")
@with_remote
def import_version(
    remote: Remote,
    name: str,
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="An exported file.")],
    promote: Promote = False,
    quiet: Quiet = False,
) -> None:
    """Add an exported file as a model's next version."""
    version = remote.client.models.import_version(name, file, promote=promote)
    label = f"{name}@{version.version}"
    remote.print_response(
        version, lambda _: print_stdout(f"Imported {label}."), label if quiet else ""
    )


@app.command()
@with_remote
def delete(remote: Remote, model: Reference, yes: Yes = False, dry_run: DryRun = False) -> None:
    """Delete one version, or with a bare name the whole model."""
    plan = partial(remote.client.models.plan_deletion, model)
    if not confirm_deletion(remote, model, plan, yes=yes, dry_run=dry_run):
        return
    if "@" in model:
        remote.client.models.delete_version(model)
    else:
        remote.client.models.delete(model)
    remote.print_result(f"Deleted {model}.", deleted=model)


def _print_check(result: SpecCheck) -> None:
    for fault in result.errors:
        print_stdout(fault.detail)
    if not result.errors:
        print_stdout("The rules are valid.")
    print_notes("Warnings", result.warnings)


def _print_list(models: Sequence[NamedModel]) -> None:
    rows = (
        (m.name, len(m.versions), m.created_at, [f"{a}={n}" for a, n in m.aliases.items()])
        for m in models
    )
    print_table(("name", "versions", "created", "aliases"), rows)


def _print_versions(versions: Sequence[VersionSummary]) -> None:
    rows = (
        (f"{v.name}@{v.version}", v.status, v.method, v.dataset, v.created_at, v.aliases)
        for v in versions
    )
    print_table(("version", "status", "method", "dataset", "created", "aliases"), rows)


def _print_version(version: Version) -> None:
    _print_versions([version])
    if version.job and version.job.error:
        print_stdout(version.job.error.detail)
    if version.fields:
        print()
        print_table(("field", "type", "role"), ((f.name, f.type, f.role) for f in version.fields))
        if any(field.role == "time" for field in version.fields):
            print_stdout(f"Direction: {version.spec.direction}.")
    print_discovered_rules(version.spec.discovered_rules, truncate=False)


def _print_report(report: Report) -> None:
    unfit = "" if report.fit_for_inference else " Its draws are not fit for inference."
    print_stdout(f"Method {report.method}, {report.rows:,} rows, {report.donors:,} donors.{unfit}")
    rows = ((c.name, f"{c.missing_share:.0%}", *format_scores(c)) for c in report.columns)
    print_table(("column", "missing", *SCORE_HEADINGS), rows)
    print_stdout(SCORE_CAPTION)
    print_discovered_rules(report.discovered_rules, truncate=False)
    print_notes("Warnings", report.warnings)
