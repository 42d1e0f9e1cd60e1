"""Times Hyena's step.

Its filter is noise from the start, since a second check would have to read the context again.
"""

import torch
from torch import Tensor

from sweep.backends import Backend, causal_conv1d
from sweep.backends.hyena import GATED, with_new_token
from sweep.core.point import Point
from sweep.core.row import Row
from sweep.workloads.hyena.reference import SHORTCUT, last_token
from sweep.workloads.hyena.weights import initial_layer, make_filter_noise
from sweep.workloads.shared.decode_bench import DecodeBench
from sweep.workloads.shared.mixer_bench import Weights


class StepBench(DecodeBench):
    unbatched = ("taps",)

    def __init__(self, point: Point, backend: Backend, device: torch.device) -> None:
        whole = with_new_token(point.params)
        layer = initial_layer(whole, backend.name)
        make_filter_noise(layer, whole)
        # The new token then weighs about as much as all the others.
        layer.get_parameter(SHORTCUT).detach().uniform_(0.3, 0.6)
        super().__init__(layer, point.params, device)
        self._short_conv = layer.chosen_short_conv(self.token, self.arithmetic)
        self.steps = (causal_conv1d.FAMILY[self._short_conv],)

    def columns(self) -> Row:
        return super().columns() | {"short_conv": self._short_conv}

    def reference(self, weights: Weights, sample: int) -> Tensor:
        p, pieces = self.params, self.sequence(sample)
        return last_token(weights, pieces, p["seq_len"] + 1, p["grid"], p["form"] == GATED)
