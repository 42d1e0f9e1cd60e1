"""Runs and compiles Triton kernels without a GPU, through the code that launches them on one.

Both work on ordinary `@triton.jit` functions, whenever those were imported. TRITON_INTERPRET would
instead have to be set before Triton is, and would then hold for every later test of the process.
"""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pytest
import torch

CAPABILITIES = (90, 100, 120)
# The most that one block may ask for, in bytes.
SHARED_MEMORY = {90: 227 * 1024, 100: 227 * 1024, 120: 99 * 1024}

_NARROW_FLOATS = {
    "bf16": torch.bfloat16,
    "fp8e4nv": torch.float8_e4m3fn,
    "fp8e5": torch.float8_e5m2,
}


@dataclass(frozen=True)
class Compiled:
    name: str
    grid: tuple[int, ...]
    ttgir: str
    ptx: str
    cubin: bytes
    shared_bytes: int

    @property
    def sass(self) -> str:
        return self._dump("--dump-sass")

    @property
    def registers(self) -> int:
        return self._usage("REG")

    @property
    def spilled_bytes(self) -> int:
        """A thread's stack frame, which Triton's kernels need only for spills."""
        return self._usage("STACK")

    def _usage(self, resource: str) -> int:
        return int(re.search(rf"{resource}:(\d+)", self._dump("--dump-resource-usage"))[1])

    def _dump(self, flag: str) -> str:
        from triton import knobs

        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(self.cubin)
            file.flush()
            return subprocess.check_output(
                [knobs.nvidia.cuobjdump.path, flag, file.name], text=True
            )


@contextmanager
def compiling(capability: int) -> Iterator[list[Compiled]]:
    """Every launch inside is compiled for that card and added to the list. None of them runs.

    A kernel is specialised on its arguments as on a GPU, so CPU tensors stand in for the real ones.
    """
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend
    from triton.runtime.jit import create_function_from_signature

    target = GPUTarget("cuda", capability, 32)
    backend = make_backend(target)
    found: list[Compiled] = []

    def compile_launch(kernel, *arguments, grid, warmup, **named):
        bind = create_function_from_signature(kernel.signature, kernel.params, backend)
        bound, specialization, options = bind(*arguments, **named)
        options, *source = kernel._pack_args(backend, named, bound, specialization, options)
        made = triton.compile(ASTSource(kernel, *source), target=target, options=vars(options))
        code = [made.asm[stage] for stage in ("ttgir", "ptx", "cubin")]
        blocks = grid(bound) if callable(grid) else grid
        found.append(Compiled(made.name, tuple(blocks or ()), *code, made.metadata.shared))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(triton.JITFunction, "run", compile_launch)
        yield found


@contextmanager
def interpreting() -> Iterator[None]:
    """Every launch inside runs on CPU tensors under Triton's interpreter, block after block."""
    triton = pytest.importorskip("triton")
    from triton.runtime import interpreter

    def run(kernel, *arguments, **named):
        return interpreter.InterpretedFunction(kernel.fn).run(*arguments, **named)

    def call(function, *arguments, **named):
        # The interpreter's own nested calls patch `triton.language` and never restore it.
        scope = interpreter._patch_lang(function.fn)
        try:
            return interpreter.InterpretedFunction(function.fn).rewrite()(*arguments, **named)
        finally:
            scope.restore()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(triton.JITFunction, "run", run)
        patch.setattr(triton.JITFunction, "__call__", call)
        _bind_methods(patch, triton.language.tensor, triton.JITFunction)
        _mend_narrow_floats(patch, interpreter)
        _mend_loop_bounds(patch, interpreter)
        yield


def _bind_methods(patch, tensor_class, jit_class) -> None:
    """`x.sum()` is a jit function in the class, which Python does not bind to `x`."""
    for name, member in list(vars(tensor_class).items()):
        if isinstance(member, jit_class):
            patch.setattr(tensor_class, name, lambda *a, _member=member, **k: _member(*a, **k))


def _mend_narrow_floats(patch, interpreter) -> None:
    """The interpreter truncates to bf16, misrounds fp8, and computes on bf16's bits as integers."""
    builder, handle = interpreter.InterpreterBuilder, interpreter.TensorHandle
    float32 = interpreter.tl.float32
    plain_cast, plain_binary, plain_dot = builder.cast_impl, builder.binary_op, builder.create_dot

    def widen(value):
        if (narrow := _NARROW_FLOATS.get(value.dtype.scalar.name)) is None:
            return value
        return handle(torch.from_numpy(value.data.copy()).view(narrow).float().numpy(), float32)

    def cast(self, value, wanted, rounding=None):
        if (narrow := _NARROW_FLOATS.get(wanted.scalar.name)) is None:
            return plain_cast(self, widen(value), wanted)
        assert rounding in (None, interpreter._ir.ROUNDING_MODE.RTNE), "only rounding to nearest"
        exact = torch.from_numpy(widen(value).data.astype(np.float32))
        if narrow.itemsize == 1:  # The GPU's conversion saturates.
            exact = exact.clamp(-torch.finfo(narrow).max, torch.finfo(narrow).max)
        bits = torch.uint8 if narrow.itemsize == 1 else torch.uint16
        return handle(exact.to(narrow).view(bits).numpy(), wanted.scalar)

    def binary(self, left, right, operation):
        result = plain_binary(self, widen(left), widen(right), operation)
        narrowed = left.dtype.scalar.name in _NARROW_FLOATS and result.data.dtype != np.bool_
        return cast(self, result, left.dtype) if narrowed else result

    patch.setattr(builder, "cast_impl", cast)
    patch.setattr(builder, "create_fp_to_fp", cast)
    patch.setattr(builder, "binary_op", binary)
    patch.setattr(builder, "create_dot", lambda s, a, b, *c: plain_dot(s, widen(a), widen(b), *c))


def _mend_loop_bounds(patch, interpreter) -> None:
    """A scalar is an array of one value there, which NumPy 2.4 no longer takes for an int."""
    plain = interpreter._patch_lang_tensor

    def patch_tensor(tensor, scope):
        plain(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    patch.setattr(interpreter, "_patch_lang_tensor", patch_tensor)
