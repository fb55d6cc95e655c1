"""Finds each follow-up time and its event, and estimates the Nelson-Aalen cumulative hazard."""

import re
from typing import NamedTuple

import numpy as np

from kinfill.engine.columns.fields import Field, Hazard
from kinfill.engine.columns.level_order import order_levels
from kinfill.engine.core.arrays import Array
from kinfill.identity.headers import split_words
from kinfill.spec import ModelSpec

MAX_ENDPOINTS = 4
MAX_STATUS_CODES = 4  # censoring, and competing events
MIN_DISTINCT_TIMES = 8
MIN_EVENTS = 10
KNOT_COUNT = 65

_TIME_WORDS = {
    *("time", "duration", "followup", "follow", "fu", "survival", "surv", "tte", "lenfol", "aval"),
    *("days", "weeks", "months", "years", "yrs", "pyears"),
}
_EVENT_WORDS = {
    *("event", "status", "stat", "fstat", "fustat", "outcome", "failure", "failed"),
    *("death", "dead", "died", "deceased", "mortality"),
}
# Data sets disagree on whether 1 is then the event.
_CENSORING_WORDS = {"censored", "censor", "cens", "cnsr", "censoring", "alive", "survived"}
_QUALIFIERS = {
    *("to", "of", "in", "at", "until", "up", "is", "has", "had", "flag", "indicator", "observed"),
    *("os", "overall", "vital", "person", "risk", "last", "contact", "free", "d", "s"),
}
_GENERAL_WORDS = _TIME_WORDS | _EVENT_WORDS | _CENSORING_WORDS | _QUALIFIERS


class _Name(NamedTuple):
    words: set[str]
    endpoint: set[str]  # such as `relapse`, of `time_to_relapse` and of `relapse_status`


def fit_hazards(
    fields: list[Field], values: Array, weights: Array, spec: ModelSpec
) -> dict[str, Hazard]:
    """By the name of each follow-up time. `values` has a row for each person."""
    names, hazards = [_parse_name(field.name) for field in fields], dict[str, Hazard]()
    for time_field, time_name, times in zip(fields, names, values.T, strict=True):
        if len(hazards) == MAX_ENDPOINTS or not _is_follow_up(time_field, time_name, times):
            continue
        for field, name, codes in zip(fields, names, values.T, strict=True):
            if field is time_field or not _names_event(name, time_name):
                continue
            rows = ~np.isnan(times + codes)
            is_event = _read_events(field, name, codes[rows], times[rows], spec)
            if is_event is not None:
                knots = estimate_hazard(times[rows], is_event, weights[rows])
                hazards[time_field.name] = Hazard(event=field.name, knots=knots)
                break
    return hazards


def estimate_hazard(times: Array, is_event: Array, weights: Array) -> list[tuple[float, float]]:
    """Pairs of a time and its cumulative hazard, at quantiles of all times and of event times."""
    distinct, inverse = np.unique(times, return_inverse=True)
    at_risk = np.bincount(inverse, weights)[::-1].cumsum()[::-1]
    cumulative = (np.bincount(inverse, weights * is_event) / at_risk).cumsum()
    fractions = np.linspace(0, 1, KNOT_COUNT)
    quantiles = [np.quantile(r, fractions, method="nearest") for r in (inverse, inverse[is_event])]
    indices = np.unique(np.array(quantiles, int))
    return list(zip(distinct[indices].tolist(), cumulative[indices].tolist(), strict=True))


def _parse_name(name: str) -> _Name:
    """`futime` and `TIMECVD` have two words each."""
    words = {part for word in split_words(name) for part in re.split("(time)", word) if part}
    return _Name(words, words - _GENERAL_WORDS)


def _is_follow_up(field: Field, name: _Name, times: Array) -> bool:
    if field.type not in ("number", "integer") or field.role == "time" or field.exact:
        return False
    if not name.words & _TIME_WORDS:
        return False
    distinct = np.unique(times[~np.isnan(times)])
    return len(distinct) >= MIN_DISTINCT_TIMES and bool(distinct[0] >= 0)


def _names_event(name: _Name, time_name: _Name) -> bool:
    has_event_word = name.words & (_EVENT_WORDS | _CENSORING_WORDS) or name.words == {"os"}
    return name.endpoint == time_name.endpoint and bool(name.endpoint or has_event_word)


def _read_events(
    field: Field, name: _Name, codes: Array, times: Array, spec: ModelSpec
) -> Array | None:
    """(row_count,) bool, or None unless the codes can mark censored times and event times."""
    distinct, inverse = np.unique(codes, return_inverse=True)
    if not 2 <= len(distinct) <= MAX_STATUS_CODES:
        return None
    ordered = order_levels(field, distinct.tolist(), spec)
    if ordered is None or name.words & _CENSORING_WORDS:
        # Follow-up that lasts to the end of a study is censored.
        censored = distinct[np.argmax(np.bincount(inverse, times) / np.bincount(inverse))]
    else:
        censored = ordered[0]
    is_event = np.asarray(codes != censored)
    # A duration such as years of smoking is zero or missing without its condition.
    is_followed = np.median(times[~is_event]) > 0 and np.ptp(times[is_event]) > 0
    return is_event if is_followed and is_event.sum() >= MIN_EVENTS else None
