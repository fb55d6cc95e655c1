"""Locates the header from the first rows of a text file or a sheet."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise

from kinfill.cells import MISSING_TOKENS, normalise_text
from kinfill.formats.options import ReadOptions
from kinfill.formats.raw_table import build_ambiguity_error, build_empty_error
from kinfill.formats.values.patterns import is_value

Row = list[str]

SAMPLE_ROWS = 120
_TYPING_ROWS = 25
_UNIT = re.compile(
    r"[(\[].*[)\]]|[^\W\d]+/[^\W\d]+\d?|[%$€£]|[kmµ]?g|[cm]m|mmHg|years?|days?|°[CF]"
)


@dataclass(frozen=True)
class HeaderLayout:
    names: list[str]
    """Empty where the header gives none."""
    body: int
    """The index of the first row below the header."""
    warnings: list[str]
    start: int
    """The index of the header's first row."""

    @property
    def options(self) -> dict[str, str | int]:
        return {"skip_rows": self.start, "header_rows": self.body - self.start}


def find_header(rows: list[Row], options: ReadOptions) -> HeaderLayout:
    """`rows` holds cells without outer spaces. Rejects a header that is missing or doubled."""
    used = [i for i in range(options.skip_rows or 0, len(rows)) if any(rows[i])]
    if not used:
        raise build_empty_error()
    count = 1 if options.header_rows is None else options.header_rows
    settled = options.skip_rows is not None or count == 0
    start = used[0] if settled else _find_header_start(rows, used, count)
    if options.header_rows is None:
        _check_single_header(rows, start, used[0])
    if count:
        names = _join_header_rows(rows[start : start + count])
    else:
        names = [""] * max(len(row) for row in rows[start:])
    warnings = []
    if start > used[0]:
        warnings.append(
            f"The header was found in row {start + 1} of the file, and the rows above it were "
            "left out. If that is wrong, set `skip_rows`."
        )
    if options.header_rows is None and all(map(is_value, names)):
        warnings.append("The column names are numbers. If they are data, set `header_rows` to 0.")
    return HeaderLayout(names, start + count, warnings, start)


def _count_filled(row: Row) -> int:
    return len(row) - row.count("")


def _get_cell(row: Row, index: int) -> str:
    return row[index] if index < len(row) else ""


def _is_word(cell: str) -> bool:
    return (
        not is_value(cell) and normalise_text(cell) not in MISSING_TOKENS and cell.strip("*-") != ""
    )


class _RowComparison:
    """A comparison of one row with the rows below it."""

    def __init__(self, rows: list[Row], index: int) -> None:
        self.row = rows[index]
        self.below = [row for row in rows[index + 1 :] if any(row)]
        over_values = {i: cell for i, cell in enumerate(self.row) if self._has_values_below(i)}
        self.words = {index: cell for index, cell in over_values.items() if _is_word(cell)}
        self.values = [cell for cell in over_values.values() if is_value(cell)]

    def _has_values_below(self, index: int) -> bool:
        column = (_get_cell(row, index) for row in self.below[:_TYPING_ROWS])
        cells = list(islice(filter(None, column), 8))
        return any(map(is_value, cells[:4])) and 2 * sum(map(_is_word, cells)) < len(cells)

    def is_repeated_below(self, index: int) -> bool:
        return any(_get_cell(row, index) == self.row[index] for row in self.below)

    def is_header(self) -> bool:
        """Conclusive only where there are numbers or dates below."""
        return bool(self.words) and not self.values

    def is_data(self) -> bool:
        if self.words and len(self.words) * 4 >= len(self.values):
            return False
        if self.values:
            return not self._are_values_names()
        filled = [index for index, cell in enumerate(self.row) if cell]
        return len(filled) > 1 and all(self.is_repeated_below(index) for index in filled)

    def _are_values_names(self) -> bool:
        """Positions as pandas writes them, or a rising run: items, years, days, wavelengths."""
        cells = self.values
        if cells == [str(position) for position in range(len(cells))]:
            return True
        try:
            numbers = [float(cell) for cell in cells]
        except ValueError:
            return len(cells) > 2 and cells == sorted(set(cells)) and all("-" in c for c in cells)
        if len(numbers) < 2 or any(after <= before for before, after in pairwise(numbers)):
            return False
        items = numbers == list(range(1, len(numbers) + 1)) and any(map(_is_word, self.row))
        years = all(1900 <= number <= 2100 for number in numbers)
        return items or years or len(numbers) >= 8


def _find_header_start(rows: list[Row], used: list[int], count: int) -> int:
    usual_length = Counter(len(rows[i]) for i in used).most_common(1)[0][0]
    regular = [i for i in used if len(rows[i]) == usual_length]
    widest = max(_count_filled(rows[i]) for i in regular)
    full = [i for i in used if 2 * _count_filled(rows[i]) > widest]
    start = full[0]
    # Commas split a title too, but seldom into as many cells as the table has.
    if _count_filled(rows[start]) != usual_length != len(rows[start]):
        first_regular = next(i for i in regular if i in full)
        start = first_regular if _RowComparison(rows, first_regular).is_header() else start
    # Notes such as `Exported,2024-01-31` can fill most of a narrow table's row.
    after_empty_row = next((i for i in full[1:20] if i - 1 not in used), None)
    if after_empty_row is not None and _count_filled(rows[start]) < max(
        3, _count_filled(rows[after_empty_row])
    ):
        is_new = rows[after_empty_row] != rows[start]
        start = (
            after_empty_row
            if is_new and _RowComparison(rows, after_empty_row).is_header()
            else start
        )
    if start - 1 not in used:
        return start
    # A header with many blank names looks like a title, but leaves data where names should be.
    last = min(start + count - 1, len(rows) - 1)
    if count > 1:
        return start - (any(map(is_value, rows[last])) or _RowComparison(rows, last).is_data())
    could_name = len(rows[start - 1]) >= usual_length or _count_filled(rows[start - 1]) > 1
    return start - (could_name and _RowComparison(rows, last).is_data())


def _check_single_header(rows: list[Row], start: int, first_used: int) -> None:
    header = _RowComparison(rows, start)
    if header.is_data():
        raise build_ambiguity_error(
            "header_rows",
            f"Row {start + 1} of the file looks like data, not like column names. Set "
            "`header_rows` to 0 if the file has no header, or to 1 if this is its header.",
        )
    if start > first_used and _is_continued_above(header.row, rows[start - 1]):
        start -= 1
    elif not (
        start + 2 < len(rows) and _is_continued_below(header.row, _RowComparison(rows, start + 1))
    ):
        return
    raise build_ambiguity_error(
        "header_rows",
        f"Rows {start + 1} and {start + 2} of the file both look like a header. Set `header_rows` "
        f"to 2 to join them, or to 1 if one is data; `skip_rows` leaves out rows above the header.",
    )


def _is_continued_above(header: Row, above: Row) -> bool:
    """Whether the header needs the group names above it to distinguish its columns."""
    if len(above) != len(header):
        return False
    names = [name for name in header if name]
    names_empty_cell = any(cell and not _get_cell(header, i) for i, cell in enumerate(above) if i)
    return names_empty_cell or (_count_filled(above) > 1 and len(set(names)) < len(names))


def _is_continued_below(header: Row, second: _RowComparison) -> bool:
    if second.values:
        return False
    new_words = {
        word for index, word in second.words.items() if not second.is_repeated_below(index)
    }
    if len(new_words) > 1 or any(map(_UNIT.fullmatch, new_words)):
        return True
    unnamed = [i for i, cell in enumerate(second.row) if i and cell and not _get_cell(header, i)]
    return bool(unnamed) and all(
        _is_word(second.row[i]) and (second.words or len(unnamed) > 1) for i in unnamed
    )


def _join_header_rows(header: list[Row]) -> list[str]:
    """One name for each column. A merged cell above covers the names to its right."""
    width = max(map(len, header))
    parts: list[list[str]] = [[] for _ in range(width)]
    for row in header:
        merged_name = ""
        for index in range(width):
            covered = row is not header[-1] and _get_cell(header[-1], index)
            merged_name = _get_cell(row, index) or (merged_name if covered else "")
            if merged_name:
                parts[index].append(merged_name)
    return [" ".join(part) for part in parts]
