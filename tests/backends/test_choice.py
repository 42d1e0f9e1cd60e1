from dataclasses import replace

import pytest

from sweep.backends import FAMILIES, choose_backend
from sweep.backends.fftconv import padded_extents
from sweep.core.device import CARDS
from sweep.core.errors import InputError

CPU, H100, A100 = (CARDS[name].device for name in ("cpu", "h100", "a100"))
POINT = {"data_dim": 1, "hidden_dim": 64, "num_heads": 2, "dtype": "bf16", "seq_len": 64}
POINT |= {"resolution": 64, "batch_size": 1}
NATIVE = ("native_fused", "native_tiled", "native_cufft")


def loads(backend):
    return None


def without(*names):
    return lambda backend: "it is missing" if backend.name in names else None


def test_a_chain_takes_the_first_backend_that_fits_and_loads():
    found = choose_backend("fftconv", "auto", POINT, H100, loads)
    assert (found.backend, found.rejected, found.status) == ("native_fused", (), None)


def test_on_a_cpu_no_kernel_is_built_and_no_warning_is_given():
    tried = []
    columns = choose_backend(
        "fftconv", "auto", POINT, CPU, lambda b: tried.append(b.name)
    ).columns()
    assert tried == ["torch_fft"]
    assert columns["rejected"] == [
        {"backend": name, "reason": "needs an NVIDIA GPU"} for name in NATIVE
    ]
    assert columns["warnings"] == []


def test_falling_to_plain_pytorch_on_a_gpu_warns_with_the_cause():
    columns = choose_backend("hyena", "auto", POINT, H100, without(*NATIVE)).columns()
    assert columns["backend"] == "torch_fft"
    [warning] = columns["warnings"]
    assert warning["kind"] == "fallback"
    assert "it is missing" in warning["message"]


@pytest.mark.parametrize(
    ("changes", "device", "load", "status", "cause"),
    [
        ({"num_heads": 8}, H100, loads, "unsupported", "head size of 16"),
        ({"hidden_dim": 40}, H100, loads, "unsupported", "a multiple of 8"),
        ({"hidden_dim": 384}, CARDS["gb200"].device, loads, "unsupported", "up to 128"),
        ({"dtype": "fp32"}, H100, loads, "unsupported", "bf16 or fp16"),
        ({"causal": True, "data_dim": 2}, H100, loads, "unsupported", "1D only"),
        ({}, A100, loads, "unsupported", "capability 9.0"),
        ({}, CPU, loads, "unsupported", "needs an NVIDIA GPU"),
        ({}, H100, without("fa4"), "unavailable", "it is missing; install it with `pip install"),
        ({}, CPU, without("fa4"), "unavailable", "needs an NVIDIA GPU; also, it is missing"),
    ],
)
def test_a_backend_named_directly_never_falls_back(changes, device, load, status, cause):
    choice = choose_backend("attention", "fa4", POINT | changes, device, load)
    assert (choice.backend, choice.status) == (None, status)
    assert cause in choice.detail


@pytest.mark.parametrize(
    ("workload", "requested", "device", "missing", "advised"),
    [
        ("attention", "fa4", H100, ["fa4"], ["fa4"]),
        ("attention", "fa4", CPU, ["fa4"], []),  # It could not run here.
        ("attention", "auto", H100, ["fa4"], []),  # sdpa has kernels of its own.
        ("hyena", "nvsubq", CPU, ["nvsubq"], ["nvsubq"]),
        ("hyena", "subq_auto", CPU, ["subq_ops"], []),
        ("fftconv", "mine", H100, ["native_tiled", "subq_ops", "cudnn"], ["subq_ops"]),
    ],
)
def test_an_install_command_is_given_once_and_only_where_it_would_help(
    workload, requested, device, missing, advised
):
    chains = {"mine": [*missing, "torch_fft"]}
    point = POINT | {"causal": True}
    choice = choose_backend(workload, requested, point, device, without(*missing), chains)
    assert choice.detail.count("it is missing") == len(missing)
    assert [one.backend for one in choice.rejected if "pip install" in one.reason] == advised


def test_the_users_chain_resolves_like_a_built_in_one():
    chains = {"mine": ["nvsubq", "torch_fft"]}
    assert choose_backend("hyena", "mine", POINT, H100, loads, chains).backend == "nvsubq"
    assert (
        choose_backend("hyena", "mine", POINT, H100, without("nvsubq"), chains).backend
        == "torch_fft"
    )
    with pytest.raises(InputError, match="mamba has no backend 'nvsubq'"):
        choose_backend("mamba", "mine", POINT, H100, loads, chains)


def test_a_chain_takes_native_fused_for_hyena_only_where_no_whole_layer_runs():
    chains = {"mine": ["native_fused", "native_tiled"]}
    assert choose_backend("fftconv", "mine", POINT, H100, loads, chains).backend == "native_fused"
    assert choose_backend("hyena", "mine", POINT, H100, loads, chains).backend == "native_tiled"
    assert choose_backend("hyena", "native_fused", POINT, H100, loads).backend == "native_fused"
    for dtype, backend in (("bf16", "native_tiled"), ("fp32", "native_fused")):
        training = POINT | {"backward": True, "dtype": dtype}
        assert choose_backend("hyena", "mine", training, H100, loads, chains).backend == backend


@pytest.mark.parametrize(
    ("changes", "device", "cause"),
    [
        ({"resolution": 65}, H100, "at most 64 tokens an axis"),
        ({"data_dim": 3, "resolution": 4}, H100, "at most 64 tokens an axis"),
        ({}, A100, "shared memory"),
    ],
)
def test_native_fused_says_why_it_has_no_tile(changes, device, cause):
    largest = POINT | {"data_dim": 2, "grid": "double", "backward": True}
    assert choose_backend("fftconv", "native_fused", largest, H100, loads).backend == "native_fused"
    choice = choose_backend("fftconv", "native_fused", largest | changes, device, loads)
    assert choice.status == "unsupported"
    assert cause in choice.detail


@pytest.mark.parametrize("workload", ["fftconv", "hyena"])
@pytest.mark.parametrize(
    ("data_dim", "resolution", "device", "backend"),
    [
        (2, 64, H100, "subq_ops_fused"),
        (2, 65, H100, "subq_ops"),
        (2, 32, A100, "subq_ops_fused"),
        (2, 33, A100, "subq_ops"),
        (2, 4096, H100, "subq_ops"),
        (2, 4097, H100, "torch_fft"),
        (2, 1025, A100, "torch_fft"),
        (1, 16, H100, "subq_ops"),
        (1, 2**24, H100, "subq_ops"),
        (1, 2**25, H100, "torch_fft"),
        (3, 16, H100, "torch_fft"),
    ],
)
def test_nvidias_chain_takes_the_kernel_for_the_shape_and_the_card(
    workload, data_dim, resolution, device, backend
):
    point = POINT | {"data_dim": data_dim, "resolution": resolution}
    assert choose_backend(workload, "subq_auto", point, device, loads).backend == backend


@pytest.mark.parametrize(
    ("call", "padded"),
    [
        ({"data_dim": 2}, (95, 95)),
        ({"data_dim": 2, "grid": "double"}, (127, 127)),
        ({"causal": True}, (95,)),
        ({"extents": (6, 9), "taps": (40, 4)}, (11, 11)),
    ],
)
def test_limits_see_the_least_transform_of_a_point_and_of_a_call(call, padded):
    assert padded_extents(POINT | call) == padded


def test_looking_a_backend_up_does_not_go_through_its_family():
    class Counted(list):
        passes = 0

        def __iter__(self):
            self.passes += 1
            return super().__iter__()

    backends = Counted(FAMILIES["hyena"].backends)
    family = replace(FAMILIES["hyena"], backends=backends)
    assert [family[name].name for name in family.names] == FAMILIES["hyena"].names
    assert backends.passes == 1
