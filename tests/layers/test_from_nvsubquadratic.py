import copy

import pytest
import torch
from torch import nn
from torch.nn.utils import prune

from support.tensor_errors import relative_error
from sweep.layers import from_nvsubquadratic

lazy_config = pytest.importorskip("nvsubquadratic.lazy_config")

C = 8


def config(target, **arguments):
    if isinstance(target, str):
        target = "nvsubquadratic." + (
            target if target.startswith("utils.") else "modules." + target
        )
    return lazy_config.LazyConfig(target)(**arguments)


def network(kind="SIRENKernelND", **arguments):
    usual = {"mlp_hidden_dim": 16, "embedding_dim": 8, "num_layers": 3, "use_bias": True}
    frequency = {} if kind.startswith("Block") else {"omega_0": 3.0}
    return config(f"kernels_nd.{kind}", out_dim=C, L_cache=12, **usual | frequency | arguments)


def short(kind=nn.Conv2d, **arguments):
    usual = {"kernel_size": 3, "groups": 3 * C, "padding": 1, "bias": False}
    return config(kind, in_channels=3 * C, out_channels=3 * C, **usual | arguments)


def hyena(axes=2, kernel=None, mask=None, conv=(), projections=(), **mixer):
    kernel = copy.deepcopy(kernel or network())
    kernel.data_dim = axes
    mask = mask and config(f"masks_nd.{mask[0]}", data_dim=axes, num_channels=C, **mask[1])
    long = {"grid_type": "double", "fft_padding": "zero", "mask_cfg": mask or config(nn.Identity)}
    long = config(
        "ckconv_nd.CKConvND", data_dim=axes, hidden_dim=C, kernel_cfg=kernel, **long | dict(conv)
    )
    usual = {
        "short_conv_cfg": short((nn.Conv1d, nn.Conv2d, nn.Conv3d)[axes - 1]),
        "gate_nonlinear_cfg": config(nn.Identity),
        "pixelhyena_norm_cfg": config(nn.LayerNorm, normalized_shape=C),
        "qk_norm_cfg": None,
    }
    return built(config("hyena_nd.Hyena", global_conv_cfg=long, **usual | mixer), projections)


def attention(projections=(), **arguments):
    usual = {"hidden_dim": C, "num_heads": 2, "apply_qk_norm": True, "use_rope": False}
    return built(config("attention.Attention", **usual | arguments), projections)


def built(mixer, projections):
    """No weight is left at zero or one."""
    torch.manual_seed(0)
    whole = config("sequence_mixer.QKVSequenceMixer", hidden_dim=C, mixer_cfg=mixer)
    layer = lazy_config.instantiate(whole, **dict(projections))
    for weight in layer.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    return layer


RMS, L2 = config("rms_norm.RMSNorm", dim=C), config("utils.qk_norm.L2Norm")
GAUSSIAN = ("GaussianModulationND", {})
CAUSAL = {"short_conv_cfg": short("causal_conv1d.CausalConv1D", padding=0, bias=True)}
SAME_WEIGHTS = {
    "gated": {
        "mask": GAUSSIAN,
        "gate_nonlinear_cfg": config(nn.SiLU),
        "gate_nonlinear_2_cfg": config(nn.Sigmoid),
        "qk_norm_cfg": L2,
        "pixelhyena_norm_cfg": RMS,
        "output_norm_cfg": RMS,
    },
    "causal, with biases": {
        "axes": 1,
        "conv": {"is_causal": True, "grid_type": "single"},
        "projections": {"qkv_bias": True, "out_proj_bias": True},
        **CAUSAL,
    },
    "one gate twice, no norm": {
        "axes": 1,
        "gate_nonlinear_cfg": config(nn.GELU),
        "pixelhyena_norm_cfg": config(nn.Identity),
        "kernel": network(num_layers=4, use_bias=False),
    },
    "circular, group norm": {
        "axes": 3,
        "conv": {"fft_padding": "circular", "grid_type": "single"},
        "qk_norm_cfg": config("utils.qk_norm.L2Norm", dim=1),
        "pixelhyena_norm_cfg": config(nn.GroupNorm, num_groups=2, num_channels=C),
        "mask": ("ExponentialModulationND", {}),
    },
    "mixed boundaries, q and k normed": {
        "conv": {"fft_padding": ["circular", "zero"], "grid_type": None},
        "mask": ("BlockAlignedGaussianModulationND", {"min_attenuation_at_step": 0.5}),
        "qk_norm_cfg": config("rms_norm_channel_first.RMSNormChannelFirst", dim=C, eps=0.01),
        "pixelhyena_norm_cfg": config(nn.LayerNorm, normalized_shape=C, eps=0.01),
        "kernel": network("BlockDiagonalMultiOmegaSIRENKernelND", num_blocks=2),
    },
}
OTHER_WEIGHTS = {
    "Fourier features": {"kernel": network("RandomFourierKernelND", nonlinear_cfg=config(nn.SiLU))},
    "learned frequencies": {
        "kernel": network("LearnableOmegaSIRENKernelND", omega_0_scale_max=1.0),
        "mask": ("GaussianModulationND", {"parametrization": "log"}),
    },
}


@pytest.mark.parametrize("name", SAME_WEIGHTS | OTHER_WEIGHTS)
def test_hyena_is_the_same_function_at_any_extents(name):
    peer = hyena(**(SAME_WEIGHTS | OTHER_WEIGHTS)[name])
    ours = from_nvsubquadratic(peer)
    for extents in ([12, 12, 12], [7, 4, 2], [17, 9, 14]):
        x = torch.randn(2, *extents[: ours.data_dim], C)
        assert relative_error(ours(x), copy.deepcopy(peer)(x)) < 1e-4, extents


@pytest.mark.parametrize("name", SAME_WEIGHTS)
def test_each_weight_has_the_peers_name_and_gradient(name):
    peer = hyena(**SAME_WEIGHTS[name])
    ours = from_nvsubquadratic(peer)
    x, slope = torch.randn(2, 2, *[11] * ours.data_dim, C)
    for layer in (ours, peer):
        layer(x).backward(slope)
    for key, weight in peer.named_parameters():
        assert relative_error(ours.get_parameter(key).grad, weight.grad) < 1e-4, key


@pytest.mark.parametrize(("form", "options"), [("plain", {}), ("gated", SAME_WEIGHTS["gated"])])
def test_a_peer_of_either_form_runs_the_whole_layer_kernels(emulator, form, options):
    kernel = network(mlp_hidden_dim=32, embedding_dim=32)
    peer = hyena(kernel=kernel, conv={"grid_type": "single"}, **options)
    ours, x = from_nvsubquadratic(peer), torch.randn(1, 55, 16, C)
    with torch.no_grad(), torch.autograd.profiler.profile() as profile:
        y = ours(x)
    assert ours.exact_form == form
    assert any(event.name.startswith("seqsweep::narrow_gate") for event in profile.function_events)
    assert relative_error(y, peer(x)) < 1e-4


def test_a_peer_whose_grid_has_grown_is_taken_as_it_now_is():
    peer = hyena(axes=1)
    for length in (15, 20):  # The second growth changes its step.
        peer(x := torch.randn(1, length, C))
    assert relative_error(from_nvsubquadratic(peer)(x), peer(x)) < 1e-4


@pytest.mark.parametrize(("causal", "shape"), [(True, [9]), (False, [9]), (False, [3, 4, 2])])
def test_attention_is_the_same_function(causal, shape):
    peer, x = attention(is_causal=causal), torch.randn(2, *shape, C)
    assert relative_error(from_nvsubquadratic(peer)(x), peer(x)) < 1e-4


def test_the_layer_has_copies_of_the_weights_as_they_are_held_and_draws_no_number():
    peer = hyena().double().eval()
    peer.qkv_proj.requires_grad_(False)
    state = torch.get_rng_state()
    ours = from_nvsubquadratic(peer)
    assert torch.equal(torch.get_rng_state(), state)
    assert {weight.dtype for weight in ours.parameters()} == {torch.float64} and not ours.training
    assert [n for n, w in ours.named_parameters() if not w.requires_grad] == ["qkv_proj.weight"]
    assert ours.out_proj.weight.data_ptr() != peer.out_proj.weight.data_ptr()


def changed(change):
    peer = hyena()
    change(peer)
    return peer


FILM = config("film.KernelFiLMGenerator", cond_dim=4, kernel_hidden_dim=16, num_film_layers=2)


@pytest.mark.parametrize(
    ("build", "option"),
    [
        (lambda: nn.Linear(2, 2), "layer: .* only of QKVSequenceMixer"),
        (lambda: hyena().to("meta"), "layer: it is on the meta device"),
        (lambda: hyena(kernel=network(film_cfg=FILM)), "kernel_cfg.film_cfg"),
        (
            lambda: hyena(short_conv_cfg=short(kernel_size=5, padding=2)),
            "short_conv_cfg.kernel_size",
        ),
        (
            lambda: hyena(short_conv_cfg=short(padding_mode="circular")),
            "short_conv_cfg.padding_mode",
        ),
        (lambda: hyena(short_conv_cfg=short(groups=1)), "short_conv_cfg.groups"),
        (lambda: hyena(short_conv_cfg=config(nn.Identity)), "short_conv_cfg"),
        (lambda: hyena(axes=1, **CAUSAL), "short_conv_cfg: .* is causal and .*is_causal is False"),
        (lambda: hyena(gate_nonlinear_cfg=config(nn.ELU)), "gate_nonlinear_cfg: .*ELU"),
        (
            lambda: hyena(gate_nonlinear_2_cfg=config(nn.GELU, approximate="tanh")),
            "gate_nonlinear_2_cfg.approximate",
        ),
        (lambda: hyena(qk_norm_cfg=config("utils.qk_norm.L2Norm", dim=2)), "qk_norm_cfg.dim"),
        (
            lambda: hyena(output_norm_cfg=config("rms_norm.RMSNorm", dim=C, eps=0.1)),
            "pixelhyena_norm_cfg.eps, output_norm_cfg.eps",
        ),
        (
            lambda: hyena(output_norm_cfg=config(nn.LayerNorm, normalized_shape=C, bias=False)),
            "output_norm_cfg.bias",
        ),
        (
            lambda: changed(lambda peer: prune.l1_unstructured(peer.out_proj, "weight", 0.5)),
            "out_proj: it is hooked",
        ),
        (
            lambda: changed(lambda peer: peer.mixer.register_buffer("gain", torch.ones(1))),
            "mixer.gain",
        ),
        (lambda: attention(use_rope=True, rope_spatial_dims=[9]), "use_rope"),
        (lambda: attention(apply_qk_norm=False), "apply_qk_norm"),
        (lambda: attention(attn_dropout=0.1), "attn_dropout"),
        (lambda: attention(projections={"qkv_bias": True}), "qkv_bias"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_the_options_name(build, option):
    with pytest.raises(ValueError, match=f"from_nvsubquadratic: {option}"):
        from_nvsubquadratic(build())
