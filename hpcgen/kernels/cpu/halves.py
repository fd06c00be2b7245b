"""Arithmetic on the signed 16-bit halves of a vector's lanes."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from hpcgen.kernels.cpu.layout import LANES

_HALVES = ir.VectorType(ir.IntType(16), 2 * LANES)


def _generator(emit: Callable) -> Callable:
    """Return a code generator that applies emit(builder, *operands) to vectors of halves."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = emit(builder, *(builder.bitcast(value, _HALVES) for value in values))
        return builder.bitcast(result, values[0].type)

    return generate


@intrinsic
def add(typing_context: Any, left: Any, right: Any) -> Any:
    """Return the sums of the halves, with no carry from the low half into the high one."""
    return left(left, right), _generator(ir.IRBuilder.add)


@intrinsic
def dot(typing_context: Any, left: Any, right: Any) -> Any:
    """Return in each lane the sum of its halves' two products. LLVM makes this one instruction."""

    def emit(builder: Any, *values: Any) -> Any:
        wide = ir.VectorType(cgutils.int32_t, 2 * LANES)
        index_type = ir.VectorType(cgutils.int32_t, LANES)
        products = builder.mul(*(builder.sext(value, wide) for value in values))
        picks = (index_type(list(range(half, 2 * LANES, 2))) for half in range(2))
        return builder.add(*(builder.shuffle_vector(products, products, pick) for pick in picks))

    return left(left, right), _generator(emit)
