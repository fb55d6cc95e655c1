"""Finds the brackets of a JSON text without building its values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_CHUNK_BYTES = 2**17
_OTHER, _QUOTE, _COMMA, _OPEN, _CLOSE = range(5)
_TOKENS = dict(zip(b'",[{]}', (_QUOTE, _COMMA, _OPEN, _OPEN, _CLOSE, _CLOSE), strict=True))
_TOKEN_TABLE = bytes(_TOKENS.get(byte, _OTHER) for byte in range(256))


class Brackets(NamedTuple):
    """Those outside strings, in one chunk of a text. Commas are counted from the text's start."""

    offsets: NDArray[np.intp]
    steps: NDArray[np.intp]  # 1 where a bracket opens, and -1 where it closes
    comma_counts: NDArray[np.intp]  # before each bracket
    total_comma_count: int  # before the chunk's end


def iter_brackets(text: bytes) -> Iterator[Brackets]:
    start = comma_count = 0
    is_in_string = False
    while start < len(text):
        chunk = text[start : start + _CHUNK_BYTES]
        if b"\\" in chunk:
            chunk = chunk.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        tokens = np.frombuffer(chunk.translate(_TOKEN_TABLE), np.uint8)
        offsets = np.flatnonzero(tokens != _OTHER)
        tokens = tokens[offsets]
        if len(tokens):
            string_mask = np.logical_xor.accumulate(tokens == _QUOTE) ^ is_in_string
            is_in_string = bool(string_mask[-1])
            commas = np.flatnonzero((tokens == _COMMA) & ~string_mask)
            brackets = np.flatnonzero((tokens >= _OPEN) & ~string_mask)
            yield Brackets(
                start + offsets[brackets],
                np.where(tokens[brackets] == _OPEN, 1, -1),
                comma_count + np.searchsorted(commas, brackets),
                comma_count + len(commas),
            )
            comma_count += len(commas)
        start += len(chunk) + chunk.endswith(b"\\")  # skip a byte escaped across the boundary
