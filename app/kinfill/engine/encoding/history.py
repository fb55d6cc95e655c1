"""Checks a request's `history`: rows of the records' subjects that are used but not filled."""

import math
from collections.abc import Container

from kinfill.engine.encoding.positions import describe_item
from kinfill.engine.schema.schema import Schema
from kinfill.errors import InvalidInputError


def check_history(schema: Schema, groups: list[float]) -> None:
    """`groups` has the group number of each row of `history`."""
    subject = schema.group_field
    if subject is None or subject.role != "subject":
        detail = "`history` needs a model that has a column with the role `subject`."
        raise InvalidInputError.at(["history"], detail)
    if math.isnan(sum(groups)):
        index = [*map(math.isnan, groups)].index(True)
        detail = f"In {describe_item('history', index)}, the subject '{subject.name}' is missing."
        raise InvalidInputError.at(["history", index, subject.name], detail, code="invalid_record")


def list_skipped_keys(schema: Schema, groups: list[float], times: list[float]) -> Container[str]:
    """The keys that rows of `history` need not read. The lists also cover the records."""
    # A salt only orders rows whose times are tied or missing, and costs more than all other cells.
    has_ties = math.isnan(sum(times)) or len(set(zip(groups, times, strict=True))) < len(times)
    return () if has_ties else schema.passthrough_reasons
