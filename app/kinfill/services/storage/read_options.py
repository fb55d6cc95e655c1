"""The read options of a file that a model is to fill."""

from pydantic import ValidationError

from kinfill.engine.model.model import Model
from kinfill.errors import InvalidInputError
from kinfill.formats.options import ReadOptions


def merge_read_options(model: Model, label: str, requested: ReadOptions) -> ReadOptions:
    """`requested` over the options of `model`'s training file. `label` names it in an error."""
    try:
        return ReadOptions.model_validate(
            model.read_options | requested.model_dump(exclude_defaults=True)
        )
    except ValidationError:  # An imported model may hold anything.
        raise InvalidInputError.at(["model"], f"`{label}` holds invalid read options.") from None
