"""Passes a model to a kernel as one pointer. Unpacking its arrays would take 10 µs a call."""

from dataclasses import dataclass
from typing import Any

import numba
from numba.experimental import structref

from kinfill.engine.core.jit import compile_entry


@dataclass
class Handle[Value]:
    """Only kernels may read `value`. This class itself is used under NUMBA_DISABLE_JIT."""

    value: Value


class _CompiledHandle(structref.StructRefProxy):  # type: ignore[misc]
    pass


@structref.register
class _HandleType(numba.types.StructRef):  # type: ignore[misc]
    pass


structref.define_constructor(Handle, _HandleType, ["value"])
structref.define_boxing(_HandleType, _CompiledHandle)


@compile_entry
def create_handle(value: Any) -> Handle[Any]:
    return Handle(value)
