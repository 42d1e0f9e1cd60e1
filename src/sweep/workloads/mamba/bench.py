"""Times Mamba, and checks it at full length, which covers every edge between a backend's pieces."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from sweep.backends import Backend
from sweep.core.point import Params, Point
from sweep.layers import Mamba
from sweep.workloads.bench import Bench, Check
from sweep.workloads.mamba.reference import mamba
from sweep.workloads.mamba.spec import EXPAND, STATE
from sweep.workloads.mixer_bench import MixerBench, Weights

# mamba-ssm's fp32 kernels multiply in TF32.
FP32_LIMIT = 3e-3


def build(point: Point, backend: Backend, device: torch.device) -> Bench:
    return MambaBench(point.params, backend, device)


class MambaBench(MixerBench):
    def __init__(self, p: Params, backend: Backend, device: torch.device) -> None:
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
                weight[-2 * STATE :] += 0.5
