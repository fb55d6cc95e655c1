"""Prints a long dataset's variables."""

from kinfill.cli.terminal import MAX_LINES, describe_overflow, print_stdout, print_table
from kinfill.schemas.datasets import Dataset


def print_variables(dataset: Dataset) -> None:
    if (long := dataset.long) is None:
        return
    print_stdout(f"It has a row per measurement: of '{long.variable}', in '{long.value}'.")
    rows = (
        (v.name, v.type, f"{v.count:,}", f"{v.missing:,}", v.unit, v.label)
        for v in dataset.variables[:MAX_LINES]
    )
    print_table(("variable", "type", "values", "missing", "unit", "label"), rows)
    for line in describe_overflow(len(dataset.variables)):
        print_stdout(line)
