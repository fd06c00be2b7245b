"""Call numba kernels from a cache of machine code, without importing numba.

Importing numba and opening its own cache costs each rank about a second and 100 MB, and
that cache goes stale when a callee changes. So a kernel is compiled once into an object
file that needs only libm, named by a hash of all kernel sources, the argument types and the
processor. Later runs load that file with llvmlite alone.

Even llvmlite is imported only when it is needed, so that a GPU's kernels can be checked without it.
"""

import contextlib
import ctypes
import fcntl
import functools
import hashlib
import logging
import math
import os
import struct
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import llvmlite.binding as llvm

log = logging.getLogger(__name__)

ENTRY = "hpcgen_kernel"
_SOURCE_FOLDERS = ("kernels", "methods")
_DIGEST_BYTES = 32
_loading = threading.Lock()
_compiled_until = -math.inf  # on the clock of time.monotonic; infinite while a kernel compiles


class Kernel:
    """A jitted function, named rather than imported, and compiled for the types it is given.

    Arguments are C-contiguous arrays, ints, floats and named tuples of these. The function may
    neither allocate nor raise, and returns an int or nothing. It runs without the GIL.

    A Kernel takes the place of an import, which would load numba. If the module has no such
    function, the first call raises an AttributeError.
    """

    def __init__(self, module: str, name: str) -> None:
        self.module = module
        self.name = name
        self._loaded: dict[tuple, Callable[[bytes], int]] = {}

    def __call__(self, *arguments: Any) -> int:
        words: list[int] = []
        kinds = tuple(_flatten(argument, words) for argument in arguments)
        if kinds not in self._loaded:
            with _loading:
                if kinds not in self._loaded:
                    self._loaded[kinds] = _link(self._object_code(kinds, arguments))
        return self._loaded[kinds](struct.pack(f"{len(words)}q", *words))

    def _object_code(self, kinds: tuple, arguments: tuple) -> bytes:
        """Return the machine code for these kinds of argument, from the cache if it is there."""
        import llvmlite

        identity = repr(
            (_source_digest(), llvmlite.__version__, processor(), self.module, self.name, kinds)
        )
        digest = hashlib.sha256(identity.encode()).hexdigest()[:24]
        path = cache_folder() / f"{self.name}-{digest}.o"
        return _read_intact(path) or self._await_compiled(arguments, path)

    def _await_compiled(self, arguments: tuple, path: Path) -> bytes:
        """Return newly compiled code, and record the delay for last_compiled()."""
        global _compiled_until
        _compiled_until = math.inf
        try:
            return self._compile_once(arguments, path)
        finally:
            _compiled_until = time.monotonic()

    def _compile_once(self, arguments: tuple, path: Path) -> bytes:
        """Compile the kernel, or wait for another process that shares the cache to do so."""
        lock = path.with_name(f"{self.name}.lock")
        with _locked(lock, fcntl.LOCK_EX | fcntl.LOCK_NB) as is_first:
            if is_first:
                return _read_intact(path) or self._compile(arguments, path)
        with _locked(lock, fcntl.LOCK_SH):  # the others sleep, and then all read at once
            if code := _read_intact(path):
                return code
        # The other process stored nothing that we can use, so take a turn at compiling.
        with _locked(lock, fcntl.LOCK_EX):
            return _read_intact(path) or self._compile(arguments, path)

    def _compile(self, arguments: tuple, path: Path) -> bytes:
        """Compile the kernel and return its code. Store it at path, after its SHA-256 digest."""
        from hpcgen import storage
        from hpcgen.kernels.cpu.compiler import compile_object

        _announce_compiling()
        code = compile_object(self.module, self.name, arguments)
        try:
            with storage.publishing(path) as draft:
                draft.write_bytes(hashlib.sha256(code).digest() + code)
        except storage.StorageError:
            _warn_unwritable(path.parent)
        return code


def last_compiled() -> float:
    """Return when this process was last held up by compiling, on the clock of time.monotonic."""
    return min(_compiled_until, time.monotonic())


def cache_folder() -> Path:
    """Return the folder in which compiled kernels are kept."""
    chosen = os.environ.get("HPCGEN_CACHE_DIR")
    if chosen:
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "hpcgen")


@functools.cache
def processor() -> tuple[str, str]:
    """Return LLVM's name and features of the processor to compile for.

    The variables NUMBA_CPU_NAME and NUMBA_CPU_FEATURES override what LLVM detects.
    """
    import llvmlite.binding as llvm

    if name := os.environ.get("NUMBA_CPU_NAME"):
        return name, os.environ.get("NUMBA_CPU_FEATURES", "")
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system; the name implies them
        features = ""
    return llvm.get_host_cpu_name(), features


def has_feature(name: str) -> bool:
    """Return whether the processor to compile for has an LLVM feature, such as avx512f."""
    return f"+{name}" in processor()[1].split(",")


def target_machine() -> "llvm.TargetMachine":
    """Return LLVM's code generator for the processor to compile for."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    name, features = processor()
    # The relocation models that LLVM's in-memory linker accepts.
    reloc = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
    return target.create_target_machine(name, features, opt=3, reloc=reloc, jit=True)


def _flatten(argument: Any, words: list[int]) -> Any:
    """Append the argument as 64-bit words, as compiler.py reads them, and return its kind."""
    if isinstance(argument, np.ndarray):
        if not argument.flags.c_contiguous:
            raise TypeError("kernels take C-contiguous arrays")
        words += (argument.ctypes.data, *argument.shape)
        return argument.dtype, argument.ndim
    if isinstance(argument, tuple):
        return tuple(_flatten(field, words) for field in argument)
    if isinstance(argument, float):
        words += struct.unpack("q", struct.pack("d", argument))
        return "float"
    words.append(int(argument))
    return "int"


def _link(code: bytes) -> Callable[[bytes], int]:
    """Load object code into this process, and return its entry, which takes the packed words."""
    import llvmlite.binding as llvm

    empty_module = llvm.parse_assembly("")
    engine = llvm.create_mcjit_compiler(empty_module, target_machine())
    engine.remove_module(empty_module)  # to compile it would take longer than all the rest
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = engine.get_function_address(ENTRY)
    engine.detach()  # never freed: a thread may be inside the code when the process exits
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)(address)


@functools.cache
def _source_digest() -> str:
    """Return a hash of every Python file that may hold a kernel or something that it calls."""
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for folder in _SOURCE_FOLDERS:
        for path in sorted((package / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _read_intact(path: Path) -> bytes | None:
    """Return the code that is stored at path, or None if it is unreadable or fails its digest."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest = stored[:_DIGEST_BYTES]
    code = stored[_DIGEST_BYTES:]
    return code if hashlib.sha256(code).digest() == digest else None


@contextlib.contextmanager
def _locked(lock: Path, how: int) -> Iterator[bool]:
    """Try to hold a file lock with the flock flags `how`, and yield whether that succeeded.

    On a file system without locks each process compiles for itself, which is harmless.
    """
    with contextlib.ExitStack() as stack:
        has_lock = False
        with contextlib.suppress(OSError):
            lock.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context(lock.open("a+")), how)
            has_lock = True
        yield has_lock


@functools.cache
def _announce_compiling() -> None:
    """Say, once in a process, why the run is slow to start."""
    log.info("Compiling kernels for this processor (%s); later runs reuse them.", processor()[0])


@functools.cache
def _warn_unwritable(folder: Path) -> None:
    """Warn, once for each folder, that kernels cannot be stored in it."""
    log.warning(
        "%s cannot be written, so every run compiles again. "
        "Set HPCGEN_CACHE_DIR to a writable folder.",
        folder,
    )
