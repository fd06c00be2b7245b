"""Arithmetic on the signed 16-bit halves of a vector's lanes, and on the bytes of those."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from hpcgen.kernels import native
from hpcgen.kernels.cpu.layout import LANES

_HALVES = ir.VectorType(ir.IntType(16), 2 * LANES)
_BYTES = ir.VectorType(ir.IntType(8), 4 * LANES)


def _generator(emit: Callable, parts: ir.VectorType = _HALVES) -> Callable:
    """Return a code generator that applies emit(builder, *operands) to vectors of such parts."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = emit(builder, *(builder.bitcast(value, parts) for value in values))
        return builder.bitcast(result, values[0].type)

    return generate


@intrinsic
def add(typing_context: Any, left: Any, right: Any) -> Any:
    """Return the sums of the halves, with no carry from the low half into the high one."""
    return left(left, right), _generator(ir.IRBuilder.add)


@intrinsic
def subtract(typing_context: Any, left: Any, right: Any) -> Any:
    """Return the differences of the halves."""
    return left(left, right), _generator(ir.IRBuilder.sub)


@intrinsic
def add_bytes(typing_context: Any, left: Any, right: Any) -> Any:
    """Return the sums of the bytes, with no carry from one into the next."""
    return left(left, right), _generator(ir.IRBuilder.add, _BYTES)


def _odd_bytes(builder: Any, value: Any) -> Any:
    return builder.ashr(value, _HALVES(8))


def _even_bytes(builder: Any, value: Any) -> Any:
    return _odd_bytes(builder, builder.shl(value, _HALVES(8)))


@intrinsic
def even_bytes(typing_context: Any, value: Any) -> Any:
    """Return the low byte of each half, as a signed half."""
    return value(value), _generator(_even_bytes)


@intrinsic
def odd_bytes(typing_context: Any, value: Any) -> Any:
    """Return the high byte of each half, as a signed half."""
    return value(value), _generator(_odd_bytes)


def _plain_dot(builder: Any, *values: Any) -> Any:
    wide = ir.VectorType(cgutils.int32_t, 2 * LANES)
    products = builder.mul(*(builder.sext(value, wide) for value in values))
    picks = (range(half, 2 * LANES, 2) for half in range(2))
    return builder.add(*(_pick(builder, products, products, pick) for pick in picks))


def _plain_dot_bytes(builder: Any, left: Any, right: Any) -> Any:
    even = builder.mul(_even_bytes(builder, left), _even_bytes(builder, right))
    return builder.add(even, builder.mul(_odd_bytes(builder, left), _odd_bytes(builder, right)))


def _pick(builder: Any, first: Any, second: Any, indices: range) -> Any:
    """Emit a vector of some elements of two vectors, which are numbered end to end."""
    index_type = ir.VectorType(cgutils.int32_t, len(indices))
    return builder.shuffle_vector(first, second, index_type(list(indices)))


def _x86_dot(with_avx512: str, with_avx2: str) -> Callable:
    """Return an emitter of the instruction with these names in LLVM, which adds pairs of products.

    Left to itself, LLVM often fails to find it, and needs several times as many instructions.
    """

    def call(builder: Any, name: str, operands: list) -> Any:
        kind = operands[0].type
        result = ir.VectorType(ir.IntType(2 * kind.element.width), kind.count // 2)
        function_type = ir.FunctionType(result, [kind, kind])
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, operands)

    def emit(builder: Any, *values: Any) -> Any:
        if native.has_feature("avx512bw"):
            return call(builder, with_avx512, list(values))
        n = values[0].type.count // 2
        low, high = (
            call(builder, with_avx2, [_pick(builder, value, value, part) for value in values])
            for part in (range(n), range(n, 2 * n))
        )
        return _pick(builder, low, high, range(n))

    return emit


@intrinsic
def dot(typing_context: Any, left: Any, right: Any) -> Any:
    """Return in each lane the sum of its halves' two products."""
    emit = _x86_dot("llvm.x86.avx512.pmaddw.d.512", "llvm.x86.avx2.pmadd.wd")
    return left(left, right), _generator(emit if native.has_feature("avx2") else _plain_dot)


@intrinsic
def dot_bytes(typing_context: Any, left: Any, right: Any) -> Any:
    """Return in each half the sum of its bytes' two products. Those of left must be 0 to 127."""
    if native.has_feature("avx2"):
        emit = _x86_dot("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx2.pmadd.ub.sw")
        return left(left, right), _generator(emit, _BYTES)
    return left(left, right), _generator(_plain_dot_bytes)
