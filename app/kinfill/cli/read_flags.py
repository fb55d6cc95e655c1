"""The options for reading a file, as flags of any command that reads one."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

import typer
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from kinfill.errors import InvalidInputError
from kinfill.formats.options import ReadOptions

# Without pydantic's bounds, which typer does not take.
_TYPES = get_type_hints(ReadOptions)
_OPTION_NAME = re.compile(f"`({'|'.join(ReadOptions.model_fields)})`")


def with_read_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add a flag to `command` for each field of `ReadOptions`, and pass them as `read_options`."""

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        values = {name: arguments.pop(name) for name in ReadOptions.model_fields}
        try:
            read_options = ReadOptions(**{name: v for name, v in values.items() if v is not None})
        except ValidationError as error:
            problems = (f"{_to_flag(str(e['loc'][0]))}: {e['msg']}." for e in error.errors())
            raise InvalidInputError(" ".join(problems)) from None
        command(**arguments, read_options=read_options)

    command_parameters = [
        p for p in inspect.signature(command).parameters.values() if p.name != "read_options"
    ]
    parameters = command_parameters + [
        _build_parameter(name, field) for name, field in ReadOptions.model_fields.items()
    ]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def to_flag_names(message: str) -> str:
    """A reader's message, with `header_rows` replaced by --header-rows."""
    return _OPTION_NAME.sub(lambda match: _to_flag(match[1]), message)


def _to_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _build_parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    repeated, flag = field.default == (), _to_flag(name)
    option = typer.Option(
        f"{flag}/--no-{flag[2:]}" if _TYPES[name] == bool | None else flag,
        help=f"{field.description}{' Give it once for each.' if repeated else ''}",
        rich_help_panel="Reading the file",
        show_default=False,
    )
    kind: Any = list[str] | None if repeated else _TYPES[name]
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None if repeated else field.default,
        annotation=Annotated[kind, option],
    )
