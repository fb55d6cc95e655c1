"""Compiles kernels with numba, and caches the machine code where a read-only install can write."""

import hashlib
import os
import re
import warnings
from collections.abc import Callable
from functools import cache, singledispatch
from importlib.resources import files
from pathlib import Path
from typing import Any, Protocol, cast

import numba
import numpy as np
from numba.extending import overload

_SOURCE_ROOT = Path(str(files("kinfill")))
_IMPORT = re.compile(r"^from kinfill\.([\w.]+) import", re.MULTILINE)
# Sums may be reordered so that loops vectorise. NaN marks a missing value, so it keeps its meaning.
_FAST_MATH = {"reassoc", "contract", "nsz"}
_COMMON_OPTIONS = {"error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}
_KERNEL_OPTIONS = {"_nrt": False, "no_cpython_wrapper": True, "forceinline": True}

# Kernels are compiled once per set of argument types, so integers are passed in one width.
as_int = cast(Callable[[Any], int], np.int64)

if numba.config.DISABLE_JIT:  # hashes wrap around, which only the interpreter warns of
    warnings.filterwarnings("ignore", "overflow encountered", module=r"kinfill\.engine\.core")


def get_cache_directory() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser())
    return Path(os.environ.get("KINFILL_CACHE_DIR") or home / "kinfill")


def compile_entry[Function: Callable[..., object]](function: Function) -> Function:
    """A kernel that Python calls. It may allocate, and it releases the GIL."""
    return _compile_function(function, nogil=True)


def compile_brief_entry[Function: Callable[..., object]](function: Function) -> Function:
    """An entry that keeps the GIL: for one record, regaining it would cost more than the call."""
    return _compile_function(function)


def compile_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """A kernel that only other kernels may call. Leaving out Python's wrapper halves compiling.

    It allocates nothing, which avoids a reference count for every array that it touches. It is
    inlined, as a call would copy every member of every named tuple that it takes. It must not
    return an array to an entry, which would release a reference that was never taken.
    """
    return _compile_function(function, **_KERNEL_OPTIONS)


def compile_polymorphic[Function: Callable[..., object]](function: Function) -> Function:
    """A kernel that calls a generic one. It is not cached: its imports omit the implementations.

    It is inlined before compiling, which spares optimising its callees once more.
    """
    return cast(
        Function, numba.njit(inline="always", **_COMMON_OPTIONS, **_KERNEL_OPTIONS)(function)
    )


class GenericKernel[**Parameters, Result](Protocol):
    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result: ...

    def register[Function](self, struct_type: type) -> Callable[[Function], Function]: ...


def compile_generic[**Parameters, Result](
    default: Callable[Parameters, Result],
) -> GenericKernel[Parameters, Result]:
    """`functools.singledispatch` on a named tuple's class, resolved at compile time."""
    generic = singledispatch(default)

    def select_implementation(*argument_types: Any) -> Callable[..., Result]:
        return generic.dispatch(argument_types[0].instance_class)

    overload(generic, _COMMON_OPTIONS | _KERNEL_OPTIONS, strict=False)(select_implementation)
    return cast(GenericKernel[Parameters, Result], generic)


def skip_dispatch[Function: Callable[..., object]](function: Function) -> Function:
    """An entry that, once compiled, skips the lookup of its arguments' types.

    That lookup takes 10 µs for a whole model. Callers must always pass the very same types.
    """
    direct: list[Callable[..., object]] = []

    def call_function(*arguments: object) -> object:
        if direct:
            return direct[0](*arguments)
        result = function(*arguments)
        compiled = getattr(function, "overloads", {})  # absent under NUMBA_DISABLE_JIT
        direct.extend(signature.entry_point for signature in compiled.values())
        return result

    return cast(Function, call_function)


def _compile_function[Function: Callable[..., object]](
    function: Function, **options: bool
) -> Function:
    previous_directory = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(get_cache_directory() / _compute_fingerprint(function.__module__))
    try:
        return cast(Function, numba.njit(cache=True, **_COMMON_OPTIONS, **options)(function))
    finally:
        numba.config.CACHE_DIR = previous_directory


@cache
def _compute_fingerprint(module: str) -> str:
    """Of a module and all that it imports: numba alone misses a change in a kernel's callees."""
    path = _SOURCE_ROOT.joinpath(*module.split(".")[1:]).with_suffix(".py")
    source = path.read_text(encoding="utf-8")  # a missing file must fail, not hash as empty
    imported = [_compute_fingerprint(f"kinfill.{name}") for name in _IMPORT.findall(source)]
    return hashlib.sha256("".join([source, *imported]).encode()).hexdigest()[:16]
