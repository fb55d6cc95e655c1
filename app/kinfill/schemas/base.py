"""Names, pages and problems: the shapes that every route shares."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from kinfill.spec import MAX_DRAWS, MAX_SEED

_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"

Name = Annotated[str, Field(pattern=f"^{_NAME}$")]
Id = Name
AliasName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9._-]{0,99}$")]
ModelReference = Annotated[str, Field(pattern=f"^{_NAME}(@{_NAME})?$")]
Label = Annotated[str, Field(min_length=1, max_length=255, pattern=r"^[^\x00-\x1f]+$")]
VersionNumber = Annotated[int, Field(ge=1, le=2**31 - 1)]
Draws = Annotated[int, Field(ge=1, le=MAX_DRAWS)]
Seed = Annotated[int, Field(ge=0, le=MAX_SEED)]


class Resource(BaseModel):
    """An answer. Unknown fields are ignored, so a client can read a newer server."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class Page[Item](Resource):
    """Part of a list, newest first."""

    data: list[Item]
    """This page's items."""
    next_cursor: str | None
    """Pass it as `cursor` for the next page. Null on the last one."""


class ProblemFault(Resource):
    pointer: str
    """A JSON pointer into the body, or `/query/NAME`, `/path/NAME` or `/header/NAME`."""
    detail: str
    """What is wrong there."""


class Problem(Resource):
    """An RFC 9457 error. It names columns and rows, and never a cell's value."""

    type: str = "about:blank"
    """Always `about:blank`. Use `code`."""
    title: str
    """The phrase of `status`."""
    status: int
    """The HTTP status."""
    detail: str
    """The cause, for people."""
    code: str
    """Stable, for programs."""
    errors: list[ProblemFault] = []
    """Each fault in the request, where they are known."""
    request_id: str
    """The `X-Request-ID`, by which the service's log is searched."""


class Health(Resource):
    status: str
    """`live` or `ready`."""
