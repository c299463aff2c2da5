"""Explicit vectors and raw pointers for Numba kernels.

LLVM splits a wide vector over as many registers as the processor needs, so one kernel serves AVX2,
AVX-512 and NEON, and float32 as well as float64. Widths are given in bytes. Nothing is bounds-checked.
"""

import hashlib
import logging
import operator
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import caching, cgutils, serialize
from numba.extending import intrinsic, models, overload, register_model

from sparseloom.core.files import write_bytes

Pointer = Any
Vector = Any

NARROW = 32
WIDE = 256  # eight AVX2 registers: enough independent sums to hide the latency of a multiply-add
PANEL = 128 if binding.get_host_cpu_features().get("avx512f") else 64

# Numba's cache notices edits to a kernel's own file only, and kernels inline these as well.
_INLINED = [*sorted(Path(__file__).parent.glob("*.py")), Path(__file__).parents[2] / "coding/screening.py"]
_REVISION = hashlib.sha256(b"".join(path.read_bytes() for path in _INLINED)).hexdigest()[:8]


class _CacheFiles:
    """A file for each compiled signature, named for all that it depends on.

    Numba's own are numbered in a shared index, so two processes can file one signature's code under another's.
    """

    def __init__(self, folder: str, function: Callable[..., Any]) -> None:
        self._folder, self._function = Path(folder), function
        self._source = hashlib.sha256(Path(function.__code__.co_filename).read_bytes()).hexdigest()

    def _path(self, key: Any) -> Path:
        name = hashlib.sha256(repr((key, self._source, numba.__version__, sys.version)).encode()).hexdigest()[:24]
        return self._folder / f"{self._function.__qualname__}-{name}.nbc"

    def load(self, key: Any) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError):  # it is compiled again
            return pickle.loads(self._path(key).read_bytes())

    def save(self, key: Any, compiled: Any) -> None:
        write_bytes(self._path(key), serialize.dumps(compiled))


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CacheFiles(self.cache_path, function)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk costs the next process only time
            super().save_overload(signature, compiled)


@cache
def _say_uncached() -> None:
    logging.getLogger(__name__).warning("Kernels are compiled at every start: set NUMBA_CACHE_DIR to a writable folder")


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, cache on disk and run without the GIL."""
    function.__qualname__ += f"_{_REVISION}"
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    try:
        dispatcher._cache = _Cache(function)
    except RuntimeError:  # Numba found no folder that it can write
        _say_uncached()
    return dispatcher


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line; a load across two lines costs double."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


class VectorType(types.Type):
    def __init__(self, dtype: Any, size: int) -> None:
        self.dtype, self.lanes = dtype, size * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {self.lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.lanes))


def _indices(lanes: list[int]) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, _indices(lanes))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, kind: VectorType) -> Any:
    if isinstance(given, VectorType):
        return value
    blank = ir.Constant(context.get_value_type(kind), ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, given, kind.dtype), ir.IntType(32)(0))
    return _shuffle(builder, first, [0] * kind.lanes)


def _llvm(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    suffix = f"v{kind.count}{kind.element.intrinsic_name}"
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), vectors)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _lanewise(operands: tuple[Any, ...], emit: Callable[..., Any], result: Any = None) -> Any:
    """Signature and code of an operation on vectors; scalars among the operands are broadcast."""
    kind = next(operand for operand in operands if isinstance(operand, VectorType))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_as_vector(context, builder, *pair, kind) for pair in zip(values, operands)))

    return (result or kind)(*operands), generate


def _fold(builder: Any, vector: Any, combine: Callable[..., Any]) -> Any:
    while (half := vector.type.count // 2) > 0:
        low, high = list(range(half)), list(range(half, 2 * half))
        vector = combine(builder, _shuffle(builder, vector, low), _shuffle(builder, vector, high))
    return builder.extract_element(vector, ir.IntType(32)(0))


def _bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), ir.IntType(64))


@intrinsic
def at(_: Any, base: Any, offset: Any) -> Any:
    """Pointer to element `offset` of a C-contiguous array, or that far past another pointer."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = values[0]
        if isinstance(base, types.Array):
            start = context.make_array(base)(context, builder, start).data
        return builder.gep(start, [values[1]])

    return types.CPointer(base.dtype)(base, types.intp), generate


@intrinsic(prefer_literal=True)
def lanes(_: Any, pointer: Any, size: Any) -> Any:
    """How many of the pointer's elements fill `size` bytes."""
    count = VectorType(pointer.dtype, size.literal_value).lanes
    return types.intp(pointer, size), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic(prefer_literal=True)
def zeros(_: Any, pointer: Any, size: Any) -> Any:
    kind = VectorType(pointer.dtype, size.literal_value)
    return kind(pointer, size), lambda context, *_: ir.Constant(context.get_value_type(kind), None)


@intrinsic(prefer_literal=True)
def load(_: Any, pointer: Any, offset: Any, size: Any) -> Any:
    kind = VectorType(pointer.dtype, size.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.gep(values[0], [values[1]])
        return builder.load(builder.bitcast(address, context.get_value_type(kind).as_pointer()), align=4)

    return kind(pointer, types.intp, size), generate


@intrinsic
def store(_: Any, pointer: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.gep(values[0], [values[1]])
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=4)

    return types.void(pointer, types.intp, vector), generate


@intrinsic
def prefetch(_: Any, pointer: Any, offset: Any) -> Any:
    """Ask for one wide vector to be brought into the cache. Any address is allowed."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start, word = builder.bitcast(builder.gep(values[0], [values[1]]), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        request = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(0, WIDE, 64):
            builder.call(request, [builder.gep(start, [word(line)]), word(0), word(3), word(1)])

    return types.void(pointer, types.intp), generate


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    return _lanewise((a, b, c), lambda builder, *vectors: _llvm(builder, "fmuladd", *vectors))


@intrinsic
def magnitude(_: Any, a: Any) -> Any:
    return _lanewise((a,), lambda builder, x: _llvm(builder, "fabs", x))


@intrinsic
def inverse_root(_: Any, a: Any, least: Any) -> Any:
    """1 / √a, or 0 where `a` is not above `least`."""

    def emit(builder: Any, x: Any, limit: Any) -> Any:
        root = builder.fdiv(x.type([1] * x.type.count), _llvm(builder, "sqrt", x))
        return builder.select(builder.fcmp_ordered(">", x, limit), root, x.type(None))

    return _lanewise((a, least), emit)


@intrinsic
def shrink(_: Any, a: Any, threshold: Any) -> Any:
    """Soft thresholding."""
    return _lanewise(
        (a, threshold),
        lambda builder, x, t: builder.fsub(x, _smaller(builder, _larger(builder, x, builder.fneg(t)), t)),
    )


@intrinsic
def dot(_: Any, a: Any, b: Any) -> Any:
    add = partial(ir.IRBuilder.fadd, flags=["contract"])
    return _lanewise((a, b), lambda builder, x, y: _fold(builder, builder.fmul(x, y, flags=["contract"]), add), a.dtype)


@intrinsic
def largest(_: Any, a: Any) -> Any:
    return _lanewise((a,), lambda builder, x: _fold(builder, x, _larger), a.dtype)


@intrinsic
def equal_bits(_: Any, a: Any, b: Any) -> Any:
    """An integer with bit i set where lane i of `a` equals `b`."""
    return _lanewise((a, b), lambda builder, x, y: _bits(builder, builder.fcmp_ordered("==", x, y)), types.int64)


@intrinsic
def at_least_bits(_: Any, a: Any, b: Any) -> Any:
    return _lanewise((a, b), lambda builder, x, y: _bits(builder, builder.fcmp_ordered(">=", x, y)), types.int64)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest set bit."""
    return types.int64(bits), lambda context, builder, signature, values: builder.cttz(values[0], ir.IntType(1)(0))


@intrinsic
def interleave(_: Any, a: Any, b: Any) -> Any:
    """a[0], b[0], a[1], b[1], ..."""
    order = [lane // 2 + lane % 2 * a.lanes for lane in range(2 * a.lanes)]
    kind = VectorType(a.dtype, a.lanes * a.dtype.bitwidth // 4)
    return kind(a, b), lambda context, builder, signature, values: builder.shuffle_vector(*values, _indices(order))


@intrinsic
def pair_products(_: Any, a: Any, pair: Any) -> Any:
    """a[2i] * pair[0] + a[2i + 1] * pair[1], from int16 to int32: one instruction a register on x86."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factors = values[0], _shuffle(builder, values[1], [0, 1] * (a.lanes // 2))
        products = builder.mul(*(builder.sext(each, ir.VectorType(ir.IntType(32), a.lanes)) for each in factors))
        return builder.add(*(_shuffle(builder, products, list(range(first, a.lanes, 2))) for first in (0, 1)))

    return VectorType(types.int32, 2 * a.lanes)(a, pair), generate


@intrinsic
def to_single(_: Any, a: Any) -> Any:
    """From integers."""
    kind = VectorType(types.float32, 4 * a.lanes)
    return kind(a), lambda context, builder, signature, values: builder.sitofp(values[0], context.get_value_type(kind))


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.add(a, b) if isinstance(a.type.element, ir.IntType) else builder.fadd(a, b)


def _define_operator(symbol: Any, emit: Callable[..., Any]) -> None:
    apply = intrinsic(lambda _, a, b: _lanewise((a, b), emit))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, VectorType) else None)


_define_operator(operator.add, _add)
_define_operator(operator.mul, ir.IRBuilder.fmul)
