"""A small array on the stack, which the compiler keeps in vector registers."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from kinfill.engine.core.arrays import Array

REGISTER_SIZE = 64


def allocate_registers() -> Array:
    """REGISTER_SIZE float32 values. A kernel may only index them, and only until it returns."""
    return np.empty(REGISTER_SIZE, np.float32)


def _type_allocation(typing_context: Any) -> tuple[Any, Any]:
    def emit_allocation(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(types.float32), REGISTER_SIZE)

    return types.CPointer(types.float32)(), emit_allocation


_allocate_on_stack = intrinsic(_type_allocation)
# Inlined, so that the memory is in the caller's frame.
overload(allocate_registers, inline="always")(lambda: lambda: _allocate_on_stack())
