"""Times Hyena, ours or the peer's, and checks it at full length."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from sweep.backends import Backend, causal_conv1d
from sweep.backends.fftconv import NATIVE_FUSED, wraps
from sweep.backends.hyena import GATED, exact_form
from sweep.core.point import Params, Point
from sweep.core.row import Row
from sweep.layers.hyena.whole import whole_layer
from sweep.ops.hyena.convolution import takes_one_launch
from sweep.ops.hyena.plans import Settings
from sweep.workloads.bench import Bench, Check, Spread
from sweep.workloads.fftconv.bench import FftconvBench, variant
from sweep.workloads.hyena.reference import SHORTCUT, hyena
from sweep.workloads.hyena.step_bench import StepBench
from sweep.workloads.hyena.weights import (
    initial_layer,
    make_filter_noise,
    noise_is_white,
    vary_constants,
)
from sweep.workloads.shared.mixer_bench import MixerBench, Weights

# The peer rounds its filter's coordinates to 16 bits under autocast.
PEER_LIMIT = 1e-1
# That error is in the filter, so it drifts slowly along the tokens, and only a long window
# averages over it.
PEER_WINDOWS = 4
PEER_LEAST_WINDOW = 1024


def build(point: Point, backend: Backend, device: torch.device) -> Bench:
    return (StepBench if point.params["decode"] else OwnBench)(point, backend, device)


class HyenaBench(MixerBench):
    def __init__(self, layer: nn.Module, params: Params, device: torch.device) -> None:
        super().__init__(layer, params, device)
        self.spread = Spread.FORWARDS if params["causal"] else Spread.EVERYWHERE

    def reference(self, weights: Weights, x: Tensor, positions: Tensor | None) -> Iterable[Tensor]:
        p = self.params
        return hyena(weights, x, p["grid"], p["causal"], p["form"] == GATED, wraps(p))


class OwnBench(HyenaBench):
    """`sweep.layers.Hyena`, on any of its backends."""

    def __init__(self, point: Point, backend: Backend, device: torch.device) -> None:
        params = point.params
        layer = initial_layer(params, backend.name)
        super().__init__(layer, params, device)
        self.primes = params["cache_filter"] and not params["backward"]
        self._point, self._backend = point, backend
        form, backward = exact_form(params), params["backward"]
        fused = whole_layer(backend.name, form, backward, self.arithmetic) is not None
        self._note = None if fused else "PyTorch around the convolution"
        if fused and self._in_one_launch():
            self._backend, self._note = NATIVE_FUSED, "in one launch"
        # Choosing builds the kernel, or fails for want of a package, before anything is timed.
        self._short_conv = "fused" if fused else layer.chosen_short_conv(self.x, self.arithmetic)
        self.steps = () if fused else (causal_conv1d.FAMILY[self._short_conv],)

    def _in_one_launch(self) -> bool:
        p, x = self.params, self.x
        call = (x.shape[1:-1], p["grid"], p["causal"], self.arithmetic, p["form"] == GATED)
        batched = p["batch_size"] > 1 and not p["cache_filter"]
        return takes_one_launch(Settings(*call, x.device), batched, p["backward"])

    def columns(self) -> Row:
        notes = [variant(self._backend, self.params, self.x.device), self._note]
        return {"short_conv": self._short_conv, "variant": ", ".join(filter(None, notes))}

    def check(self, results: Sequence[Tensor], may_call: bool) -> Check:
        yield from super().check(results, may_call)
        subject = "the output under a noise filter"
        yield from self.check_again(subject, self._make_noise, may_call)
        # The noise filter checks no gradient, and plain PyTorch derives its own.
        own_gradients = self.params["backward"] and not self._backend.is_pytorch
        if may_call and (own_gradients or not noise_is_white(self.params)):
            yield from self._check_convolution_alone(own_gradients)

    def _check_convolution_alone(self, backward: bool) -> Check:
        """Where the network cannot give white noise, the backend's convolution is handed some."""
        settings = {"backward": backward, "compile": False, "per_sample_filter": False}
        point = replace(self._point, params={**self.params, **settings})
        alone = FftconvBench(point, self._backend, self.x.device)
        return alone.check_without_shortcut("in the convolution of white noise")

    def _make_noise(self) -> None:
        make_filter_noise(self.layer, self.params)
        vary_constants(self.layer, self.params)
        # Without it the first outputs are tiny, and an output norm would magnify their rounding.
        if not noise_is_white(self.params) and self.params["form"] != GATED:
            self.layer.get_parameter(SHORTCUT).zero_()  # It would cover the little a shift changes.


class PeerBench(HyenaBench):
    """nvSubquadratic's layer, with the weights and the input that ours gets."""

    def __init__(self, point: Point, backend: Backend, device: torch.device) -> None:
        from sweep.workloads.hyena.peer import keep_filter, peer_layer

        params = point.params
        weights = initial_layer(params, "auto").state_dict()
        with torch.random.fork_rng(devices=[]):
            layer = peer_layer(params, device)
        layer.load_state_dict(weights)
        super().__init__(layer, params, device)
        self.usual_limit, self.limit = self.limit, PEER_LIMIT
        self.window = max(params["seq_len"] // PEER_WINDOWS, PEER_LEAST_WINDOW)
        if params["cache_filter"] and not params["backward"]:
            with self.mode():
                keep_filter(layer, params)

    def columns(self) -> Row:
        return {"short_conv": causal_conv1d.TORCH.name}
