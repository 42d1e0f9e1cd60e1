"""nvSubquadratic's own Hyena layer, configured to compute the same function as ours."""

from typing import Any

import torch
from nvsubquadratic.lazy_config import LazyConfig
from nvsubquadratic.modules.causal_conv1d import CausalConv1D
from nvsubquadratic.modules.ckconv_nd import CKConvND
from nvsubquadratic.modules.hyena_nd import Hyena
from nvsubquadratic.modules.kernels_nd import SIRENKernelND
from nvsubquadratic.modules.masks_nd import GaussianModulationND
from nvsubquadratic.modules.rms_norm import RMSNorm
from nvsubquadratic.modules.sequence_mixer import QKVSequenceMixer
from nvsubquadratic.ops import fftconv
from nvsubquadratic.utils.qk_norm import L2Norm
from torch import nn

from sweep.backends.fftconv import grid_halves, wraps
from sweep.backends.hyena import FILTER_DEPTH, GATED
from sweep.core.point import Params, extents


def peer_layer(p: Params, device: torch.device) -> nn.Module:
    # The peer's product of spectra is in place, which is quicker in eager mode. Inductor can fuse
    # only its other form, in real numbers. The switch is global, so every layer sets it.
    fftconv.COMPILE_COMPATIBLE = p["compile"]
    mixer = LazyConfig(Hyena)(
        global_conv_cfg=_global_conv(p),
        short_conv_cfg=_short_conv(p),
        **_gates_and_norms(p),
    )
    layer: nn.Module = QKVSequenceMixer(p["hidden_dim"], mixer)
    if device.type == "cpu":
        # The peer counts on autocast to run its norm in fp32, which it does on a GPU only.
        norm = layer.get_submodule(
            "mixer.q_norm" if p["form"] == GATED else "mixer.pixelhyena_norm"
        )
        norm.register_forward_pre_hook(lambda _, inputs: inputs[0].float())
    return layer


def keep_filter(layer: nn.Module, p: Params) -> None:
    """Generate the filter now and never again. The peer has no cache of its own."""
    conv: Any = layer.get_submodule("mixer.global_conv")
    taps, grid = conv.kernel(list(grid_halves(p)))
    if p["form"] == GATED:
        taps = conv.mask(grid=grid, x=taps)
        conv.mask.forward = lambda grid, x: x
    conv.kernel.forward = lambda *_, **__: (taps, grid)


def _gates_and_norms(p: Params) -> dict[str, Any]:
    if p["form"] == GATED:
        return {
            "gate_nonlinear_cfg": LazyConfig(nn.SiLU)(),
            "gate_nonlinear_2_cfg": LazyConfig(nn.Sigmoid)(),
            "qk_norm_cfg": LazyConfig(L2Norm)(),
            "pixelhyena_norm_cfg": LazyConfig(RMSNorm)(dim=p["hidden_dim"]),
            "output_norm_cfg": LazyConfig(RMSNorm)(dim=p["hidden_dim"]),
        }
    return {
        "gate_nonlinear_cfg": LazyConfig(nn.Identity)(),
        "qk_norm_cfg": None,
        "pixelhyena_norm_cfg": LazyConfig(nn.LayerNorm)(normalized_shape=p["hidden_dim"]),
    }


def _global_conv(p: Params) -> Any:
    network = LazyConfig(SIRENKernelND)(
        out_dim=p["hidden_dim"],
        data_dim=p["data_dim"],
        mlp_hidden_dim=p["filter_width"],
        num_layers=FILTER_DEPTH,
        embedding_dim=p["filter_width"],
        omega_0=10.0,
        L_cache=list(extents(p)),
        use_bias=True,
    )
    mask = LazyConfig(GaussianModulationND)(data_dim=p["data_dim"], num_channels=p["hidden_dim"])
    return LazyConfig(CKConvND)(
        data_dim=p["data_dim"],
        hidden_dim=p["hidden_dim"],
        kernel_cfg=network,
        mask_cfg=mask if p["form"] == GATED else LazyConfig(nn.Identity)(),
        grid_type="single" if wraps(p) else p["grid"],
        fft_padding=p["boundary"],
        is_causal=p["causal"],
    )


def _short_conv(p: Params) -> Any:
    channels = 3 * p["hidden_dim"]
    centred = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[p["data_dim"] - 1]
    return LazyConfig(CausalConv1D if p["causal"] else centred)(
        in_channels=channels,
        out_channels=channels,
        kernel_size=3,
        padding=0 if p["causal"] else 1,
        groups=channels,
        bias=False,
    )
