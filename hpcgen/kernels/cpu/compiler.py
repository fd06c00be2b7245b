"""Turn a numba function into the self-contained object code that kernels/native.py loads."""

import importlib
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import JITCPUCodegen
from numba.core.compiler import Compiler
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from hpcgen.kernels import native

# The only functions outside itself that a kernel may call, apart from LLVM's intrinsics.
_C_LIBRARY = {"exp", "log", "log1p", "log10", "sqrt", "erfc", "memset", "memcpy", "memmove"}


class _UnexecutedCodegen(JITCPUCodegen):
    """Optimises LLVM code as numba usually does, but makes no machine code of it.

    numba would do so for every function. Ours are only inlined, and never called from Python.
    """

    def _add_module(self, module: llvm.ModuleRef) -> None:
        """Keep the module from the execution engine, which would compile it."""

    def set_env(self, name: str, environment: Any) -> None:
        """Do nothing, since only code that runs needs its environment."""


_CODEGEN = _UnexecutedCodegen("hpcgen")


class _Pipeline(Compiler):
    """numba's usual steps, with that code generator."""

    def compile_extra(self, function: Callable) -> Any:
        self.state.library = _CODEGEN.create_library(function.__qualname__)
        return super().compile_extra(function)


def jit(function: Callable) -> Any:
    """Mark a function as kernel code: always inlined, with no heap, exceptions or Python entry."""
    return numba.njit(
        function,
        _nrt=False,
        error_model="numpy",
        forceinline=True,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        pipeline_class=_Pipeline,
    )


def stack_array(dtype: type, *shape: int) -> Any:
    """Return a kernel function that gives an uninitialised array, alive until its caller returns.

    LLVM keeps such an array in registers once the loops over it are unrolled.
    """
    array_type = types.Array(numba.from_dtype(np.dtype(dtype)), len(shape), "C")

    @intrinsic
    def allocate(typing_context: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            element = context.get_data_type(array_type.dtype)
            with builder.goto_entry_block():
                space = builder.alloca(ir.ArrayType(element, int(np.prod(shape))))
            space.align = 64
            sizes = [cgutils.intp_t(size) for size in shape]
            return _array_at(context, builder, array_type, space, sizes)

        return array_type(), generate

    return allocate


def compile_object(module: str, name: str, arguments: tuple) -> bytes:
    """Return the object code of module.name for arguments like these.

    Its entry takes one pointer, to the arguments as 64-bit words.
    """
    return native.target_machine().emit_object(lower(module, name, arguments))


def lower(module: str, name: str, arguments: tuple) -> llvm.ModuleRef:
    """Return the optimised LLVM module of a kernel, for arguments like these."""
    function = getattr(importlib.import_module(module), name)
    argument_types = [_type_of(argument) for argument in arguments]

    @intrinsic
    def call(typing_context: Any, words: Any) -> Any:
        callee = types.Dispatcher(function)
        inner = typing_context.resolve_function_type(callee, argument_types, {})

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            stream = (builder.load(builder.gep(values[0], [cgutils.intp_t(i)])) for i in count())
            unpacked = [_unpack(context, builder, kind, stream) for kind in argument_types]
            result = context.get_function(callee, inner)(builder, unpacked)
            if inner.return_type == types.none:
                return cgutils.intp_t(0)
            return context.cast(builder, result, inner.return_type, types.int64)

        return types.int64(words), generate

    # Compile an entry that unpacks the words and calls the kernel, and give it the agreed name.
    signature = types.int64(types.CPointer(types.int64))
    entry = numba.cfunc(signature, _nrt=False, pipeline_class=_Pipeline)(lambda w: call(w))
    code = llvm.parse_assembly(entry.inspect_llvm())
    code.get_function(entry.native_name).name = native.ENTRY
    _keep_only_entry(code)
    return code


def _keep_only_entry(code: llvm.ModuleRef) -> None:
    """Remove all that the entry does not use, and refuse code that needs numba's runtime."""
    for value in (*code.functions, *code.global_variables):
        if not value.is_declaration and value.name != native.ENTRY:
            value.linkage = "internal"
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    tuning = llvm.create_pipeline_tuning_options()
    passes.run(code, llvm.create_pass_builder(native.target_machine(), tuning))

    needed = {value.name for value in code.functions if value.is_declaration} - _C_LIBRARY
    foreign = sorted(name for name in needed if not name.startswith("llvm."))
    if foreign:
        raise TypeError(f"a kernel may neither allocate nor raise, but this needs {foreign}")


def _type_of(argument: Any) -> Any:
    """Return the numba type that a kernel sees for an argument."""
    if isinstance(argument, np.ndarray):
        return types.Array(numba.from_dtype(argument.dtype), argument.ndim, "C")
    if isinstance(argument, tuple):
        return types.BaseTuple.from_types([_type_of(field) for field in argument], type(argument))
    return types.float64 if isinstance(argument, float) else types.int64


def _unpack(context: Any, builder: Any, kind: Any, words: Iterator) -> Any:
    """Emit code that rebuilds an argument of a numba type from the words of native._flatten."""
    if isinstance(kind, types.Array):
        address = builder.inttoptr(next(words), cgutils.voidptr_t)
        return _array_at(context, builder, kind, address, [next(words) for _ in range(kind.ndim)])
    if isinstance(kind, types.BaseTuple):
        fields = [_unpack(context, builder, field, words) for field in kind]
        return context.make_tuple(builder, kind, fields)
    return builder.bitcast(next(words), context.get_value_type(kind))


def _array_at(context: Any, builder: Any, kind: Any, address: Any, shape: list) -> Any:
    """Emit code that makes a C-contiguous array over memory that it does not own."""
    array = context.make_array(kind)(context, builder)
    strides = [cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for size in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], size))
    data = builder.bitcast(address, array.data.type)
    populate_array(array, data, shape, strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()
