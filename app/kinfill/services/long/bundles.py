"""Estimates values for the patients of one FHIR Bundle."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.options import FillOptions
from kinfill.engine.drift.counting import RecordBatch
from kinfill.engine.imputation.diagnostics import format_warning_count
from kinfill.engine.model.model import Model
from kinfill.errors import InvalidInputError, LimitExceededError
from kinfill.formats.fhir.bundle import BundleRows, read_bundle
from kinfill.formats.fhir.elements import MalformedError, parse_time
from kinfill.formats.fhir.estimates import EstimateWriter, Origin, Resource, build_collection
from kinfill.formats.fhir.outcomes import build_outcome
from kinfill.formats.fhir.patients import compute_age
from kinfill.formats.fhir.rows import Row
from kinfill.formats.long.matching import Match
from kinfill.long_table import Variable
from kinfill.services.long.estimating import (
    LongModel,
    arrange_measurements,
    check_panel_size,
    estimate_values,
    get_long_model,
    read_cell,
)

MAX_ESTIMATES = 1000


class BundleResult(NamedTuple):
    bundle: Resource
    names_by_row: list[list[str]]
    """The fields that were filled, for each occasion that had any."""
    batch: RecordBatch


def estimate_bundle(
    model: Model,
    content: bytes,
    codes: Sequence[str],
    at: str | None,
    options: FillOptions,
    origin: Origin,
) -> BundleResult:
    """Estimate each of `codes` for each patient or, with no `codes`, the absent values."""
    long_model, time_field = get_long_model(model), model.schema.time_field
    if time_field is not None and time_field.type != "date":
        detail = f"The model's time '{time_field.name}' is not a date, as an Observation's is."
        raise InvalidInputError.at(["query", "model"], detail)
    if at is not None and not codes:
        raise InvalidInputError.at(["query", "at"], "`at` needs a `code` to estimate.")
    bundle = read_bundle(content, long_model.systems)
    if not bundle.people:
        raise InvalidInputError(
            "The Bundle holds no Patient, and no Observation that can be used.", code="empty_file"
        )
    if codes:
        bundle = _add_requests(long_model, bundle, codes, at)
    measurements = bundle.to_measurements()
    panel = arrange_measurements(model, measurements)
    _check_estimate_count(measurements.values.count(None))
    check_panel_size(model, panel, options)
    covariates = _read_covariates(model, bundle, panel.leaders)
    result = estimate_values(model, measurements, panel, covariates, options._replace(explain=True))

    writer = EstimateWriter(bundle.list_sources(), measurements, panel, origin)
    resources, names = [], defaultdict(list)
    for index, estimate in result.filled.items():
        resources += writer.build_resources(index, estimate, 0)
        names[panel.rows[index]].append(estimate.match.variable.name)
    unfilled = Counter((measurements.keys[i], reason) for i, reason in result.unfilled.items())
    notes = [f"{n:,} of '{key}' not estimated: {reason}" for (key, reason), n in unfilled.items()]
    notes += [format_warning_count(w.message, n) for w, n in result.warning_counts.items()]
    outcome = build_outcome("warning", "incomplete", notes) if notes else None
    return BundleResult(build_collection(resources, outcome), list(names.values()), result.batch)


def _check_estimate_count(count: int) -> None:
    if count > MAX_ESTIMATES:
        raise LimitExceededError(
            f"One request may have {MAX_ESTIMATES:,} values to estimate. Upload the file to "
            "/datasets and use POST /imputations."
        )


def _add_requests(
    long_model: LongModel, bundle: BundleRows, codes: Sequence[str], at: str | None
) -> BundleRows:
    """`bundle` with an absent value for each code and patient, in place of its own."""
    variables = [_find_variable(long_model, code) for code in dict.fromkeys(codes)]
    try:
        seconds = parse_time(at, "") if at else None
    except MalformedError as error:
        raise InvalidInputError.at(["query", "at"], f"`at` {error.problem}.") from None
    references = {person.key: reference for reference, person in bundle.people.items()}
    _check_estimate_count(len(variables) * len(references))
    latest: dict[str, Row] = {}
    units: dict[tuple[str, str], str | None] = {}
    timed_rows = (row for row in bundle.rows if row.seconds is not None)
    for row in sorted(timed_rows, key=lambda row: row.seconds or 0.0):
        key = bundle.people[row.subject].key
        latest[key], units[key, row.code] = row, row.unit
    rows = [row for row in bundle.rows if row.number is not None or row.text is not None]
    for key, reference in references.items():
        time = (
            (at, seconds)
            if at or key not in latest
            else (latest[key].effective, latest[key].seconds)
        )
        for variable in variables:
            # A test that is modelled in two units is estimated in the patient's own.
            match = long_model.matcher.find_match(variable.key, units.get((key, variable.key)))
            unit = match.variable.unit if isinstance(match, Match) else variable.unit
            rows.append(Row(reference, None, 0, *time, variable.key, None, None, unit, None, None))
    return bundle._replace(rows=rows)


def _find_variable(long_model: LongModel, code: str) -> Variable:
    """`code` may be a search token, `system|code`."""
    system, _, bare_code = code.rpartition("|")
    for key in (code, bare_code):
        match = long_model.matcher.find_match(key, None)
        if isinstance(match, Match) and (
            key == code or match.variable.terms.system in (system, None)
        ):
            return match.variable
    detail = f"The model has no variable for the code `{code}`. Its version lists its fields."
    raise InvalidInputError.at(["query", "code"], detail, code="unknown_code")


def _read_covariates(model: Model, bundle: BundleRows, leaders: list[int]) -> dict[int, Array]:
    indices, covariates = model.schema.indices, {}
    rows = [bundle.rows[index] for index in leaders]
    people = [bundle.people[row.subject] for row in rows]
    cells: dict[str, Sequence[float | None]] = {
        "age": [compute_age(p.birth_time, r.seconds) for p, r in zip(people, rows, strict=True)]
    }
    if "sex" in indices:
        levels = {sex: read_cell(model, indices["sex"], sex) for sex in {p.sex for p in people}}
        cells["sex"] = [levels[person.sex] for person in people]
    for name in cells.keys() & indices.keys():
        covariates[indices[name]] = np.full(len(bundle.rows), np.nan)
        covariates[indices[name]][leaders] = np.array(cells[name], float)
    return covariates
