"""Whatever is done to a submodule reaches the layer's output and gradients."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrize, prune

from support.layers import DECODERS, LAYERS, with_weights
from support.tensor_errors import relative_error

SUBMODULES = [(name, path) for name, build in LAYERS.items() for path in with_weights(build())]
LEAVES = [
    (name, path)
    for name, path in SUBMODULES
    if hasattr(LAYERS[name]().get_submodule(path), "weight")
]


@pytest.fixture
def layer(name):
    torch.manual_seed(0)
    return LAYERS[name]().double()


@pytest.fixture
def x():
    return torch.randn(2, 70, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(1))


def results(layer, x):
    """The output without gradients, where a layer may fuse most, and with them the input's."""
    with torch.no_grad():
        y = layer(x)
    x = x.clone().requires_grad_()
    return y, *torch.autograd.grad(layer(x).square().sum(), x)


def assert_same(layer, other, x):
    assert max(map(relative_error, results(layer, x), results(other, x))) < 1e-9


class Wrapped(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, *args, **kwargs):
        return 1.5 * self.inner(*args, **kwargs).tanh()


def wrap(layer, path):
    layer.set_submodule(path, Wrapped(layer.get_submodule(path)))


def hook(layer, path):
    layer.get_submodule(path).register_forward_hook(lambda _, __, y: 1.5 * y.tanh())


def patch(layer, path):
    module = layer.get_submodule(path)
    module.forward = lambda *a, _own=module.forward, **k: 1.5 * _own(*a, **k).tanh()


@pytest.mark.parametrize(("name", "path"), SUBMODULES)
def test_a_wrapper_a_hook_and_a_patch_make_the_same_change(layer, x, path):
    wrapped, hooked, patched = (copy.deepcopy(layer) for _ in range(3))
    wrap(wrapped, path)
    hook(hooked, path)
    patch(patched, path)
    assert relative_error(wrapped(x), layer(x)) > 1e-5
    assert_same(hooked, wrapped, x)
    assert_same(patched, wrapped, x)


@pytest.mark.parametrize(("name", "path"), SUBMODULES)
def test_a_hook_that_only_looks_runs_once_and_changes_nothing(layer, x, path):
    hooked, calls = copy.deepcopy(layer), []
    hooked.get_submodule(path).register_forward_pre_hook(lambda *_: calls.append("forward"))
    hooked(x).sum().backward()
    assert calls == ["forward"]
    assert_same(hooked, layer, x)


@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
@pytest.mark.parametrize(("name", "path"), LEAVES)
def test_a_backward_hook_runs(layer, x, path):
    calls = []
    layer.get_submodule(path).register_full_backward_hook(lambda *_: calls.append("backward"))
    layer(x.requires_grad_()).sum().backward()
    assert calls == ["backward"]


@pytest.mark.parametrize("name", LAYERS)
def test_a_hook_on_every_module_sees_each_that_has_a_weight(layer, x):
    seen = []
    with nn.modules.module.register_module_forward_hook(lambda module, *_: seen.append(module)):
        layer(x)
    assert {layer.get_submodule(path) for path in with_weights(layer)} <= set(seen)


@pytest.mark.parametrize(("name", "path"), LEAVES)
def test_a_pruned_weight_follows_its_training(layer, x, path):
    pruned = copy.deepcopy(layer)
    module = prune.random_unstructured(pruned.get_submodule(path), "weight", 0.5)
    with torch.no_grad():
        module.weight_orig.mul_(1.5)
        layer.get_submodule(path).weight.mul_(1.5 * module.weight_mask)
    assert_same(pruned, layer, x)
    for each in (pruned, layer):
        each(x).square().sum().backward()
    expected = layer.get_submodule(path).weight.grad * module.weight_mask
    assert relative_error(module.weight_orig.grad, expected) < 1e-9


@pytest.mark.parametrize(("name", "path"), LEAVES)
def test_a_parametrization_is_applied(layer, x, path):
    changed = copy.deepcopy(layer)
    parametrize.register_parametrization(changed.get_submodule(path), "weight", nn.Tanh())
    layer.get_submodule(path).weight.data.tanh_()
    assert_same(changed, layer, x)


def other_settings(module):
    """Modules of the same class and weight's shape that are another function."""
    if isinstance(module, nn.Linear):
        yield nn.Linear(module.in_features, module.out_features, bias=module.bias is None)
    elif isinstance(module, nn.Conv1d):
        sizes = (module.in_channels, module.out_channels, module.kernel_size)
        yield nn.Conv1d(*sizes, groups=module.groups, bias=module.bias is None)
        yield nn.Conv1d(*sizes, bias=module.bias is not None)
    elif isinstance(module, nn.RMSNorm | nn.LayerNorm):
        yield type(module)(module.normalized_shape, eps=0.1)
        yield type(module)(module.normalized_shape, elementwise_affine=False)


@pytest.mark.parametrize(("name", "path"), LEAVES)
def test_a_replacement_of_the_same_class_keeps_its_own_settings(layer, x, path):
    replacements = list(other_settings(layer.get_submodule(path)))
    assert replacements
    for replacement in replacements:
        called = copy.deepcopy(layer)
        layer.set_submodule(path, replacement.double())
        called.set_submodule(path, nn.Sequential(replacement))
        assert_same(layer, called, x)


def with_lora(layer):
    peft = pytest.importorskip("peft")
    targets = [path for path, module in layer.named_modules() if isinstance(module, nn.Linear)]
    config = peft.LoraConfig(r=2, target_modules=targets, init_lora_weights=False)
    return peft.get_peft_model(layer, config)


@pytest.mark.parametrize("name", LAYERS)
def test_lora_adapters_act_as_their_merged_weights_and_get_gradients(layer, x):
    adapted = with_lora(copy.deepcopy(layer))
    assert relative_error(adapted(x), layer(x)) > 0.01
    assert_same(adapted, copy.deepcopy(adapted).merge_and_unload(), x)
    adapted(x).square().sum().backward()
    trained = [weight for weight in adapted.parameters() if weight.requires_grad]
    assert trained and all(weight.grad.abs().max() > 0 for weight in trained)
    with adapted.disable_adapter():
        assert_same(adapted, layer, x)


@pytest.mark.parametrize("change", [wrap, hook])
@pytest.mark.parametrize(("name", "path"), [one for one in SUBMODULES if one[0] in DECODERS])
def test_decoding_has_the_change_too(layer, x, path, change):
    change(layer, path)
    y, state = layer.prefill(x[:, :-1], x.shape[1])
    assert relative_error(torch.cat([y, layer.step(x[:, -1:], state)[0]], 1), layer(x)) < 1e-9


@pytest.mark.parametrize("name", LAYERS)
def test_on_the_meta_device_it_gives_shapes_forwards_and_backwards(name):
    with torch.device("meta"):
        layer, x = LAYERS[name](), torch.empty(2, 300, 8, requires_grad=True)
    y = layer(x)
    y.sum().backward()
    assert (y.shape, y.device.type, x.grad.shape) == (x.shape, "meta", x.shape)


@pytest.mark.parametrize("name", LAYERS)
def test_to_empty_and_each_modules_reset_draw_every_weight_as_building_does(name):
    def drawn(build):
        weights = [dict(build().named_parameters()) for _ in range(30)]
        return {key: torch.stack([each[key].detach() for each in weights]) for key in weights[0]}

    def from_meta():
        with torch.device("meta"):
            layer = LAYERS[name]()
        for tensor in layer.to_empty(device="cpu").state_dict().values():
            tensor.fill_(torch.nan)
        for module in layer.modules():
            if hasattr(module, "reset_parameters"):
                module.reset_parameters()
        return layer

    torch.manual_seed(0)
    built, reset = drawn(LAYERS[name]), drawn(from_meta)
    for key, weights in built.items():
        spread = weights.std()
        assert (reset[key].std() - spread).abs() <= 0.4 * spread, key
        assert (reset[key].mean() - weights.mean()).abs() <= 0.7 * spread, key
