"""What a backend that runs the whole layer in its own kernels needs of the modules."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from sweep.backends.hyena import FILTER_DEPTH, FILTER_WIDTH, GATED, PLAIN, has_whole_layer
from sweep.layers.hyena.filter import GaussianMask, GlobalConv, network_linears
from sweep.layers.hyena.mixer import CONVS, Mixer
from sweep.layers.hyena.seal import Place
from sweep.layers.hyena.wide import L2Norm, LayerNorm, RMSNorm
from sweep.layers.submodules import as_built, is_depthwise, is_projection, parts, weight_of
from sweep.ops.dispatch.operands import in_dtype
from sweep.ops.dispatch.selection import implementation, needs_plain_pytorch
from sweep.ops.hyena import training  # noqa: F401 (an exported graph needs its op registered)
from sweep.ops.hyena.op import WholeLayer
from sweep.ops.hyena.pytorch import (
    L2_EPS,
    NORM_EPS,
    RMS_EPS,
    SHORT_TAPS,
    FilterWeights,
    TokenWeights,
    bounded,
    gaussian_bounds,
    grid_radii,
)

_NEARLY_ZERO = 1e-10  # A mask is divided by it, and its gradient by the cube of the result.
_NORMS: dict[str, list[tuple[str, type[nn.Module], float]]] = {
    PLAIN: [("pixelhyena_norm", LayerNorm, NORM_EPS)],
    GATED: [
        ("q_norm", L2Norm, L2_EPS),
        ("pixelhyena_norm", RMSNorm, RMS_EPS),
        ("output_norm", RMSNorm, RMS_EPS),
    ],
}


def whole_layer(
    backend: str, form: str | None, backward: bool, dtype: torch.dtype
) -> WholeLayer | None:
    """None where the layer is plain PyTorch around the backend's long convolution."""
    if not has_whole_layer(form, backward, dtype.itemsize) or needs_plain_pytorch():
        return None
    found = implementation("hyena", backend)
    return found if isinstance(found, WholeLayer) else None


def unchanged(layer: Any) -> bool:
    """Whether a layer that has an `exact_form` is still that function of its weights."""
    top, form, options = parts(layer), layer.exact_form, layer.options
    # A part of the right class may come from a layer with other options.
    if not as_built(top["mixer"], Mixer) or top["mixer"].options != options:
        return False
    mixer, norms = parts(top["mixer"]), _NORMS[form]
    if len(mixer) != 2 + len(norms) or not as_built(mixer["global_conv"], GlobalConv):
        return False
    for name, kind, eps in norms:
        if (
            not as_built(mixer[name], kind)
            or mixer[name].eps != eps
            or _lacks_a_weight(mixer[name])
        ):
            return False
    conv = parts(mixer["global_conv"])
    mask, linears = conv.get("mask"), network_linears(conv["kernel"])
    return (
        (mask is None if form == PLAIN else as_built(conv["mask"], GaussianMask))
        and linears is not None
        and mixer["global_conv"].options == options
        and conv["kernel"].activation == options.filter_activation
        and [linear.in_features for linear in linears[1:]] == [FILTER_WIDTH] * FILTER_DEPTH
        and not any(map(_lacks_a_weight, linears))
        and is_depthwise(mixer["short_conv"], CONVS[layer.data_dim - 1], SHORT_TAPS, bias=False)
        and is_projection(top["qkv_proj"])
        and is_projection(top["out_proj"])
    )


def _lacks_a_weight(module: nn.Module) -> bool:
    own = module._parameters
    return own.get("weight", module) is None or own.get("bias", module) is None


def places(layer: nn.Module) -> list[Place | None]:
    """Where a layer that is `unchanged` has the fields of `TokenWeights` and `FilterWeights`."""
    own = parts(layer)
    mixer = parts(own["mixer"])
    conv, norm = mixer["global_conv"], mixer["pixelhyena_norm"]
    output_norm, mask = mixer.get("output_norm"), parts(conv).get("mask")
    kernel = parts(parts(conv)["kernel"])
    embed = parts(kernel["positional_embedding"])["linear"]
    linears = (embed, *parts(kernel["hidden_linears"]).values(), kernel["out_linear"])
    return [
        (own["qkv_proj"], "weight"),
        (mixer["short_conv"], "weight"),
        (norm, "weight"),
        (norm, "bias") if output_norm is None else None,
        None if output_norm is None else (output_norm, "weight"),
        (own["out_proj"], "weight"),
        *[(linear, name) for linear in linears for name in ("weight", "bias")],
        (conv, "shortcut"),
        None if mask is None else (mask, "std_param"),
    ]


def weights_of(layer: nn.Module) -> tuple[TokenWeights, FilterWeights]:
    """Of a layer that is `unchanged`. The kernels take the second through `on_grid`."""
    return grouped([None if place is None else weight_of(*place) for place in places(layer)])


def grouped(weights: list[Any]) -> tuple[TokenWeights, FilterWeights]:
    """What is at the `places`."""
    return TokenWeights(*weights[:6]), FilterWeights(*weights[6:])


def on_grid(layer: Any, network: FilterWeights, extents: Sequence[int]) -> FilterWeights:
    """With a mask's std within its bounds, and for coordinates that span -1 to 1."""
    steps = layer.options.filter_step
    if network.std is None and steps is None:
        return network
    radii = grid_radii(extents, layer.grid)
    if network.std is not None:
        mask = parts(parts(parts(layer)["mixer"])["global_conv"])["mask"]
        bounds = mask.bounds or gaussian_bounds(1 / max(1, *radii))
        network = network._replace(std=bounded(in_dtype(network.std, torch.float32), bounds))
    if steps is None:
        return network
    # An axis with one tap has it at 0, where the kernels have it at -1.
    ends = [step * radius or _NEARLY_ZERO for step, radius in zip(steps, radii, strict=True)]
    return network.reaching(ends)
