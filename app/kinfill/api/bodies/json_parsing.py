"""Parse JSON: a small body at once, and a large one a container at a time, on demand."""

from typing import Any

from pydantic_core import from_json

from kinfill.api.bodies.json_structure import (
    Container,
    JsonLimits,
    JsonSyntaxError,
    raise_limit_error,
    scan_structure,
)

SMALL_BODY_BYTES = 64 * 1024  # too small to exceed a limit or to delay other requests


def parse_json(text: bytes, offset: int | None = None) -> Any:
    """NaN is accepted, so that its validation error can name the field.

    `offset` is the position of `text` in the body, if it is only a part.
    """
    try:
        return from_json(text, cache_strings="keys")
    except ValueError as error:
        reason = str(error)  # it has a position and none of the text
    if offset is not None:
        reason = f"{reason.partition(' at line ')[0]} in the value at byte {offset:,}"
    raise JsonSyntaxError(reason)


class LazyDocument:
    """A JSON text whose lists and objects remain `Container` placeholders until they are loaded."""

    def __init__(self, body: bytes, limits: JsonLimits):
        self._body, self._limits = body, limits
        self._field_names: set[str] = set()
        self._values: dict[int, Any] = {}  # by `Container.start`
        root = scan_structure(body, limits)
        value = parse_json(self._mask_children(root, root.children), 0)
        self.root = root.children[0] if root.children else value

    def load_value(self, value: Any) -> Any:
        """Parse `value` if it is a placeholder. The result's members may be placeholders."""
        if not isinstance(value, Container):
            return value
        if value.start not in self._values:
            self._values[value.start] = self._parse_container(value, is_recursive=False)
        return self._values[value.start]

    def load_tree(self, value: Any) -> Any:
        """Parse `value` if it is a placeholder, with all that it contains."""
        if not isinstance(value, Container):
            return value
        return self._parse_container(value, is_recursive=True)

    def _parse_container(self, container: Container, *, is_recursive: bool) -> Any:
        is_small = container.end - container.start <= SMALL_BODY_BYTES
        children = [] if is_small else container.children
        value = parse_json(self._mask_children(container, children), container.start)
        if isinstance(value, dict):
            self._field_names.update(value)
            if len(self._field_names) > self._limits.max_members:
                raise_limit_error(self._limits.max_members, "distinct field names")
        if children:
            remaining = dict(enumerate(children))
            for key, member in value.items() if isinstance(value, dict) else enumerate(value):
                if isinstance(member, list):
                    child = remaining.pop(member[0])
                    value[key] = self.load_tree(child) if is_recursive else child
            for child in remaining.values():  # replaced by a repeated key, but must be JSON too
                self.load_tree(child)
        return value

    def _mask_children(self, container: Container, children: list[Container]) -> bytes:
        """Return the text of `container`, with `[i]` substituted for `children[i]`."""
        if not children:
            return self._body[container.start : container.end]
        segments, start = [], container.start
        for index, child in enumerate(children):
            segments += [self._body[start : child.start], b"[%d]" % index]
            start = child.end
        return b"".join([*segments, self._body[start : container.end]])
