"""The product of two fp8 matrices, for a few rows of activations against many of weights."""

from numbers import Real

import torch
from torch import Tensor

from sweep.ops.dispatch.operands import delivered
from sweep.ops.dispatch.selection import choose, implementation, needs_gradients
from sweep.ops.low_precision.quantization import E4M3


def fp8_linear(
    x: Tensor, w: Tensor, *, alpha: float = 1.0, out: Tensor | None = None, backend: str = "auto"
) -> Tensor:
    """`alpha * x @ w.T` in bf16, for `x` of `[M, K]` and `w` of `[N, K]` in `float8_e4m3fn`.

    If `out` is given, the result is written to it and it is returned. `native` copies an operand
    that is not contiguous. Under `torch.compile`, each new `alpha` compiles again.
    """
    _check_operands(x, w, alpha, out)
    n, k = w.shape
    backward = needs_gradients((x, w) if out is None else (x, w, out))
    # M has no say in the choice, so one compiled graph serves every M.
    chosen = choose(
        "fp8_gemm", backend, x.device, torch.bfloat16, (n, k), k=k, n=n, backward=backward
    )
    y: Tensor = implementation("fp8_gemm", chosen)(x, w, float(alpha), out)
    return y


def fp8_linear_torch(x: Tensor, w: Tensor, alpha: float = 1.0, out: Tensor | None = None) -> Tensor:
    """The backend `torch`."""
    with torch.autocast(x.device.type, enabled=False):  # The sums can overflow fp16.
        y = x.float() @ w.float().T
    return delivered((y if alpha == 1 else alpha * y).bfloat16(), out)


def fp8_linear_scaled_mm(
    x: Tensor, w: Tensor, alpha: float = 1.0, out: Tensor | None = None
) -> Tensor:
    """The backend `scaled_mm`."""
    scales = [x.new_full((), scale, dtype=torch.float32) for scale in (alpha, 1.0)]
    return delivered(scaled_mm(x, w, *scales), out)


def scaled_mm(x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor) -> Tensor:
    """Each scale is one fp32 value on the device."""
    rows, columns = x.contiguous(), w.contiguous().T
    return torch._scaled_mm(
        rows, columns, x_scale, w_scale, out_dtype=torch.bfloat16, use_fast_accum=True
    )


def fp8_linear_native(
    x: Tensor, w: Tensor, alpha: float = 1.0, out: Tensor | None = None, tile: str | None = None
) -> Tensor:
    """The backend `native`, once its library is loaded. `tile` is one of `native_tiles`."""
    y = out
    if y is None or not y.is_contiguous():
        y = x.new_empty((x.shape[0], w.shape[0]), dtype=torch.bfloat16)
    torch.ops.seqsweep.fp8_linear.default(y, x.contiguous(), w.contiguous(), alpha, tile)
    if out is y and not (torch.compiler.is_compiling() or y.is_inference()):
        torch.autograd.graph.increment_version(y)  # The op does not say that it wrote.
    return delivered(y, out)


def native_tiles(x: Tensor, w: Tensor) -> list[str]:
    """The tiles that take these operands. The first is the one that `native` chooses."""
    names: str = torch.ops.seqsweep.fp8_linear_tiles.default(x.contiguous(), w.contiguous())
    return names.split()


def _check_operands(x: Tensor, w: Tensor, alpha: float, out: Tensor | None) -> None:
    for name, operand, shape in (("x", x, "[M, K]"), ("w", w, "[N, K]")):
        if not isinstance(operand, Tensor):
            raise ValueError(f"fp8_linear: {name} must be a tensor, not {type(operand).__name__}")
        if operand.dtype != E4M3:
            raise ValueError(f"fp8_linear: {name} must be {E4M3}, not {operand.dtype}")
        if operand.ndim != 2:
            raise ValueError(f"fp8_linear: {name} must be {shape}, not {list(operand.shape)}")
    if x.shape[1] != w.shape[1]:
        raise ValueError(
            f"fp8_linear: for x of shape {list(x.shape)}, w must be [N, {x.shape[1]}], "
            f"not {list(w.shape)}"
        )
    if w.device != x.device:
        raise ValueError(f"fp8_linear: w is on {w.device}, but x is on {x.device}")
    if not isinstance(alpha, (float, Real)):
        raise ValueError(f"fp8_linear: alpha must be a number, not {type(alpha).__name__}")
    if out is None:
        return
    if out.dtype != torch.bfloat16:
        raise ValueError(f"fp8_linear: out must be {torch.bfloat16}, not {out.dtype}")
    if out.shape != (x.shape[0], w.shape[0]):
        raise ValueError(
            f"fp8_linear: out must be [{x.shape[0]}, {w.shape[0]}], not {list(out.shape)}"
        )
    if out.device != x.device:
        raise ValueError(f"fp8_linear: out is on {out.device}, but x is on {x.device}")
