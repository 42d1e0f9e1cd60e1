"""Times Mamba, and checks it at full length, which covers every edge between a backend's pieces."""

from collections.abc import Iterable

import torch
from torch import Tensor

from sweep.backends import Backend
from sweep.core.point import Params, Point
from sweep.layers import Mamba
from sweep.workloads.bench import Bench
from sweep.workloads.mamba.reference import mamba
from sweep.workloads.mamba.spec import EXPAND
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
