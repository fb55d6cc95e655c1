"""CSV and its relatives. The first lines decide the separator and the header."""

import re
from collections import Counter
from itertools import islice

from kinfill.formats.options import Limits, ReadOptions
from kinfill.formats.raw_table import RawTable
from kinfill.formats.readers.delimited.body import Body, read_well_formed
from kinfill.formats.readers.delimited.lines import (
    MAX_LINE,
    check_quotes,
    read_leniently,
    split_cells,
    split_lines,
)
from kinfill.formats.readers.header import SAMPLE_ROWS, Row, find_header
from kinfill.formats.readers.trimming import trim_body

# The rarer a character is inside cells, the earlier it wins a tie.
_SEPARATORS = "\t;|,"
_SAMPLE_CHARACTERS, _MIN_SAMPLE_LINES = 200_000, 40
_SEPARATOR_LINE = re.compile(r'"?sep=([\t;|,:])"?[ \t]*(?:\r\n?|\n)', re.IGNORECASE)


def read_delimited(text: str, options: ReadOptions, limits: Limits) -> RawTable:
    stated = _SEPARATOR_LINE.match(text)
    start = stated.end() if stated else 0
    head = _read_head(text, start, options.skip_rows or 0)
    separator = options.separator or (stated[1] if stated else _find_separator(head))
    separator = "\t" if separator == "tab" else separator
    rows, line_counts = _split_sample(head, separator)
    limits.check_shape(0, max(map(len, rows), default=0))
    header_layout = find_header(rows, options)
    header_lines = line_counts[min(header_layout.body, len(rows))]
    start += sum(map(len, head[:header_lines]))
    body = Body(text, start, _find_body_end(text, separator, options))
    width = len(header_layout.names)

    warnings: list[str] = []
    frame = read_well_formed(body, width, separator, limits)
    if frame is None:
        first_line = header_lines + 1 + bool(stated)
        frame = read_leniently(body.copy(), width, separator, first_line, limits, warnings)
    frame, trimmed = trim_body(frame, header_layout, options)
    if frame.width == 1 and options.separator is None:
        warnings.append("The file was read as one column. If it has more, set `separator`.")
    used = header_layout.options | {"separator": "tab" if separator == "\t" else separator}
    return RawTable(frame, trimmed + warnings, separator=separator, options=used)


def _read_head(text: str, start: int, skipped: int) -> list[str]:
    lines, size, quotes = [], 0, 0
    for line in islice(split_lines(text, start), skipped + 10 * SAMPLE_ROWS):
        lines.append(line)
        size += len(line)
        quotes += line.count('"')
        count = len(lines) - skipped
        enough = count >= (_MIN_SAMPLE_LINES if size > _SAMPLE_CHARACTERS else SAMPLE_ROWS)
        if (enough and quotes % 2 == 0) or size > MAX_LINE:
            break
    return lines


def _find_separator(lines: list[str]) -> str:
    """The one that splits most lines, and most evenly."""

    def score_separator(separator: str) -> float:
        if not any(separator in line for line in lines):
            return 0.0
        widths = [len(row) for row in split_cells(lines, separator) if "".join(row).strip()]
        split = Counter(width for width in widths if width > 1)
        if not split or (2 * split.total() < len(widths) and min(widths[-2:]) == 1):
            return 0.0
        return (split.total() + max(split.values())) / len(widths)

    score, _, separator = max((score_separator(s), -rank, s) for rank, s in enumerate(_SEPARATORS))
    return separator if score else ","


def _split_sample(lines: list[str], separator: str) -> tuple[list[Row], list[int]]:
    """The rows, and the number of lines above each and above the end."""
    reader = split_cells(lines, separator)
    rows: list[Row] = []
    line_counts = [0]
    for row in reader:
        if not rows:
            check_quotes(lines[: reader.line_num], separator, 1)
        rows.append(list(map(str.strip, row)))
        line_counts.append(reader.line_num)
    return rows, line_counts


def _find_body_end(text: str, separator: str, options: ReadOptions) -> int:
    """Spreadsheets save rows that were once used, up to a million, as bare separators."""
    padding = "\r\n" if options.keep_empty_rows else "\r\n\x1a " + separator
    end = len(text)
    while end and not (kept := text[max(0, end - 4096) : end].rstrip(padding)):
        end = max(0, end - 4096)
    end = max(0, end - 4096) + len(kept) if end else 0
    line_end = re.compile("[\r\n]").search(text, end)
    return line_end.start() if line_end else len(text)
