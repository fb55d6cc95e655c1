"""Cuts a long JSON document into valid ones, between the entries of a Bundle or a list's items."""

import re
from collections.abc import Callable, Generator, Iterator

import numpy as np

from kinfill.parsing.json_brackets import iter_brackets

_ENTRY_KEY = re.compile(rb'"entry"\s*:\s*\Z')
_KEY_BYTES = 256
# Stands for the members that were cut off, so that the text after them stays valid, or invalid.
_PLACEHOLDER = b"{}"


def split_document[Part](
    text: bytes, chunks: Iterator[bytes], wrap: Callable[[bytes], Part]
) -> Generator[Part, None, tuple[bytes, bytes]]:
    """Yield `wrap` of each leading part of the document that `text` starts and `chunks` continues.

    Returns its last part, and the text that was read beyond it. A leading part has only the list
    that was cut. In every part but the first, that list starts with a placeholder.
    """
    is_list = text.lstrip().startswith(b"[")
    while True:
        end, list_start, member_end = _find_boundaries(text, 1 if is_list else 2)
        if end:
            return text[:end], text[end:]
        key = text[max(list_start - _KEY_BYTES, 0) : list_start]
        if member_end > list_start and (is_list or _ENTRY_KEY.search(key)):
            yield wrap((b"%s]" if is_list else b'{"entry":%s]}') % text[list_start:member_end])
            text = b"".join([text[: list_start + 1], _PLACEHOLDER, text[member_end:]])
        # At least doubling the text keeps the repeated scans linear.
        parts, size = [text], 0
        while size < len(text) and (chunk := next(chunks, b"")):
            parts.append(chunk)
            size += len(chunk)
        if not size:
            return text, b""
        text = b"".join(parts)


def _find_boundaries(text: bytes, list_depth: int) -> tuple[int, int, int]:
    """The document's end; the start of its last container at `list_depth`; and the end of the last
    container just below that depth. Each is 0 where there is none.
    """
    depth = list_start = member_end = 0
    for offsets, steps, *_ in iter_brackets(text):
        depths = depth + np.cumsum(steps)
        if len(ends := offsets[depths <= 0]):
            return int(ends[0]) + 1, 0, 0
        is_at_depth = depths == list_depth
        list_start = int(offsets[is_at_depth & (steps > 0)].max(initial=list_start))
        member_end = int((offsets[is_at_depth & (steps < 0)] + 1).max(initial=member_end))
        depth += int(steps.sum())
    return 0, list_start, member_end
