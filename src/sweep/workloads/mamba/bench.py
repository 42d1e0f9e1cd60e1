"""Times Mamba, and checks it at full length, which covers every edge between a backend's pieces."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from sweep.backends import Backend
from sweep.backends.mamba import EXPAND, STATE_SIZE, piece_length
from sweep.core.point import Point
from sweep.core.row import Row
from sweep.layers import Mamba
from sweep.workloads.bench import Check
from sweep.workloads.mamba.reference import mamba
from sweep.workloads.shared.mixer_bench import MixerBench, Weights

# mamba-ssm's fp32 kernels multiply in TF32.
FP32_LIMIT = 3e-3
# Enough to fill any card with blocks.
TUNING_TOKENS = 2**16


class MambaBench(MixerBench):
    def __init__(self, point: Point, backend: Backend, device: torch.device) -> None:
        p = point.params
        layer = Mamba(
            p["hidden_dim"],
            headdim=p["mamba_headdim"],
            expand=EXPAND,
            causal=p["causal"],
            backend=backend.name,
        )
        super().__init__(layer, p, device)
        self.limit = max(self.limit, FP32_LIMIT)

    def reference(self, weights: Weights, x: Tensor, positions: Tensor | None) -> Iterable[Tensor]:
        return mamba(weights, x, self.params["causal"])

    def check(self, results: Sequence[Tensor], may_call: bool) -> Check:
        yield from super().check(results, may_call)
        subject = "the output under a long memory"
        yield from self.check_again(subject, self._lengthen_memory, may_call)

    def _lengthen_memory(self) -> None:
        """At first the skip `D` is nearly all of the output, and a lost state stays in tolerance.

        The slowest decay, and positive b and c, make the state the greater part.
        """
        for name, weight in self.layer.named_parameters():
            if name.endswith(".A_log"):
                weight.zero_()
            elif name.endswith(".conv1d.bias"):
                weight[-2 * STATE_SIZE :] += 0.5


class StockBench(MambaBench):
    """On mamba-ssm's kernels."""

    def __init__(self, point: Point, backend: Backend, device: torch.device) -> None:
        super().__init__(point, backend, device)
        self._tune()

    def _piece_length(self, batch: int) -> int:
        return piece_length(batch, EXPAND * self.params["hidden_dim"], self.params["mamba_headdim"])

    def _tune(self) -> None:
        """mamba-ssm keeps the tiles that were fastest in its first call, for every length.

        A sweep begins with its shortest point, where that choice would be made by noise.
        """
        length = min(TUNING_TOKENS, self._piece_length(1))
        x = self.x.new_empty(1, length, self.x.shape[-1]).normal_()
        with self.mode():
            with self._autocast():
                y = self.layer(x.requires_grad_(self.params["backward"]))
            if y.requires_grad:
                torch.autograd.grad(y, x, torch.randn_like(y))


class SegmentedBench(StockBench):
    def columns(self) -> Row:
        return {"variant": f"pieces of {self._piece_length(self.params['batch_size'])}"}
