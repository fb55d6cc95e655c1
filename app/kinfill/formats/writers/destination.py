"""The output file: its format, and its atomic replacement."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from kinfill.errors import InvalidInputError, KinfillError
from kinfill.formats.options import OutputFormat

_FORMATS: dict[str, OutputFormat] = {
    ".csv": "csv",
    ".parquet": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".xlsx": "xlsx",
}


def infer_output_format(path: Path) -> OutputFormat:
    if path.name.lower().endswith(".fhir.ndjson"):
        return "fhir"
    if path.suffix.lower() not in _FORMATS:
        raise InvalidInputError(f"The output's name must end in one of {', '.join(_FORMATS)}.")
    return _FORMATS[path.suffix.lower()]


@contextmanager
def open_atomic_output(path: Path) -> Iterator[BinaryIO]:
    """Opened before the work, so a bad path fails early, and renamed only on success."""
    if path.exists() and not path.is_file():
        raise InvalidInputError(f"{path} is not a regular file, so it cannot be replaced.")
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        with partial.open("xb") as sink:
            try:
                if path.exists():  # a private file stays private
                    partial.chmod(path.stat().st_mode)
                yield sink
                sink.close()
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        failed_path = path if error.filename in (None, str(partial)) else error.filename
        raise KinfillError(f"{failed_path}: {error.strerror}.") from None
