"""Describes an analysis in a paragraph for a paper's methods section."""

from importlib.metadata import version

import numpy as np

from kinfill.engine.analysis.completion import Completion
from kinfill.engine.analysis.families.registry import get_family
from kinfill.engine.columns.fields import Field

_METHODS = {
    "auto": "predictive matching on a blend of linear, neural network and tree predictions",
    "regression": "sequential linear and logistic regression",
    "neural": "predictive matching on neural network predictions",
    "tree": "tree-based predictive matching",
}


def write_methods_text(
    completion: Completion, draw_count: int, row_count: int, has_tests: bool
) -> str:
    sentences = [
        *_describe_missing_values(completion),
        *_describe_imputation(completion, draw_count),
        *_describe_model(completion, row_count),
        "Estimates were pooled by Rubin's rules, with the degrees of freedom of Barnard and Rubin"
        + (", and coefficients were tested jointly by the D1 statistic" if has_tests else ""),
    ]
    if tipping := completion.plan.spec.tipping_point:
        sentences.append(
            f"In a tipping-point analysis, imputed values of {tipping.column}"
            + (f" where {tipping.where}" if tipping.where else "")
            + f" were shifted by {min(tipping.deltas):g} to {max(tipping.deltas):g}"
        )
    return " ".join(f"{sentence}." for sentence in sentences)


def _join_names(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _describe_missing_values(completion: Completion) -> list[str]:
    reader = completion.reader
    masks = {name: np.isnan(reader.values[name]) for name in completion.plan.columns}
    fractions = [f"{name} ({mask.mean():.1%})" for name, mask in masks.items() if mask.any()]
    if not fractions:
        return ["No variable of the analysis had missing values"]
    incomplete_count = int(np.any([*masks.values()], axis=0).sum())
    return [
        f"Values were missing for {_join_names(fractions)}, "
        f"in {incomplete_count:,} of {reader.row_count:,} rows"
    ]


def _describe_imputation(completion: Completion, draw_count: int) -> list[str]:
    method, fields = completion.design.model_spec.method, completion.plan.fields.values()
    sentences = [
        f"Assuming that values were missing at random, we created {draw_count} completed datasets "
        f"with kinfill {version('kinfill')}, by {_METHODS.get(method, method)}, "
        f"from {sum(field.modelled for field in fields)} variables"
    ]
    if hazards := [f"{field.hazard.event} over {field.name}" for field in fields if field.hazard]:
        sentences.append(
            f"The predictors included the Nelson-Aalen cumulative hazard of {_join_names(hazards)} "
            "(White and Royston 2009)"
        )
    if completion.sampler:
        sentences.append(
            "Imputations were drawn compatibly with the analysis model (Bartlett et al. 2015)"
        )
    if shifts := [_describe_shift(field) for field in fields if field.delta]:
        sentences.append(
            f"As a departure from that assumption, we shifted imputed {_join_names(shifts)}"
        )
    if names := [column.field.name for column in completion.censored]:
        sentences.append(
            f"Censored values of {_join_names(names)} were drawn from beyond their limits by "
            "tobit regression"
        )
    return sentences


def _describe_shift(field: Field) -> str:
    unit = " in log-odds" if field.has_log_odds else ""
    condition = f" where {field.delta_if}" if field.delta_if else ""
    return f"{field.name} by {field.delta:g}{unit}{condition}"


def _describe_model(completion: Completion, row_count: int) -> list[str]:
    plan, design = completion.plan, completion.design
    clauses = [
        f"In each dataset ({row_count:,} rows), {plan.outcome.label} was analysed "
        f"by {get_family(plan.spec).description}"
    ]
    if plan.terms:
        clauses[0] += f" on {_join_names(list(design.term_indices))}"
    if design.event_level is not None:
        event = plan.event or plan.outcome
        level = f" = {design.event_level}" if event.field else ""
        clauses.append(f"with {event.label}{level} as the event")
    if plan.strata:
        clauses.append(f"stratified by {_join_names([field.name for field in plan.strata])}")
    if plan.offset:
        clauses.append(f"with the offset {plan.offset.label}")
    if plan.group:
        effects = ["a random intercept", *(f"a random slope of {s.label}" for s in plan.slopes)]
        clauses.append(f"with {_join_names(effects)} for each {plan.group.name}")
    sentences = [", ".join(clauses)]
    if references := [f"{level} for {name}" for name, level in design.reference.items()]:
        sentences.append(f"The reference was {_join_names(references)}")
    if plan.weight:
        sentences.append(f"Rows were weighted by {plan.weight.name}, with robust standard errors")
    if design.is_clustered and plan.cluster:
        sentences.append(f"Standard errors were robust to clustering by {plan.cluster.name}")
    return sentences
