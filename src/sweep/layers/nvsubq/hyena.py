"""Reads the options and the weights of nvSubquadratic's Hyena."""

import math
from typing import Any

import torch
from torch import Tensor

from sweep.backends.fftconv import CIRCULAR, ZERO
from sweep.layers.hyena.options import NONE
from sweep.layers.nvsubq.part import kind_of, refuse, require
from sweep.ops.hyena.pytorch import L2_EPS, NORM_EPS, RMS_EPS, SHORT_TAPS

Settings = dict[str, Any]
Weights = dict[str, Tensor]

_KERNEL = "mixer.global_conv.kernel."
_EMBEDDING = _KERNEL + "positional_embedding."
_ACTIVATIONS = {
    "Identity": NONE,
    "SiLU": "silu",
    "Sigmoid": "sigmoid",
    "GELU": "gelu",
    "ReLU": "relu",
    "Tanh": "tanh",
    "Sine": "sin",
}
_NORMS = {
    "Identity": NONE,
    "LayerNorm": "layer",
    "RMSNorm": "rms",
    "RMSNormChannelFirst": "rms",
    "GroupNorm": "group",
    "L2Norm": "l2",
}
_MASKS = {
    "Identity": NONE,
    "GaussianModulationND": "gaussian",
    "BlockAlignedGaussianModulationND": "gaussian",
    "ExponentialModulationND": "exponential",
}
_FOURIER, _LEARNED = (
    "RandomFourierPositionalEmbeddingND",
    "LearnableOmegaSIRENPositionalEmbeddingND",
)
_EMBEDDINGS = ("SIRENPositionalEmbeddingND", "MultiOmegaSIRENPositionalEmbeddingND", _LEARNED)
# Beside their embeddings, these differ only in their initial weights.
_SIRENS = (
    "SIRENKernelND",
    "MultiOmegaSIRENKernelND",
    "BlockDiagonalMultiOmegaSIRENKernelND",
    "LearnableOmegaSIRENKernelND",
    "BlockDiagonalLearnableOmegaSIRENKernelND",
)


def read_hyena(layer: Any, weights: Weights) -> Settings:
    """The arguments of our `Hyena`. It brings `weights` into that layer's form."""
    mixer = layer.mixer
    conv = mixer.global_conv
    kind_of("global_conv_cfg", conv, ["CKConvND"])
    return {
        "hidden_dim": conv.hidden_dim,
        "data_dim": conv.data_dim,
        "grid": conv.grid_type or "double",
        "causal": conv.is_causal,
        "boundary": [CIRCULAR if wraps else ZERO for wraps in conv._periodic_per_axis],
        "key_gate": _activation("gate_nonlinear_cfg", mixer.gate_nonlinear),
        "value_gate": _activation("gate_nonlinear_2_cfg", mixer.gate_nonlinear_2),
        "qkv_bias": layer.qkv_proj.bias is not None,
        "out_bias": layer.out_proj.bias is not None,
        **_short_conv(mixer.short_conv, conv.data_dim, conv.is_causal),
        **_norms(mixer, conv.hidden_dim),
        **_network(conv.kernel, weights),
        **_mask(conv.mask, weights),
    }


def _activation(option: str, module: Any) -> str:
    name = _ACTIVATIONS[kind_of(option, module, _ACTIVATIONS)]
    require(f"{option}.approximate", getattr(module, "approximate", "none"), "none")
    return name


def _short_conv(conv: Any, axes: int, causal: bool) -> Settings:
    option = "short_conv_cfg"
    kind = kind_of(option, conv, [f"Conv{axes}d", "CausalConv1D", "SubqOpsCausalConv1d"])
    require(f"{option}.kernel_size", conv.kernel_size, (SHORT_TAPS,) * axes)
    require(f"{option}.stride", conv.stride, (1,) * axes)
    require(f"{option}.dilation", conv.dilation, (1,) * axes)
    require(f"{option}.groups", conv.groups, conv.in_channels)
    require(f"{option}.activation", getattr(conv, "activation", "identity"), "identity")
    pads_itself = kind != f"Conv{axes}d"
    if not pads_itself:
        require(f"{option}.padding", conv.padding, (1,) * axes, "same")
        require(f"{option}.padding_mode", conv.padding_mode, "zeros")
    if causal != (pads_itself and getattr(conv, "is_causal", True)):
        refuse(
            option,
            "sweep's short conv is causal exactly when the long one is, but this one is "
            f"{'centred' if causal else 'causal'} and global_conv_cfg.is_causal is {causal}",
        )
    return {"short_conv_bias": conv.bias is not None}


def _norms(mixer: Any, channels: int) -> Settings:
    norms = {
        "qk_norm": ("qk_norm_cfg", mixer.q_norm),
        "inner_norm": ("pixelhyena_norm_cfg", mixer.pixelhyena_norm),
        "output_norm": ("output_norm_cfg", mixer.output_norm),
    }
    settings: Settings = {name: _norm(*norm, channels) for name, norm in norms.items()}
    if mixer.q_norm is not None and type(mixer.gate_nonlinear).__name__ == "Identity":
        q, k = ([type(n), n.extra_repr(), vars(n).get("eps")] for n in (mixer.q_norm, mixer.k_norm))
        if q != k:
            refuse("qk_norm_cfg", "sweep has one kind of norm for q and k, and these differ")
    scaled = [
        (settings[name], *norms[name]) for name in norms if settings[name] not in (NONE, "l2")
    ]
    if any(norm.eps != (RMS_EPS if kind == "rms" else NORM_EPS) for kind, _, norm in scaled):
        settings["norm_eps"] = _shared("eps", [norm[1:] for norm in scaled])
    if grouped := [norm[1:] for norm in scaled if norm[0] == "group"]:
        settings["norm_groups"] = _shared("num_groups", grouped)
    return settings


def _shared(attribute: str, norms: list[tuple[str, Any]]) -> Any:
    values = {f"{option}.{attribute}": getattr(norm, attribute) for option, norm in norms}
    if len(distinct := set(values.values())) > 1 or None in distinct:
        refuse(", ".join(values), f"sweep takes one number for all, not {list(values.values())}")
    return distinct.pop()


def _norm(option: str, norm: Any, channels: int) -> str:
    kind = NONE if norm is None else _NORMS[kind_of(option, norm, _NORMS)]
    if kind == "l2":
        require(f"{option}.dim", norm.dim, -1, 1)
        require(f"{option}.eps", norm.eps, L2_EPS)
    elif kind != NONE:
        affine = "affine" if kind == "group" else "elementwise_affine"
        require(f"{option}.{affine}", norm.weight is not None, True)
        require(f"{option}.normalized_shape", tuple(norm.weight.shape), (channels,))
        require(f"{option}.bias", kind == "rms" or norm.bias is not None, True)
    return kind


def _network(kernel: Any, weights: Weights) -> Settings:
    kind = kind_of("kernel_cfg", kernel, [*_SIRENS, "RandomFourierKernelND"])
    embedding = kernel.positional_embedding
    if kind in _SIRENS:
        if kernel.film_generator is not None:
            refuse("kernel_cfg.film_cfg", "sweep's Hyena takes no conditioning")
        hidden, activations = list(kernel.hidden_linears), [kernel.sine]
        if kind_of("kernel_cfg", embedding, _EMBEDDINGS) == _LEARNED:
            _fold_frequencies(embedding, weights)
    else:
        kind_of("kernel_cfg", embedding, [_FOURIER])
        hidden, activations = kernel.kernel_network[::2], kernel.kernel_network[1::2]
        _as_sines(len(hidden), weights)
    linears = [embedding.linear, *hidden, kernel.out_linear]
    for linear in linears:
        kind_of("kernel_cfg", linear, ["Linear"])
    names = [_activation("kernel_cfg.nonlinear_cfg", module) for module in activations]
    require("kernel_cfg.nonlinear_cfg", names, names[:1] * len(names))
    # Its grid grows with the input, and then only the grid itself tells the step.
    ends = embedding.grid_cache.flatten(0, -2)[-1].tolist()
    halves = embedding.L_cache_per_axis
    return {
        "filter_width": kernel.mlp_hidden_dim,
        "filter_embedding_width": kernel.embedding_dim,
        "filter_depth": len(hidden) + 1,
        "filter_activation": names[0],
        "filter_step": [end / (half - 1) for end, half in zip(ends, halves, strict=True)],
        "filter_bias": kernel.out_linear.bias is not None,
    }


def _fold_frequencies(embedding: Any, weights: Weights) -> None:
    """A learned factor on each phase becomes part of its weights."""
    bounds = embedding.omega_0_scale_min, embedding.omega_0_scale_max
    scale = weights.pop(_EMBEDDING + "omega_0_scale").float().clamp(*bounds)
    factors = embedding.omega_0_const * scale
    for name, factor in (("linear.weight", factors[:, None]), ("linear.bias", factors)):
        if (weight := weights.get(_EMBEDDING + name)) is not None:
            weights[_EMBEDDING + name] = (weight * factor).to(weight.dtype)


def _as_sines(hidden_layers: int, weights: Weights) -> None:
    """The Fourier features' cosines become sines that are a quarter turn ahead."""
    weight, bias = _EMBEDDING + "linear.weight", _EMBEDDING + "linear.bias"
    require("kernel_cfg.use_bias", bias in weights, True)
    weights[weight] = weights[weight].repeat(2, 1)
    weights[bias] = torch.cat([weights[bias] + math.pi / 2, weights[bias]])
    for index in range(hidden_layers):
        for name in ("weight", "bias"):
            theirs = f"{_KERNEL}kernel_network.{2 * index}.{name}"
            weights[f"{_KERNEL}hidden_linears.{index}.{name}"] = weights.pop(theirs)


def _mask(mask: Any, weights: Weights) -> Settings:
    kind = _MASKS[kind_of("mask_cfg", mask, _MASKS)]
    if kind != "gaussian":
        return {"mask": kind}
    weights["mixer.global_conv.mask.std_param"] = mask._compute_std().to(mask.std_param.dtype)
    return {"mask": kind, "mask_bounds": (mask.min_std, mask.max_std)}
