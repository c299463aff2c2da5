"""Explicit vectors and raw pointers for Numba kernels.

LLVM splits a wide vector over as many registers as the processor needs, so one kernel serves AVX2,
AVX-512 and NEON, and float32 as well as float64. Widths are given in bytes. Nothing is bounds-checked.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from sparseloom.core.simd.caching import cached
from sparseloom.core.simd.emission import (
    VectorType,
    as_bits,
    call_llvm,
    compare,
    fold,
    lanewise,
    pick_larger,
    pick_smaller,
)
from sparseloom.core.simd.target import FEATURES

Pointer = Any
Vector = Any

NARROW = 32
LINE = 64  # of the cache
WIDE = 256  # eight AVX2 registers: enough independent sums to hide the latency of a multiply-add
PANEL = 128 if "avx512f" in FEATURES else 64


# Counting references to arrays would put atomic operations into inner loops.
_OPTIONS = {"error_model": "numpy", "_nrt": False}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, cache on disk and run without the GIL."""
    return cached(numba.njit(nogil=True, **_OPTIONS)(function))


def allocating_kernel(function: Callable[..., Any]) -> Any:
    """The same for a function that makes arrays."""
    return cached(numba.njit(nogil=True, error_model="numpy")(function))


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line; a load across two lines costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(array.shape, array.dtype)
    copy[:] = array
    return copy


@intrinsic
def at(_: Any, base: Any, offset: Any) -> Any:
    """Pointer to element `offset` of a C-contiguous array, or that far past another pointer."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = values[0]
        if isinstance(base, types.Array):
            start = context.make_array(base)(context, builder, start).data
        return builder.gep(start, [values[1]])

    return types.CPointer(base.dtype)(base, types.intp), generate


@intrinsic
def view_as(_: Any, pointer: Any, dtype: Any) -> Any:
    kind = types.CPointer(dtype.instance_type)
    return kind(pointer, dtype), lambda context, builder, _, values: builder.bitcast(
        values[0], context.get_value_type(kind)
    )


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
        return builder.load(builder.bitcast(address, context.get_value_type(kind).as_pointer()), align=1)

    return kind(pointer, types.intp, size), generate


@intrinsic
def store(_: Any, pointer: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.gep(values[0], [values[1]])
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=1)

    return types.void(pointer, types.intp, vector), generate


def _request_lines(size: int, locality: int, pointer: Any) -> Any:
    """Signature and code of a prefetch of `size` bytes. Any address is allowed."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start, word = builder.bitcast(builder.gep(values[0], [values[1]]), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        request = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(0, size, LINE):
            builder.call(request, [builder.gep(start, [word(line)]), word(0), word(locality), word(1)])

    return types.void(pointer, types.intp), generate


@intrinsic
def prefetch(_: Any, pointer: Any, offset: Any) -> Any:
    """Ask for one wide vector to be brought into the first-level cache."""
    return _request_lines(WIDE, 3, pointer)


@intrinsic
def prefetch_line(_: Any, pointer: Any, offset: Any) -> Any:
    """Ask for one line to be brought into the second-level cache."""
    return _request_lines(LINE, 2, pointer)


@intrinsic
def keep_scalar(_: Any) -> Any:
    """In a short loop that gathers or scatters, which LLVM would make slower by vectorising it."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return types.void(), generate


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    return lanewise((a, b, c), lambda builder, *vectors: call_llvm(builder, "fmuladd", *vectors))


@intrinsic
def with_lane(_: Any, a: Any, lane: Any, value: Any) -> Any:
    """`a`, but for `value` in this lane, if it has one."""

    def emit(builder: Any, x: Any, place: Any, new: Any) -> Any:
        return builder.select(compare(builder, "==", x.type(list(range(x.type.count))), place), new, x)

    return lanewise((a, lane, value), emit)


@intrinsic
def magnitude(_: Any, a: Any) -> Any:
    if isinstance(a.dtype, types.Integer):
        return lanewise((a,), lambda builder, x: pick_larger(builder, x, builder.neg(x)))
    return lanewise((a,), lambda builder, x: call_llvm(builder, "fabs", x))


@intrinsic
def inverse_root(_: Any, a: Any, least: Any) -> Any:
    """1 / √a, or 0 where `a` is not above `least`."""

    def emit(builder: Any, x: Any, limit: Any) -> Any:
        root = builder.fdiv(x.type([1] * x.type.count), call_llvm(builder, "sqrt", x))
        return builder.select(builder.fcmp_ordered(">", x, limit), root, x.type(None))

    return lanewise((a, least), emit)


@intrinsic
def shrink(_: Any, a: Any, threshold: Any) -> Any:
    """Soft thresholding."""
    return lanewise(
        (a, threshold),
        lambda builder, x, t: builder.fsub(x, pick_smaller(builder, pick_larger(builder, x, builder.fneg(t)), t)),
    )


@intrinsic
def dot(_: Any, a: Any, b: Any) -> Any:
    add = partial(ir.IRBuilder.fadd, flags=["contract"])
    return lanewise((a, b), lambda builder, x, y: fold(builder, builder.fmul(x, y, flags=["contract"]), add), a.dtype)


@intrinsic
def total(_: Any, a: Any) -> Any:
    return lanewise((a,), lambda builder, x: fold(builder, x, _add), a.dtype)


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    return lanewise((a, b), pick_larger)


@intrinsic
def largest(_: Any, a: Any) -> Any:
    return lanewise((a,), lambda builder, x: fold(builder, x, pick_larger), a.dtype)


@intrinsic
def equal_bits(_: Any, a: Any, b: Any) -> Any:
    """An integer with bit i set where lane i of `a` equals `b`."""
    return lanewise((a, b), lambda builder, x, y: as_bits(builder, builder.fcmp_ordered("==", x, y)), types.int64)


@intrinsic
def at_least_bits(_: Any, a: Any, b: Any) -> Any:
    return lanewise((a, b), lambda builder, x, y: as_bits(builder, compare(builder, ">=", x, y)), types.int64)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest set bit."""
    return types.int64(bits), lambda context, builder, signature, values: builder.cttz(values[0], ir.IntType(1)(0))


@intrinsic
def high_product(_: Any, a: Any, b: Any) -> Any:
    """a * b / 65536 for int16, rounded down: one instruction a register on x86."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        double = ir.VectorType(ir.IntType(32), x.type.count)
        product = builder.mul(builder.sext(x, double), builder.sext(y, double))
        return builder.trunc(builder.lshr(product, double([16] * x.type.count)), x.type)

    return lanewise((a, b), emit)


@intrinsic
def to_short(_: Any, a: Any) -> Any:
    """The nearest int16."""
    kind = VectorType(types.int16, 2 * a.lanes)

    def emit(builder: Any, x: Any, least: Any, most: Any) -> Any:
        rounded = call_llvm(builder, "rint", pick_smaller(builder, pick_larger(builder, x, least), most))
        whole = builder.fptosi(rounded, ir.VectorType(ir.IntType(32), a.lanes))
        return builder.trunc(whole, ir.VectorType(ir.IntType(16), a.lanes))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, values[0], *(values[0].type([limit] * a.lanes) for limit in (-(2.0**15), 2.0**15 - 1)))

    return kind(a), generate


@intrinsic
def to_single(_: Any, a: Any) -> Any:
    """From integers."""
    kind = VectorType(types.float32, 4 * a.lanes)
    return kind(a), lambda context, builder, signature, values: builder.sitofp(values[0], context.get_value_type(kind))


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.add(a, b) if isinstance(a.type.element, ir.IntType) else builder.fadd(a, b)


def _define_operator(symbol: Any, emit: Callable[..., Any]) -> None:
    apply = intrinsic(lambda _, a, b: lanewise((a, b), emit))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, VectorType) else None)


_define_operator(operator.add, _add)
_define_operator(operator.mul, ir.IRBuilder.fmul)
