"""Bytes to text."""

import math

import charset_normalizer

from kinfill.formats.raw_table import build_ambiguity_error

_DEFAULT_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decode_text(data: bytes, encoding: str | None) -> tuple[str, str, list[str]]:
    """The text, its encoding, and a warning if that was inferred."""
    # Tables mislead the library's score for how language-like a text is, so it is given one
    # character to score and no threshold. It still decodes the whole text strictly, UTF-8 first.
    match = charset_normalizer.from_bytes(
        data,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        cp_isolation=[encoding] if encoding else _DEFAULT_ENCODINGS,
        preemptive_behaviour=False,
        enable_fallback=False,
    ).best()
    if match is None or "\0" in str(match):
        raise build_ambiguity_error(
            "encoding",
            f"The file is neither in a known format nor {encoding or 'UTF-8, UTF-16 or cp1252'} "
            "text free of NUL characters. If it is text, name its encoding with `encoding`.",
        )
    is_inferred = encoding is None and match.encoding == "cp1252"
    warning = "The file is not UTF-8 and was read as cp1252. If letters look wrong, set `encoding`."
    return str(match), match.encoding, [warning] if is_inferred else []
