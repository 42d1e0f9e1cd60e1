"""`from_nvsubquadratic`."""

from typing import Any

import torch
from torch import nn

from sweep.layers.attention import Attention
from sweep.layers.hyena.layer import Hyena
from sweep.layers.nvsubq.hyena import Settings, read_hyena
from sweep.layers.nvsubq.part import kind_of, refuse, require, require_untouched


def from_nvsubquadratic(layer: nn.Module) -> Hyena | Attention:
    """Our layer with the function of nvSubquadratic's `QKVSequenceMixer` round Hyena or attention.

    It has copies of the weights, on their device and in their dtype. A ValueError names any option
    that it cannot reproduce.
    """
    peer: Any = layer
    kind_of("layer", peer, ["QKVSequenceMixer"])
    for name in ("qkv_proj", "out_proj"):
        kind_of(name, getattr(peer, name), ["Linear"])
    require_untouched(peer)
    if peer.qkv_proj.weight.is_meta:
        refuse("layer", "it is on the meta device, where it has no weights")
    weights = {name: weight.clone() for name, weight in layer.state_dict().items()}
    is_hyena = kind_of("mixer_cfg", peer.mixer, ["Hyena", "Attention"]) == "Hyena"
    with torch.no_grad():
        settings = read_hyena(peer, weights) if is_hyena else _read_attention(peer)
    with torch.device("meta"):  # This draws no random numbers.
        ours = Hyena(**settings) if is_hyena else Attention(**settings)
    shapes = [
        {(name, w.shape) for name, w in each.items()} for each in (weights, ours.state_dict())
    ]
    if odd := sorted({name for name, _ in shapes[0] ^ shapes[1]}):
        refuse(", ".join(odd), "sweep's layer has no such weight, or has it in another shape")
    if isinstance(ours, Attention):
        # Without a rotation, the peer's takes any number of axes.
        ours.data_dim = None  # type: ignore[assignment]
    ours.load_state_dict(weights, assign=True)
    trained = {name: weight.requires_grad for name, weight in layer.named_parameters()}
    for name, weight in ours.named_parameters():
        weight.requires_grad_(trained.get(name, any(trained.values())))
    return ours.train(layer.training)


def _read_attention(peer: Any) -> Settings:
    mixer = peer.mixer
    if mixer.use_rope:
        refuse(
            "use_rope",
            "its rotary embedding gives the two channels of a pair different angles, "
            "and sweep's does not",
        )
    require("apply_qk_norm", mixer.apply_qk_norm, True)
    require("attn_dropout", mixer.attn_dropout, 0)
    require("qkv_bias", peer.qkv_proj.bias is not None, False)
    require("out_proj_bias", peer.out_proj.bias is not None, False)
    return {
        "hidden_dim": mixer.hidden_dim,
        "data_dim": 1,
        "num_heads": mixer.num_heads,
        "rope": False,
        "causal": mixer.is_causal,
    }
