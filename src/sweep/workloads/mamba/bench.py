"""Times Mamba, and checks it at full length, which covers every edge between a backend's pieces."""

from collections.abc import Iterable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from sweep.backends import Backend
from sweep.backends.mamba import TORCH, segment_length
from sweep.core.point import Params, Point
from sweep.core.row import Row
from sweep.layers import Mamba
from sweep.workloads.bench import Bench, Check, Comparison
from sweep.workloads.mamba.reference import last_token, mamba
from sweep.workloads.shared.decode_bench import DecodeBench
from sweep.workloads.shared.mixer_bench import MixerBench, Weights

# mamba-ssm's fp32 kernels multiply in TF32.
FP32_LIMIT = 3e-3
# Enough to fill any card with blocks.
TUNING_TOKENS = 2**16


def build(point: Point, backend: Backend, device: torch.device) -> Bench:
    return (StepBench if point.params["decode"] else MambaBench)(point, backend, device)


def _layer(p: Params, backend: Backend) -> Mamba:
    return Mamba(
        p["hidden_dim"],
        headdim=p["mamba_headdim"],
        expand=p["expand"],
        state_size=p["state_size"],
        causal=p["causal"],
        backend=backend.name,
    )


@torch.no_grad()
def _lengthen_memory(layer: nn.Module, state_size: int) -> None:
    """At first the skip `D` is nearly all of the output, and a lost state stays in tolerance.

    The slowest decay, and positive b and c, make the state the greater part.
    """
    for name, weight in layer.named_parameters():
        if name.endswith(".A_log"):
            weight.zero_()
        elif name.endswith(".conv1d.bias"):
            weight[-2 * state_size :] += 0.5


class MambaBench(MixerBench):
    def __init__(self, point: Point, backend: Backend, device: torch.device) -> None:
        super().__init__(_layer(point.params, backend), point.params, device)
        self.limit = max(self.limit, FP32_LIMIT)

    def reference(self, weights: Weights, x: Tensor, positions: Tensor | None) -> Iterable[Tensor]:
        return mamba(weights, x, self.params["causal"])

    def check(self, results: Sequence[Tensor], may_call: bool) -> Check:
        yield from super().check(results, may_call)
        lengthen = partial(_lengthen_memory, self.layer, self.params["state_size"])
        yield from self.check_again("the output under a long memory", lengthen, may_call)


class StepBench(DecodeBench):
    """Its memory is long from the start, since a second check would read the context again."""

    def __init__(self, point: Point, backend: Backend, device: torch.device) -> None:
        layer = _layer(point.params, backend)
        _lengthen_memory(layer, point.params["state_size"])
        super().__init__(layer, point.params, device)
        self.limit = max(self.limit, FP32_LIMIT)
        self._states: dict[int, list[Tensor]] = {}

    def columns(self) -> Row:
        return super().columns() | {"variant": f"context on {TORCH.name}"}

    def reference(self, weights: Weights, sample: int) -> Tensor:
        y, *self._states[sample] = last_token(weights, self.sequence(sample))
        return y

    def check_state(self, weights: Weights, tensors: Sequence[Tensor]) -> Check:
        conv, scan = map(self.for_batch, zip(*self._states.values(), strict=True))
        pair = (tensors[0], conv)
        yield Comparison("the conv's state", [pair], self.limit, 1, axes=("sample", "inputs"))
        pair = (tensors[1].permute(0, 2, 3, 1).flatten(2), scan.flatten(2))
        yield Comparison("the scan's state", [pair], self.limit, 1, axes=("sample", "heads"))


class StockBench(MambaBench):
    """On mamba-ssm's kernels."""

    def __init__(self, point: Point, backend: Backend, device: torch.device) -> None:
        super().__init__(point, backend, device)
        self._tune()

    def _tune(self) -> None:
        """mamba-ssm keeps the tiles that were fastest in its first call, for every length.

        A sweep begins with its shortest point, where that choice would be made by noise.
        """
        length = min(TUNING_TOKENS, segment_length(self.params, 1))
        x = self.x.new_empty(1, length, self.x.shape[-1]).normal_()
        with self.mode():
            with self._autocast():
                y = self.layer(x.requires_grad_(self.params["backward"]))
            if y.requires_grad:
                torch.autograd.grad(y, x, torch.randn_like(y))


class SegmentedBench(StockBench):
    def columns(self) -> Row:
        return {"variant": f"pieces of {segment_length(self.params, self.params['batch_size'])}"}
