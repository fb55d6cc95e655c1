"""Matches identifiers as people write them, except where a file shows that the spelling matters.

Each identifier has two keys. The exact key ignores outer spaces, letter case, Unicode forms and a
spreadsheet's `.0`. The loose key also ignores leading zeros and separators, so `007` equals `7`.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import polars as pl

# In this fraction of random tokens, such as base62, a capital follows a small letter.
_MIXED_CASE_FRACTION = 0.2
_LEADING_LETTERS = r"^\p{L}*[ _/:-]"


class Candidates(NamedTuple):
    """The rows of one file whose loose key is requested."""

    rows: pl.DataFrame
    """With the columns `row`, `loose` and `is_exact`."""
    is_strict: bool
    """Whether the file has different identifiers that share a loose key."""


class IdentifierMatcher:
    """Give `find_candidates` every file before `select_matches` any."""

    def __init__(self, column: str, values: Sequence[str | int]) -> None:
        self._column_key = _normalise_name(column)
        self._requested = _compute_keys(pl.Series([str(value) for value in values]))
        self._contested: set[str] = set()

    def find_columns(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if _normalise_name(name) == self._column_key]

    def find_candidates(
        self, cells: pl.Series, *, is_strict: bool = False, keeps_case: bool = False
    ) -> Candidates:
        cells = _to_text(cells)
        keys = _compute_keys(cells.drop_nulls().unique())
        if keeps_case or _has_mixed_case(keys["cased"]):
            exact, is_strict = "cased", True
        else:
            exact = "exact"
            is_strict |= keys["loose"].n_unique() < keys["exact"].n_unique()
        found = keys.filter(pl.col("loose").is_in(self._requested["loose"].implode())).select(
            "cell", "loose", is_exact=pl.col(exact).is_in(self._requested[exact].implode())
        )
        if is_strict:  # another spelling is someone else, in every file that has it
            self._contested.update(found.filter(~pl.col("is_exact"))["loose"])
        rows = cells.alias("cell").to_frame().with_row_index("row").join(found, on="cell")
        return Candidates(rows.drop("cell").sort("row"), is_strict)

    def select_matches(self, candidates: pl.DataFrame) -> pl.DataFrame:
        """Those of `Candidates.rows` that are the requested people's."""
        contested = pl.Series(list(self._contested), dtype=pl.String).implode()
        return candidates.filter(pl.col("is_exact") | ~pl.col("loose").is_in(contested))

    def list_value_indices(self, loose_keys: Collection[str]) -> list[int]:
        return [index for index, key in enumerate(self._requested["loose"]) if key in loose_keys]


def _normalise_name(name: str) -> str:
    """`Patient ID` is `patient_id`."""
    return re.sub(r"[\W_]+", "", name).casefold() or name.strip()


def _to_text(cells: pl.Series) -> pl.Series:
    cells = cells.alias("")
    text = cells.cast(pl.String)
    if not cells.dtype.is_float():
        return text
    integers = cells.cast(pl.Int64, strict=False)  # as text, a large float has an exponent
    return integers.cast(pl.String).zip_with((integers == cells).fill_null(False), text)


def _has_mixed_case(tokens: pl.Series) -> bool:
    words = tokens.str.replace(_LEADING_LETTERS, "")
    count = words.str.contains(r"^\S*\p{Ll}[\p{Ll}\d]*\p{Lu}\S*$").sum()
    prefix_count = words.str.extract(r"^(\p{L}*)").n_unique()  # `ptID-17` is no random token
    return prefix_count > 1 and count >= max(2, _MIXED_CASE_FRACTION * len(tokens))


def _compute_keys(cells: pl.Series) -> pl.DataFrame:
    cased = (
        pl.col("cell")
        .str.normalize("NFKC")
        .str.replace_all(r"\p{Cf}", "")
        .str.replace_all(r"[\p{Pd}\u2212]", "-")
        .str.replace_all(r"\s+", " ")
        .str.strip_chars()
        .str.replace(r"^(?i:patient/|urn:uuid:)(.)", "$1")  # a FHIR reference
        .str.replace(r"^([0-9]+)\.0+$", "$1")
    )
    exact = cased.str.to_lowercase()
    # A long number is written in groups. In a short one, `1-23` is not `12-3`.
    is_grouped = exact.str.contains(r"^[0-9](?:[ -]?[0-9]){8,}$")
    loose = (
        pl.when(is_grouped)
        .then(exact.str.replace_all("[ -]", ""))
        .otherwise(exact)
        .str.replace_all(r"(\p{L})[ _-]([0-9])", "$1$2")
        .str.replace_all(r"(^|[\p{L} _-])0+([0-9])", "$1$2")
    )
    return cells.alias("cell").to_frame().with_columns(cased=cased, exact=exact, loose=loose)
