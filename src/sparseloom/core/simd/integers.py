"""Vectors of 8- and 16-bit numbers. Each instruction set has its own code here, and all give the same integers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparseloom.core.simd.emission import (
    VectorType,
    as_bits,
    broadcast,
    call_llvm,
    indices,
    lanewise,
    pick_larger,
    shuffle,
)
from sparseloom.core.simd.target import FEATURES

_ARM = "dotprod" in FEATURES
_REGISTER_BITS = 128 if _ARM else 512 if "avx512bw" in FEATURES else 256
_VNNI = ("avx512vnni" if _REGISTER_BITS == 512 else "avxvnni") in FEATURES

AVAILABLE = _ARM or {"avx2", "f16c", "fma"} <= FEATURES
BYTE_OFFSET = 0 if _ARM else 128  # x86 multiplies unsigned bytes by signed ones
PAIR_LIMIT = 128  # of two neighbouring weights' sum; times 255, it does not saturate 16 bits
LIST_LANES = 32

_BYTE, _SHORT, _WORD = ir.IntType(8), ir.IntType(16), ir.IntType(32)
_SET_BITS = np.argsort(1 - (np.arange(256)[:, None] >> np.arange(8) & 1), kind="stable").astype(np.uint16)


def _width(vector: Any) -> int:
    return int(vector.type.count * vector.type.element.width)


def _viewed(builder: Any, vector: Any, element: Any) -> Any:
    return builder.bitcast(vector, ir.VectorType(element, _width(vector) // element.width))


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), operands)


def _by_register(builder: Any, name: str, element: Any, *vectors: Any) -> Any:
    """Apply an instruction, which yields `element`s, to each register's part of the vectors."""
    count, result = _width(vectors[0]) // _REGISTER_BITS, ir.VectorType(element, _REGISTER_BITS // element.width)
    parts = [np.arange(vector.type.count).reshape(count, -1).tolist() for vector in vectors]
    done = [
        _call(builder, name, result, *(shuffle(builder, *pair) for pair in zip(vectors, part))) for part in zip(*parts)
    ]
    while len(done) > 1:
        order = indices(list(range(2 * done[0].type.count)))
        done = [builder.shuffle_vector(*pair, order) for pair in zip(done[::2], done[1::2])]
    return done[0]


def _x86(instruction: str) -> str:
    return f"x86.avx512.{instruction}.512" if _REGISTER_BITS == 512 else f"x86.avx2.{instruction}"


def starting_sums(weights: np.ndarray) -> np.ndarray:
    """What cancels `BYTE_OFFSET` in `add_byte_products` over (..., quads, 4) weights."""
    sums = np.einsum("...qk->...k", weights, dtype=np.int32, order="C")
    halves = -BYTE_OFFSET * (sums[..., ::2] + sums[..., 1::2])
    return np.asarray(halves.sum(-1, dtype=np.int32) if _VNNI else halves.astype(np.int16).view(np.int32)[..., 0])


@intrinsic
def add_byte_products(_: Any, quad: Any, weights: Any, sums: Any) -> Any:
    """Add to each int32 lane the dot product of four bytes, packed in `quad`, with the lane's four signed bytes.

    AVX2 sums the first two and the last two products apart, in 16 bits that wrap round. So each of these half sums
    must end within int16, weights must keep to `PAIR_LIMIT`, and `settled` gives the result.
    """

    def emit(builder: Any, x: Any, w: Any, total: Any) -> Any:
        if _VNNI:
            return _by_register(builder, f"x86.avx512.vpdpbusd.{_REGISTER_BITS}", _WORD, total, x, w)
        x, w = _viewed(builder, x, _BYTE), _viewed(builder, w, _BYTE)
        if _ARM:
            return _by_register(builder, "aarch64.neon.sdot.v4i32.v16i8", _WORD, total, w, x)
        pairs = _by_register(builder, _x86("pmaddubs.w" if _REGISTER_BITS == 512 else "pmadd.ub.sw"), _SHORT, x, w)
        return _viewed(builder, builder.add(_viewed(builder, total, _SHORT), pairs), _WORD)

    return lanewise((quad, weights, sums), emit)


@intrinsic
def larger_half_sum(_: Any, a: Any) -> Any:
    """Of eight floats, split as `add_byte_products` splits two quads. NaN in either half gives NaN."""

    def emit(builder: Any, x: Any) -> Any:
        for first, second in (([0, 1, 2, 3], [4, 5, 6, 7]), ([0, 2], [1, 3])):
            x = builder.fadd(shuffle(builder, x, first), shuffle(builder, x, second))
        low, high = (builder.extract_element(x, _WORD(lane)) for lane in (0, 1))
        return builder.select(builder.fcmp_unordered("uno", low, low), low, pick_larger(builder, low, high))

    return lanewise((a,), emit, a.dtype)


@intrinsic
def settled(_: Any, sums: Any) -> Any:
    def emit(builder: Any, total: Any) -> Any:
        if _VNNI or _ARM:
            return total
        halves = _viewed(builder, total, _SHORT)
        name = _x86("pmaddw.d" if _REGISTER_BITS == 512 else "pmadd.wd")
        return _by_register(builder, name, _WORD, halves, halves.type([1] * halves.type.count))

    return lanewise((sums,), emit)


@intrinsic
def fraction_of(_: Any, a: Any, b: Any) -> Any:
    """a * b / 2¹⁵, rounded, for int16 above -2¹⁵."""
    name = "aarch64.neon.sqrdmulh.v8i16" if _ARM else _x86("pmul.hr.sw")
    return lanewise((a, b), lambda builder, x, y: _by_register(builder, name, _SHORT, x, y))


@intrinsic
def store_rounded(_: Any, pointer: Any, offset: Any, floats: Any, scale: Any, shift: Any) -> Any:
    """Store round(floats * scale) + shift as the pointer's 8- or 16-bit integers, which wrap round."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        # From 2²³ to 2²⁴, a float's last bits are those of the nearest integer.
        lift = builder.fadd(values[4], ir.FloatType()(1.5 * 2**23))
        factors = (broadcast(context, builder, each, types.float32, floats) for each in (values[3], lift))
        words = builder.bitcast(call_llvm(builder, "fma", values[2], *factors), ir.VectorType(_WORD, floats.lanes))
        narrow = builder.trunc(words, ir.VectorType(ir.IntType(pointer.dtype.bitwidth), floats.lanes))
        builder.store(narrow, builder.bitcast(builder.gep(values[0], [values[1]]), narrow.type.as_pointer()), align=1)

    return types.void(pointer, types.intp, floats, types.float32, types.float32), generate


@intrinsic
def to_halves(_: Any, a: Any) -> Any:
    """The bits of the nearest float16, a type that Numba lacks."""

    def emit(builder: Any, x: Any) -> Any:
        halves = builder.fptrunc(x, ir.VectorType(ir.HalfType(), a.lanes))
        return builder.bitcast(halves, ir.VectorType(_SHORT, a.lanes))

    return lanewise((a,), emit, VectorType(types.uint16, 2 * a.lanes))


@intrinsic
def from_halves(_: Any, a: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        halves = builder.bitcast(x, ir.VectorType(ir.HalfType(), a.lanes))
        return builder.fpext(halves, ir.VectorType(ir.FloatType(), a.lanes))

    return lanewise((a,), emit, VectorType(types.float32, 4 * a.lanes))


@intrinsic
def list_nonzero(_: Any, a: Any, first: Any, out: Any) -> Any:
    """Write `first` + i for each non-zero lane i of `LIST_LANES` int16, and return how many. There is no branch.

    `out` takes uint16, and needs room for all lanes.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def put(places: Any, lane: int, count: Any) -> None:
            start = broadcast(context, builder, values[1], types.intp, VectorType(types.uint16, 2 * places.type.count))
            listed = builder.add(places, builder.add(start, places.type([lane] * places.type.count)))
            builder.store(listed, builder.bitcast(builder.gep(values[2], [count]), listed.type.as_pointer()), align=2)

        flags = builder.icmp_signed("!=", values[0], values[0].type(None))
        bits, number = as_bits(builder, flags), values[1].type
        if "avx512vbmi2" in FEATURES:
            places = values[0].type(list(range(LIST_LANES)))
            name = f"x86.avx512.mask.compress.v{LIST_LANES}i16"
            put(_call(builder, name, places.type, places, places, flags), 0, number(0))
            return builder.ctpop(bits)
        table = cgutils.global_constant(builder, "set_bits", cgutils.make_bytearray(_SET_BITS.tobytes()))
        rows, count = builder.bitcast(table, ir.VectorType(_SHORT, 8).as_pointer()), number(0)
        for lane in range(0, LIST_LANES, 8):
            byte = builder.and_(builder.lshr(bits, number(lane)), number(255))
            put(builder.load(builder.gep(rows, [byte]), align=1), lane, count)
            count = builder.add(count, builder.ctpop(byte))
        return count

    return types.intp(a, types.intp, out), generate
