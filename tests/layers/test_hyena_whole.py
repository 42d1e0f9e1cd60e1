"""A backend's whole-layer kernels run only while they are the same function as the modules."""

import copy
import io

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrize, prune

from support.backends import implement
from support.layers import with_weights
from support.long_conv import standing_in
from sweep.layers import Hyena
from sweep.layers.hyena.whole import unchanged
from sweep.ops.hyena.op import WholeLayer

PATHS = [path for path, _ in Hyena(4, 1).named_modules() if path[-7:] not in ("", "linears")]
KERNEL = "mixer.global_conv.kernel"


@pytest.fixture
def is_fused(monkeypatch):
    whole = WholeLayer(forward=lambda x, *_: x, filter=None, train=None)
    x = torch.randn(1, 20, 4)

    def call(layer):
        with torch.no_grad():
            return layer(x) is x

    with standing_in():
        implement(monkeypatch, "hyena", "native_tiled", whole)
        yield call
        monkeypatch.undo()


@pytest.fixture
def layer(is_fused):
    """It has run, and so has been inspected once."""
    layer = Hyena(4, 1)
    assert is_fused(layer) and is_fused(layer)
    return layer


@pytest.mark.parametrize("path", PATHS)
def test_a_hook_on_any_submodule_holds_it_off_until_it_is_removed(layer, is_fused, path):
    module = layer.get_submodule(path)
    for register in (module.register_forward_hook, module.register_forward_pre_hook):
        with register(lambda *_: None):
            assert not is_fused(layer)
        assert is_fused(layer)
    module.forward = module.forward
    assert not is_fused(layer)


@pytest.mark.parametrize("path", [path for path in with_weights(Hyena(4, 1)) if "conv." in path])
def test_pruning_the_filter_holds_it_off(layer, is_fused, path):
    prune.l1_unstructured(layer.get_submodule(path), "weight", 0.5)
    assert not is_fused(layer)
    prune.remove(layer.get_submodule(path), "weight")
    assert is_fused(layer)


class Marked(nn.Parameter):
    pass


@pytest.mark.parametrize(
    ("path", "name", "value"),
    [
        ("", "qkv_proj", nn.Linear(4, 12)),
        ("", "out_proj", nn.Identity()),
        ("out_proj", "bias", nn.Parameter(torch.ones(4))),
        ("out_proj", "weight", Marked(torch.eye(4))),
        ("out_proj", "__class__", type("Other", (nn.Linear,), {})),
        ("out_proj", "_parameters", {"weight": torch.eye(4), "bias": torch.ones(4)}),
        ("mixer", "short_conv", nn.Conv1d(12, 12, 5, groups=12, bias=False)),
        ("mixer.short_conv", "dilation", (2,)),
        ("mixer", "output_norm", nn.LayerNorm(4)),
        ("mixer", "pixelhyena_norm", None),
        ("mixer.pixelhyena_norm", "eps", 0.1),
        ("mixer.global_conv", "mask", Hyena(4, 1, form="gated").mixer.global_conv.mask),
        (f"{KERNEL}.hidden_linears", "2", Hyena(4, 1).get_submodule(f"{KERNEL}.hidden_linears.0")),
        (f"{KERNEL}.out_linear", "bias", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_other_change_of_the_function_holds_it_off(layer, is_fused, path, name, value):
    setattr(layer.get_submodule(path), name, value)
    assert not is_fused(layer)


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("mixer", {"value_gate": "tanh"}),
        ("mixer", {"inner_norm": "none", "output_norm": "layer"}),
        ("mixer.global_conv", {"filter_step": 0.1}),
        (KERNEL, {"filter_activation": "relu"}),
        (KERNEL, {"filter_width": 16}),
    ],
)
def test_a_part_of_a_layer_with_other_options_holds_it_off(layer, is_fused, path, options):
    layer.set_submodule(path, Hyena(4, 1).get_submodule(path))
    assert is_fused(layer)
    layer.set_submodule(path, Hyena(4, 1, **options).get_submodule(path))
    assert not is_fused(layer)


def test_a_hook_on_all_modules_holds_it_off(layer, is_fused):
    with nn.modules.module.register_module_forward_hook(lambda *_: None):
        assert not is_fused(layer)


def test_an_adapter_holds_it_off_until_it_is_merged(layer, is_fused):
    peft = pytest.importorskip("peft")
    adapted = peft.get_peft_model(layer, peft.LoraConfig(r=2, target_modules=["qkv_proj"]))
    assert not is_fused(adapted)
    assert is_fused(adapted.merge_and_unload())


def test_new_values_a_parametrization_or_a_copy_keep_it(layer, is_fused):
    torch.save(layer, saved := io.BytesIO())
    loaded = torch.load(io.BytesIO(saved.getvalue()), weights_only=False)
    hooked = copy.deepcopy(layer)
    hooked.out_proj.register_forward_hook(lambda *_: None)
    layer.load_state_dict(Hyena(4, 1).state_dict(), assign=True)
    parametrize.register_parametrization(layer.qkv_proj, "weight", nn.Tanh())
    assert [*map(is_fused, (loaded, layer.eval(), hooked))] == [True, True, False]


def test_a_sealed_layer_hands_over_the_weights_that_it_has_now(layer, monkeypatch):
    whole = WholeLayer(forward=lambda x, weights, *_: weights.out, filter=None, train=None)
    implement(monkeypatch, "hyena", "native_tiled", whole)
    x = torch.randn(1, 20, 4)
    with torch.no_grad():
        layer.out_proj.weight = nn.Parameter(torch.eye(4))
        assert layer(x) is layer.out_proj.weight
        parametrize.register_parametrization(layer.out_proj, "weight", nn.Tanh())
        assert all(torch.equal(layer(x), torch.eye(4).tanh()) for _ in range(2))


def test_other_options_run_as_pytorch_around_the_convolution(is_fused):
    assert not is_fused(Hyena(4, 1, filter_width=16, backend="native_tiled"))


def test_the_gated_form_is_inspected_with_its_norms_and_mask():
    layer = Hyena(4, 2, form="gated")
    assert unchanged(layer)
    for module in (layer.mixer.q_norm, layer.mixer.output_norm, layer.mixer.global_conv.mask):
        with module.register_forward_hook(lambda *_: None):
            assert not unchanged(layer)


@torch.no_grad()
def test_a_filter_is_not_cached_past_a_hook_on_its_network():
    layer, x = Hyena(4, 1, cache_filter=True), torch.randn(1, 20, 4)
    before = layer(x)
    with layer.get_submodule(KERNEL).register_forward_hook(lambda *call: 2 * call[-1]):
        assert not torch.allclose(layer(x), before)
    assert torch.equal(layer(x), before)
