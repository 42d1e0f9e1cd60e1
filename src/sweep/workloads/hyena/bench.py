"""Times Hyena, ours or the peer's, and checks it at full length."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from sweep.backends import Backend, causal_conv1d
from sweep.core.point import Params, Point
from sweep.core.row import Row
from sweep.layers import Hyena
from sweep.layers.hyena import whole_layer
from sweep.workloads.bench import Check, Spread
from sweep.workloads.fftconv.bench import FftconvBench, variant
from sweep.workloads.hyena.reference import (
    NETWORK,
    NETWORK_LAYERS,
    NORM,
    SHORTCUT,
    grid_half,
    hyena,
)
from sweep.workloads.shared.mixer_bench import MixerBench, Weights

# The peer rounds its filter's coordinates to 16 bits under autocast.
PEER_LIMIT = 1e-1
# That error is in the filter, so it drifts slowly along the tokens, and only a long window
# averages over it.
PEER_WINDOWS = 4
PEER_LEAST_WINDOW = 1024
# The share of the limit that rounding the coordinates to fp32 may use up under the noise filter.
ROUNDING_SHARE = 0.25


class HyenaBench(MixerBench):
    def __init__(self, layer: nn.Module, params: Params, device: torch.device) -> None:
        super().__init__(layer, params, device)
        self.spread = Spread.FORWARDS if params["causal"] else Spread.EVERYWHERE

    def reference(self, weights: Weights, x: Tensor, positions: Tensor | None) -> Iterable[Tensor]:
        return hyena(weights, x, self.params["grid"], self.params["causal"])


class OwnBench(HyenaBench):
    """`sweep.layers.Hyena`, on any of its backends."""

    def __init__(self, point: Point, backend: Backend, device: torch.device) -> None:
        params = point.params
        layer = _initial_layer(params, backend.name)
        super().__init__(layer, params, device)
        self.primes = params["cache_filter"] and not params["backward"]
        self._point, self._backend = point, backend
        fused = whole_layer(backend.name, params["backward"]) is not None
        # Choosing builds the kernel, or fails for want of a package, before anything is timed.
        self._short_conv = "fused" if fused else layer.chosen_short_conv(self.x, self.arithmetic)
        self.steps = () if fused else (causal_conv1d.FAMILY[self._short_conv],)

    def columns(self) -> Row:
        return {
            "short_conv": self._short_conv,
            "variant": variant(self._backend, self.params, self.x.device),
        }

    def check(self, results: Sequence[Tensor], may_call: bool) -> Check:
        yield from super().check(results, may_call)
        subject = "the output under a noise filter"
        yield from self.check_again(subject, self._make_filter_noise, may_call)
        # The noise filter checks no gradient, and plain PyTorch derives its own.
        own_gradients = self.params["backward"] and not self._backend.plain
        if may_call and (own_gradients or self._noise_bound() < self._white_bound()):
            yield from self._check_convolution_alone(own_gradients)

    def _white_bound(self) -> float:
        """First-layer weights up to this turn each sine by up to pi from tap to tap."""
        return math.pi * grid_half(self.params["resolution"], self.params["grid"])

    def _noise_bound(self) -> float:
        """No more than fp32 coordinates can resolve."""
        resolvable: float = ROUNDING_SHARE * self.limit * 2**24 / self.params["data_dim"]
        return min(self._white_bound(), resolvable)

    def _check_convolution_alone(self, backward: bool) -> Check:
        """Where the network cannot give white noise, the backend's convolution is handed some."""
        settings = {"backward": backward, "compile": False, "per_sample_filter": False}
        point = replace(self._point, params={**self.params, **settings})
        alone = FftconvBench(point, self._backend, self.x.device)
        return alone.check_without_shortcut("in the convolution of white noise")

    def _make_filter_noise(self) -> None:
        """A smooth filter forgives a shift, and any fault at high frequencies."""
        weight, bound = self.layer.get_parameter, self._noise_bound()
        weight(f"{NETWORK}{NETWORK_LAYERS[0]}.weight").uniform_(-bound, bound)
        if bound < self._white_bound():
            weight(SHORTCUT).zero_()  # It would cover the little that a shift changes.
        # These start as zeros and ones, which a kernel could ignore unseen.
        for layer in NETWORK_LAYERS:
            weight(f"{NETWORK}{layer}.bias").uniform_(-math.pi, math.pi)
        weight(NORM + "weight").uniform_(0.5, 1.5)
        weight(NORM + "bias").uniform_(-0.1, 0.1)


class PeerBench(HyenaBench):
    """nvSubquadratic's layer, with the weights and the input that ours gets."""

    def __init__(self, point: Point, backend: Backend, device: torch.device) -> None:
        from sweep.workloads.hyena.peer import keep_filter, peer_layer

        params = point.params
        weights = _initial_layer(params, "auto").state_dict()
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


def _initial_layer(p: Params, backend: str) -> Hyena:
    layer = Hyena(
        p["hidden_dim"],
        p["data_dim"],
        grid=p["grid"],
        causal=p["causal"],
        cache_filter=p["cache_filter"],
        backend=backend,
        short_conv_backend=p["short_conv_backend"],
    )
    scale = grid_half(p["resolution"], p["grid"]) ** (-p["data_dim"] / 2)
    with torch.no_grad():
        layer.get_parameter(NETWORK + "out_linear.weight").mul_(scale)
    return layer
