"""An explicit vector type for numba, which LLVM lowers to AVX-512, AVX2, SSE or NEON.

Operators work lane by lane, and a scalar operand is broadcast. A comparison gives an
integer with one bit per lane, which is clear where either side is NaN.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    overload,
    register_model,
    type_callable,
)

from hpcgen.kernels import native
from hpcgen.kernels.cpu.compiler import jit
from hpcgen.kernels.cpu.layout import LANES

Lanes = Any  # annotates a value of the Vector type


class Vector(types.Type):
    """LANES values of one scalar type, held in registers."""

    def __init__(self, scalar: Any) -> None:
        self.scalar = scalar
        super().__init__(name=f"Vector({scalar})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    """Tells numba to represent a Vector as one of LLVM's vectors."""

    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.scalar).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit a pointer to the vector at array[index], which are the first two arguments."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    values = cgutils.unpack_tuple(builder, arguments[1])
    index = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(values, index_type, strict=True)
    ]
    element = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(element, context.get_value_type(Vector(array_type.dtype)).as_pointer())


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """Return the LANES elements that start at array[index], where index is a tuple."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(address, align=min(4, array.dtype.bitwidth // 8))

    return Vector(array.dtype)(array, index), generate


@intrinsic
def store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector to the LANES elements that start at array[index], where index is a tuple."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], address, align=min(4, array.dtype.bitwidth // 8))

    return types.void(array, index, Vector(array.dtype)), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start to bring array[index] into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] + [cgutils.int32_t] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read, keep, data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), read, keep, data])

    return types.void(array, index), generate


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    """Emit a value as a vector: a scalar is converted and copied into every lane."""
    if isinstance(kind, Vector):
        return value
    lanes = context.get_value_type(vector)
    scalar = context.cast(builder, value, kind, vector.scalar)
    first = builder.insert_element(lanes(ir.Undefined), scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))


def _unary(result: Callable[[Any], Any], emit: Callable) -> Any:
    """Return an intrinsic of one argument.

    result maps the argument's type to the result's. The code comes from emit(context, builder,
    value, the value's type, the result's type).
    """

    @intrinsic
    def function(typing_context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emit(context, builder, arguments[0], signature.args[0], signature.return_type)

        return result(value)(value), generate

    return function


def _conversion(instruction: str, scalar: Any) -> Any:
    """Return an intrinsic that converts each lane to a scalar type by an LLVM instruction."""

    def emit(context: Any, builder: Any, value: Any, kind: Any, result: Any) -> Any:
        return getattr(builder, instruction)(value, context.get_value_type(result))

    return _unary(lambda _: Vector(scalar), emit)


floats = _unary(lambda _: Vector(types.float32), _as_lanes)  # a scalar in every lane
doubles = _unary(lambda _: Vector(types.float64), _as_lanes)
words = _unary(lambda _: Vector(types.uint32), _as_lanes)
to_float = _conversion("sitofp", types.float32)
to_double = _conversion("sitofp", types.float64)
to_short = _conversion("trunc", types.uint16)
_float_bits = _conversion("bitcast", types.uint32)
_bits_float = _conversion("bitcast", types.float32)


def _define(function: Callable, on_floats: Any, on_words: Any, mask: bool = False) -> None:
    """Give a binary function its meaning on vectors.

    on_floats and on_words are each called as emit(builder, left, right). If mask is set, the result
    is an integer with a bit for each lane.
    """

    def infer(left: Any, right: Any) -> Any:
        vectors = {kind for kind in (left, right) if isinstance(kind, Vector)}
        if len(vectors) != 1:
            return None
        return types.int64 if mask else vectors.pop()

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = next(kind for kind in signature.args if isinstance(kind, Vector))
        left, right = (
            _as_lanes(context, builder, value, kind, vector)
            for value, kind in zip(arguments, signature.args, strict=True)
        )
        emit = on_floats if isinstance(vector.scalar, types.Float) else on_words
        return emit(builder, left, right)

    type_callable(function)(lambda context: infer)
    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operands)(generate)


def _fusable(instruction: str) -> Callable:
    """Return an emitter of an instruction that LLVM may fuse into a multiply-add."""
    return lambda builder, *operands: getattr(builder, instruction)(*operands, flags=["contract"])


def _less(builder: Any, left: Any, right: Any) -> Any:
    """Emit a mask of the lanes in which left is less than right."""
    bits = builder.bitcast(builder.fcmp_ordered("<", left, right), ir.IntType(LANES))
    return builder.zext(bits, ir.IntType(64))


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def maximum(left: Lanes, right: Lanes) -> Lanes:
    """Return the larger value in each lane, or right where either is NaN. For kernels only."""


def _smaller(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def minimum(left: Lanes, right: Lanes) -> Lanes:
    """Return the smaller value in each lane, or right where either is NaN. For kernels only."""


# Each operator, with its instruction for vectors of floats and for vectors of words.
_B = ir.IRBuilder
for _functions, _on_floats, _on_words in (
    ((operator.add, operator.iadd), _fusable("fadd"), _B.add),
    ((operator.sub, operator.isub), _fusable("fsub"), _B.sub),
    ((operator.mul, operator.imul), _fusable("fmul"), _B.mul),
    ((operator.truediv,), _B.fdiv, None),
    ((operator.and_,), None, _B.and_),
    ((operator.or_,), None, _B.or_),
    ((operator.xor,), None, _B.xor),
    ((operator.lshift,), None, _B.shl),
    ((operator.rshift,), None, _B.lshr),
    ((maximum,), _larger, None),
    ((minimum,), _smaller, None),
):
    for _function in _functions:
        _define(_function, _on_floats, _on_words)
_define(operator.lt, _less, None, mask=True)
_define(operator.gt, lambda builder, left, right: _less(builder, right, left), None, mask=True)


def _llvm_function(name: str, n_bits: int = 0) -> Any:
    """Return an intrinsic that applies llvm.<name> to a vector.

    The vector holds floats, or if n_bits is given, words that are seen as integers of n_bits.
    """

    def emit(context: Any, builder: Any, value: Any, kind: Any, result: Any) -> Any:
        parts = value.type
        if n_bits:
            parts = ir.VectorType(ir.IntType(n_bits), 32 * LANES // n_bits)
        full_name = f"llvm.{name}.v{parts.count}{parts.element.intrinsic_name}"
        function_type = ir.FunctionType(parts, [parts])
        function = cgutils.get_or_insert_function(builder.module, function_type, full_name)
        return builder.bitcast(builder.call(function, [builder.bitcast(value, parts)]), value.type)

    return _unary(lambda kind: kind, emit)


absolute = _llvm_function("fabs")
sqrt = _llvm_function("sqrt")
popcounts, byte_popcounts = (_llvm_function("ctpop", n_bits) for n_bits in (32, 8))
reciprocal = _unary(  # to 3e-7, by an estimate and a Newton step where that is faster
    lambda kind: kind,
    lambda context, builder, value, *_: builder.fdiv(value.type(1.0), value, flags=["fast"]),
)


def _sum_word_lanes(context: Any, builder: Any, value: Any, kind: Any, result: Any) -> Any:
    function_type = ir.FunctionType(cgutils.int32_t, [value.type])
    name = f"llvm.vector.reduce.add.v{LANES}i32"
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, [value])


sum_of_lanes = _unary(lambda _: types.uint32, _sum_word_lanes)


def _sum_float_lanes(context: Any, builder: Any, value: Any, kind: Any, result: Any) -> Any:
    """Emit the sum of the lanes by halving the vector, which fixes the order of the additions."""
    while (half := value.type.count // 2) > 0:
        index_type = ir.VectorType(cgutils.int32_t, half)
        low, high = (index_type(list(range(first, first + half))) for first in (0, half))
        halves = (builder.shuffle_vector(value, value, picks) for picks in (low, high))
        value = builder.fadd(*halves)
    return builder.extract_element(value, cgutils.int32_t(0))


sum_of_floats = _unary(lambda kind: kind.scalar, _sum_float_lanes)  # the same on every processor


@intrinsic
def add_unless(typing_context: Any, total: Any, value: Any, flags: Any) -> Any:
    """Return the floats total + value in the lanes whose flag is 0, and total in the others."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, value, flags = values
        is_clear = builder.icmp_unsigned("==", flags, flags.type(None))
        return builder.select(is_clear, builder.fadd(total, value), total)

    return total(total, value, flags), generate


@overload(operator.invert, strict=False)
def _invert(value: Any) -> Any:
    """Give the operator ~ its meaning on vectors of words."""
    return (lambda value: value ^ 0xFFFFFFFF) if isinstance(value, Vector) else None


@jit
def exp(x: Lanes) -> Lanes:
    """Return e**x with a relative error of 3e-7, for |x| < 87. Beyond that it is meaningless."""
    # Adding 1.5 * 2**23 rounds to an integer, and leaves it in the low bits.
    shifted = x * 1.442695041 + 12582912.0
    power = shifted - 12582912.0
    rest = x - power * 0.693359375 + power * 2.12194440e-4  # ln 2 in two parts
    tail = (1 / 6 + rest * (1 / 24)) + rest * rest * (1 / 120 + rest * (1 / 720))
    series = (1.0 + rest) + rest * rest * (0.5 + rest * tail)
    return _bits_float(_float_bits(series) + (_float_bits(shifted) << 23))


@jit
def log(x: Lanes) -> Lanes:
    """Return ln x for a positive normal number, to within 2e-7 of the result or of 1."""
    bits = _float_bits(x)
    exponent = (bits + 0x004AFB0D) >> 23  # biased, and such that the rest is within √2 of 1
    rest = _bits_float(bits - (exponent << 23) + 0x3F800000)
    s = (rest - 1.0) / (rest + 1.0)
    square = s * s
    series = s * (2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))
    return (to_float(exponent) - 127.0) * 0.693147181 + series


@jit
def rough_log(x: Lanes) -> Lanes:
    """Return up to 0.06 less than ln x, for x > 0. A float's bits are nearly its logarithm."""
    return to_float(_float_bits(x) - 0x3F800000) * (0.693147181 / 2**23)


def bitwise(function: Callable[[Any, Any, Any], Any]) -> Any:
    """Compile a bitwise function of three vectors. With AVX-512 it is one truth-table instruction.

    Left to itself, LLVM shares parts among such functions, and needs up to twice as many
    instructions.
    """
    if not native.has_feature("avx512f"):
        return jit(function)
    table = function(0xF0, 0xCC, 0xAA) & 0xFF

    @intrinsic
    def lookup(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kind = ir.FunctionType(values[0].type, [values[0].type] * 3 + [cgutils.int32_t])
            name = "llvm.x86.avx512.pternlog.d.512"
            instruction = cgutils.get_or_insert_function(builder.module, kind, name)
            return builder.call(instruction, [*values, cgutils.int32_t(table)])

        return a(a, b, c), generate

    return lookup


choose = bitwise(lambda by, a, b: b ^ (by & (a ^ b)))  # a where `by` is set, and b elsewhere
_odd = bitwise(lambda a, b, c: a ^ (b ^ c))
_carry = bitwise(lambda b, c, odd: (b & c) | ((b ^ c) & ~odd))


@jit
def full_adder(total: Lanes, left: Lanes, right: Lanes) -> tuple[Lanes, Lanes]:
    """Return the sum and the carry of three vectors, bit by bit."""
    odd = _odd(total, left, right)
    return odd, _carry(left, right, odd)


@intrinsic
def zip_lanes(typing_context: Any, left: Any, right: Any) -> Any:
    """Return the lanes of left and right in alternation, as two vectors."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        index_type = ir.VectorType(cgutils.int32_t, LANES)
        picks = ([half + k // 2 + k % 2 * LANES for k in range(LANES)] for half in (0, LANES // 2))
        halves = [builder.shuffle_vector(*values, index_type(pick)) for pick in picks]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(left, 2)(left, right), generate


# Scalar bit counts, of a 64-bit word.
popcount = _unary(lambda _: types.int64, lambda context, builder, value, *_: builder.ctpop(value))
lowest_bit = _unary(
    lambda _: types.int64,
    lambda context, builder, value, *_: builder.cttz(value, cgutils.false_bit),
)


@intrinsic
def copy_bytes(typing_context: Any, target: Any, source: Any) -> Any:
    """Copy a contiguous array of bytes to the start of a contiguous array of any type."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target_array, source_array = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args, arguments, strict=True)
        )
        cgutils.raw_memcpy(builder, target_array.data, source_array.data, source_array.nitems, 1)

    return types.void(target, source), generate
