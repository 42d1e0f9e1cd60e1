"""Times the user's own layer, and checks it against the user's reference, if one is named."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from hydra.utils import instantiate
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from sweep.backends import Backend
from sweep.core.point import Point
from sweep.workloads.bench import Check, Omission
from sweep.workloads.catalog import workload_params
from sweep.workloads.shared.mixer_bench import MixerBench, Weights, without_tf32
from sweep.workloads.shared.pieces import piece_elements


class ModuleBench(MixerBench):
    foreign = True

    def __init__(self, point: Point, backend: Backend, device: torch.device) -> None:
        assert point.module is not None
        super().__init__(_instantiate(point.module), workload_params(point), device)
        self._reference = point.reference
        self._input_version = self.x._version
        if self._reference is not None:
            self._build_reference()  # A fault in it is the point's error, not a check left out.
        self._settled_random_state: Tensor | None = None

    def call(self) -> Sequence[Tensor]:
        results = super().call()
        if self._settled_random_state is None:  # A lazy module draws its weights in its first call.
            self._settled_random_state = self._random_state()
        return results

    def check(self, results: Sequence[Tensor], may_call: bool) -> Check:
        if self._reference is None:
            if not results[0].isfinite().all():
                yield Omission("the output", "it has no reference, and it is not finite")
        elif self.x._version != self._input_version:
            yield Omission("the output", "the module overwrites its input")
        elif self._has_drawn_again():
            yield Omission("the output", "the module draws random numbers, as dropout does")
        else:
            yield from super().check(results, may_call)

    def reference(self, weights: Weights, x: Tensor, positions: Tensor | None) -> Iterable[Tensor]:
        """In fp32, since the user's code need not know float64."""
        other = self._build_reference().to(x.device)
        narrow = {name: weight.float() for name, weight in weights.items()}
        with without_tf32():
            y: Tensor = torch.func.functional_call(other, narrow, x.clone())
        if y.shape != x.shape:
            raise ValueError(f"the reference returned shape {list(y.shape)}, not {list(x.shape)}")
        tokens = max(1, piece_elements(x.device) // (len(x) * x.shape[-1]))
        return torch.split(y.flatten(1, -2), tokens, dim=1)

    def _build_reference(self) -> nn.Module:
        assert self._reference is not None
        other = _instantiate(self._reference).train(self.layer.training)
        state = self.layer.state_dict()
        if not any(map(is_lazy, state.values())):
            other.load_state_dict(state)
        return other

    def _has_drawn_again(self) -> bool:
        assert self._settled_random_state is not None
        return not torch.equal(self._random_state(), self._settled_random_state)

    def _random_state(self) -> Tensor:
        return torch.cuda.get_rng_state() if self.x.is_cuda else torch.get_rng_state()


def _instantiate(config: Mapping[str, Any]) -> nn.Module:
    module = instantiate(dict(config), _convert_="all")
    if not isinstance(module, nn.Module):
        raise TypeError(f"{config['_target_']} gave a {type(module).__name__}, not an nn.Module")
    return module
