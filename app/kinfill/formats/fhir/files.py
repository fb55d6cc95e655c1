"""Streams the resources of a file: JSON or NDJSON, plain, gzipped or in a zip."""

import codecs
import gzip
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple

from kinfill.errors import LimitExceededError
from kinfill.formats.fhir.documents import split_document
from kinfill.formats.options import Limits
from kinfill.formats.raw_table import translate_parser_errors

MAX_ARCHIVE_FILES = 200_000

_HEAD_BYTES, _BLOCK_BYTES = 2**16, 2**20
_FHIR = re.compile(
    rb'"resourceType"\s*:\s*"(?:Observation|Bundle|Patient|DiagnosticReport|Encounter|Condition|'
    rb"Procedure|Specimen|Provenance|OperationOutcome|Immunization|Medication[A-Za-z]*|Claim|"
    rb'AllergyIntolerance|CarePlan|Organization|Practitioner|DocumentReference)"'
)
_JSON_START = re.compile(rb"\s*[{\[]")
# A pretty-printed resource never has an object at the start of its second line.
_TWO_LINES = re.compile(rb"\s*\{[^\n]*[^\s\[,{:]\s*\n\{")
_UTF16_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE


class Block(NamedTuple):
    """Consecutive lines of NDJSON, or a part of a JSON document as `split_document` cuts it."""

    file_number: int | None
    """In an archive, from 1. A file's name may be a patient's."""
    first_line: int | None
    """None for a document of several lines."""
    items: list[bytes]
    kind: Literal["lines", "part", "end"]


def is_fhir_file(path: Path, *, archives_only: bool) -> bool:
    """A damaged file is left to the reader of its apparent format, which names the cause."""
    with suppress(Exception), path.open("rb") as file:
        if not _is_zip(file):
            return not archives_only and _is_fhir(_decompress(file).read(_HEAD_BYTES))
        with zipfile.ZipFile(file) as archive:
            if "[Content_Types].xml" in archive.namelist():
                return False
            members = map(archive.open, _list_members(archive)[:100])
            return any(_is_fhir(_decompress(member).read(_HEAD_BYTES)) for member in members)
    return False


class FhirFile:
    def __init__(self, path: Path, limits: Limits) -> None:
        self._path, self._limits = path, limits
        self._size = 0
        self.skipped_file_count = 0

    def iter_blocks(self) -> Iterator[Block]:
        blocks = self._iter_all_blocks()
        while True:
            with translate_parser_errors("zip or gzip"):
                block = next(blocks, None)
            if block is None:
                return
            yield block

    def _iter_all_blocks(self) -> Iterator[Block]:
        with ExitStack() as stack:
            file = stack.enter_context(self._path.open("rb"))
            if not _is_zip(file):
                yield from self._iter_file_blocks(file, None)
                return
            archive = stack.enter_context(zipfile.ZipFile(file))
            members = _list_members(archive)
            if len(members) > MAX_ARCHIVE_FILES:
                raise LimitExceededError(f"A zip may hold {MAX_ARCHIVE_FILES:,} files.")
            for number, member in enumerate(members, start=1):
                with archive.open(member) as stream:
                    yield from self._iter_file_blocks(stream, number)

    def _iter_file_blocks(self, file: Any, number: int | None) -> Iterator[Block]:
        chunks = self._iter_chunks(_decompress(file))
        head = next(chunks, b"")
        if number is not None and not _is_resource_file(head[:_HEAD_BYTES]):
            self.skipped_file_count += bool(head)
            return
        if not _TWO_LINES.match(head):
            first_line = None if b"\n" in head.strip() else 1
            end, head = yield from split_document(
                head, chunks, lambda part: Block(number, first_line, [part], "part")
            )
            if first_line is None:  # anything more makes it invalid
                end += next((text for text in chain([head], chunks) if text.strip()), b"")
            yield Block(number, first_line, [end], "end")
            if first_line is None:
                return
        line_number = 1
        for lines in _iter_lines(chain([head], chunks)):
            yield Block(number, line_number, lines, "lines")
            line_number += len(lines)

    def _iter_chunks(self, stream: Any) -> Iterator[bytes]:
        """As UTF-8. It stops at the limit on decompressed bytes."""
        chunk = stream.read(_BLOCK_BYTES)
        decoder = codecs.getincrementaldecoder("utf-16")() if chunk[:2] in _UTF16_MARKS else None
        chunk = chunk.removeprefix(codecs.BOM_UTF8)
        while chunk:
            self._size += len(chunk)
            self._limits.check_bytes(self._size)
            yield decoder.decode(chunk).encode() if decoder else chunk
            chunk = stream.read(_BLOCK_BYTES)


def _iter_lines(chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
    unfinished: list[bytes] = []
    for chunk in chain(chunks, [b"\n"]):
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = b"".join([*unfinished, lines[0]])
            unfinished.clear()
            yield lines
        unfinished.append(rest)


def _is_zip(file: io.BufferedReader) -> bool:
    return file.peek(4).startswith(b"PK\x03\x04")


def _list_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """Without directories, and without the resource forks that macOS adds."""
    members = archive.infolist()
    return [m for m in members if not m.is_dir() and not m.filename.startswith("__MACOSX/")]


def _decompress(file: Any) -> Any:
    return gzip.open(file) if file.peek(2).startswith(b"\x1f\x8b") else file


def _to_utf8(head: bytes) -> bytes:
    if head.startswith(_UTF16_MARKS):
        return head.decode("utf-16", "ignore").encode()
    return head.removeprefix(codecs.BOM_UTF8)


def _is_fhir(head: bytes) -> bool:
    return _is_resource_file(head) and _FHIR.search(_to_utf8(head)) is not None


def _is_resource_file(head: bytes) -> bool:
    """An export's manifest and log are JSON too, but hold no resource."""
    head = _to_utf8(head)
    return _JSON_START.match(head) is not None and b'"resourceType"' in head
