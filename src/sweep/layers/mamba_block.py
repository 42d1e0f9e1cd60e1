"""One direction of Mamba: fused where its submodules are as built, and else by calling them."""

import math
from collections.abc import Callable, Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sweep.backends.mamba import CONV_WIDTH, FAMILY, STATE_SIZE
from sweep.layers.submodules import as_built, is_depthwise, is_projection, parts, weight_of
from sweep.ops.dispatch.operands import in_dtype
from sweep.ops.dispatch.selection import choose, compute_dtype, implementation, needs_gradients
from sweep.ops.mamba.pytorch import gated_scan
from sweep.ops.mamba.weights import Heads, Weights

NORM_EPS = 1e-5
STEP_RANGE = (0.001, 0.1)
RATE_RANGE = (1.0, 16.0)


class Carry:
    """What a block's call starts from, and leaves for the next. None stands for zeros.

    It is an argument and not a result, so that hooks and wrappers always see a tensor come back.
    """

    def __init__(
        self, conv: Tensor | None = None, scan: Tensor | None = None, backend: str | None = None
    ) -> None:
        self.conv = conv
        self.scan = scan
        self.backend = backend  # of a single step


class MambaBlock(nn.Module):
    """A causal map of `[B, L, C]`: one Mamba2 block, with the names and defaults of mamba-ssm's."""

    backend = "auto"

    def __init__(
        self, hidden_dim: int, headdim: int, expand: int, state_size: int = STATE_SIZE
    ) -> None:
        super().__init__()
        self.inner_dim = expand * hidden_dim
        self.headdim = headdim
        self.heads = self.inner_dim // headdim
        self.conv_dim = self.inner_dim + 2 * state_size
        self.settings = {
            "hidden_dim": hidden_dim,
            "mamba_headdim": headdim,
            "expand": expand,
            "state_size": state_size,
        }
        projected = self.inner_dim + self.conv_dim + self.heads
        self.in_proj = nn.Linear(hidden_dim, projected, bias=False)
        self.conv1d = nn.Conv1d(self.conv_dim, self.conv_dim, CONV_WIDTH, groups=self.conv_dim)
        self.dt_bias = nn.Parameter(torch.empty(self.heads))
        self.A_log = nn.Parameter(torch.empty(self.heads))
        self.D = nn.Parameter(torch.empty(self.heads))
        self.reset_parameters()  # A seed's weights depend on the order of these draws.
        self.norm = nn.RMSNorm(self.inner_dim, eps=NORM_EPS)
        self.out_proj = nn.Linear(self.inner_dim, hidden_dim, bias=False)

    def reset_parameters(self) -> None:
        """Draw the block's own weights. Its submodules draw theirs."""
        with torch.no_grad():
            self.dt_bias.uniform_(*map(math.log, STEP_RANGE)).exp_().expm1_().log_()
            self.A_log.uniform_(*RATE_RANGE).log_()
            self.D.fill_(1)

    def forward(self, x: Tensor, carry: Carry | None = None) -> Tensor:
        """Scan the tokens from first to last."""
        if carry is None and (weights := self.weights()) is not None:
            return self.fused(x, [weights], self.backend)
        return self._by_calls(x, carry or Carry())

    def weights(self) -> Weights | None:
        """As the backends take them. None unless that is the function of calling the submodules."""
        own = parts(self)
        in_proj, conv, norm, out_proj = own["in_proj"], own["conv1d"], own["norm"], own["out_proj"]
        if not (
            is_projection(in_proj)
            and is_projection(out_proj)
            and is_depthwise(conv, nn.Conv1d, CONV_WIDTH, bias=True)
            and as_built(norm, nn.RMSNorm)
            and norm.elementwise_affine
            and norm.eps is not None
        ):
            return None
        return Weights(
            weight_of(in_proj),
            weight_of(conv).squeeze(1),
            weight_of(conv, "bias"),
            weight_of(self, "dt_bias"),
            weight_of(self, "A_log"),
            weight_of(self, "D"),
            weight_of(norm),
            weight_of(out_proj),
            norm.eps,
        )

    def fused(self, x: Tensor, blocks: Sequence[Weights], requested: str) -> Tensor:
        """One call of a backend, on this block's weights and those of any for the way back."""
        dtype, shape = compute_dtype(x), x.shape
        backend = choose(
            "mamba",
            requested,
            x.device,
            dtype,
            (shape[1],),
            batch_size=shape[0],
            backward=needs_gradients(_tensors(x, blocks)),
            **self.settings,
        )
        y: Tensor = implementation("mamba", backend)(x, blocks, dtype)
        return y

    def _by_calls(self, x: Tensor, carry: Carry) -> Tensor:
        gate, signal, dt = self.in_proj(x).split([self.inner_dim, self.conv_dim, self.heads], -1)
        if carry.conv is None:
            signal = F.pad(signal, (0, 0, CONV_WIDTH - 1, 0))
        else:
            signal = torch.cat([in_dtype(carry.conv, signal.dtype), signal], dim=1)
        carry.conv = signal[:, 1 - CONV_WIDTH :]
        heads, conv = Heads(self.dt_bias, self.A_log, self.D), self.conv1d
        if (step := self._step_kernel(carry.backend)) is not None:
            y, carry.scan = step(signal, conv.weight, conv.bias, gate, dt, heads, carry.scan)
        else:
            y, carry.scan = gated_scan(F.silu(conv(signal.mT).mT), gate, dt, heads, carry.scan)
        out: Tensor = self.out_proj(self.norm(in_dtype(y, heads.skip.dtype)))
        return out

    def _step_kernel(self, backend: str | None) -> Callable[..., tuple[Tensor, Tensor]] | None:
        if backend is None or FAMILY[backend].is_pytorch:
            return None
        reads_conv = is_depthwise(self.conv1d, nn.Conv1d, CONV_WIDTH, bias=True)
        return implementation("mamba", backend) if reads_conv else None


def _tensors(x: Tensor, blocks: Sequence[Weights]) -> Iterator[Tensor]:
    yield x
    for weights in blocks:
        yield from weights[:-1]
