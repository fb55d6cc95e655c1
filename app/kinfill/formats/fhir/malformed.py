"""Names the location of a malformed resource, and none of its values."""

import re

import msgspec

from kinfill.errors import Fault, InvalidInputError
from kinfill.formats.fhir.elements import MalformedError

_MEMBER_INDEX = re.compile(r"^(\.?(?:entry|item)\[)([0-9]+)")


def build_malformed_error(
    error: Exception, location: str | None, index_offset: int = 0
) -> InvalidInputError:
    """`index_offset` is added to the index of the outermost entry or item."""
    malformed = to_malformed(error)

    def shift_index(text: str) -> str:
        return _MEMBER_INDEX.sub(lambda found: f"{found[1]}{int(found[2]) + index_offset}", text)

    if malformed.location:
        malformed.location[0] = shift_index(malformed.location[0])
    else:
        malformed.path = shift_index(malformed.path)
    where = ", ".join(filter(None, [location, ".".join(malformed.location)]))
    element = f"`{malformed.path.removeprefix('.')}`" if malformed.path else "it"
    suffix = f" at {where}" if where else ""
    detail = f"The resource{suffix} is malformed: {element} {malformed.problem}."
    steps = ".".join(
        step.replace("]", "].resource") if step.startswith("entry") else step
        for step in malformed.location
    )
    pointer = re.sub(r"[.\[\]]+", "/", f".{steps}{malformed.path}").rstrip("/")
    return InvalidInputError(detail, code="invalid_resource", faults=[Fault(pointer, detail)])


def to_malformed(error: Exception) -> MalformedError:
    """msgspec's messages name types and paths, and no value."""
    if isinstance(error, MalformedError):
        return error
    if isinstance(error, msgspec.ValidationError):
        problem, _, path = str(error).partition(" - at `$")
        return MalformedError(
            path.removesuffix("`"), f"is invalid ({problem.replace(' | null', '')})"
        )
    return MalformedError(
        "", "is not UTF-8" if isinstance(error, UnicodeDecodeError) else "is not valid JSON"
    )
