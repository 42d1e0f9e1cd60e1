"""Other people's layers, from YAML to a row, with no wrapper."""

import json

import pytest
import torch

from support.measuring import checked, make_bench, results_of
from support.planning import experiment, points
from sweep.core.errors import InputError
from sweep.worker.failure import outcome_of
from sweep.workloads.identity import identity

pytestmark = pytest.mark.usefixtures("workdir")

OWN = "support.user_layers"
WIDTH, LENGTH, BATCH = "${point:hidden_dim}", "${point:seq_len}", "${point:batch_size}"
LLAMA = {
    "_target_": "transformers.LlamaConfig",
    "hidden_size": WIDTH,
    "intermediate_size": 16,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "vocab_size": 50,
    "attn_implementation": "sdpa",
}
ENCODER = {
    "_target_": "torch.nn.TransformerEncoderLayer",
    "d_model": WIDTH,
    "nhead": 2,
    "dim_feedforward": 16,
}
CORE = {
    "function": "torch.nn.functional.scaled_dot_product_attention",
    "inputs": {"_target_": f"{OWN}.qkv", "batch": BATCH, "length": LENGTH},
}
MHA = {"_target_": "torch.nn.MultiheadAttention", "embed_dim": WIDTH, "num_heads": 2}
CONV = {"_target_": "torch.nn.Conv2d", "_args_": [WIDTH, 4, 3], "padding": 1}
GRU = {"_target_": "torch.nn.GRU", "input_size": WIDTH, "hidden_size": 6}

# Each series, and the shape of its output.
LAYERS = {
    "MultiheadAttention": (
        {
            "module": MHA | {"batch_first": True},
            "inputs": {"query": "x", "key": "x", "value": "x", "need_weights": False},
            "layout": "tokens",
        },
        [2, 12, 8],
    ),
    "GRU": ({"module": GRU, "layout": "sequence_first"}, [12, 2, 6]),
    "TransformerEncoderLayer": ({"module": ENCODER, "layout": "sequence_first"}, [12, 2, 8]),
    "GPT2Block": (
        {
            "module": {
                "_target_": "transformers.models.gpt2.modeling_gpt2.GPT2Block",
                "config": {"_target_": "transformers.GPT2Config", "n_embd": WIDTH, "n_head": 2},
            },
            "layout": "tokens",
        },
        [2, 12, 8],
    ),
    "LlamaDecoderLayer": (
        {
            "module": {
                "_target_": "transformers.models.llama.modeling_llama.LlamaDecoderLayer",
                "config": LLAMA,
                "layer_idx": 0,
            },
            "inputs": {
                "hidden_states": "x",
                "position_embeddings": {"_target_": f"{OWN}.rotary", "length": LENGTH, "size": 4},
            },
            "layout": "tokens",
        },
        [2, 12, 8],
    ),
    "LlamaForCausalLM": (
        {
            "module": {
                "_target_": "transformers.AutoModelForCausalLM.from_config",
                "config": LLAMA,
            },
            "inputs": {
                "input_ids": {"_target_": "torch.randint", "high": 50, "size": [BATCH, LENGTH]}
            },
            "requires": ["transformers"],
        },
        [2, 12, 50],
    ),
    "head": ({"module": {"_target_": "torch.nn.Linear", "_args_": [WIDTH, 50]}}, [2, 3, 4, 50]),
    "function": (CORE, [2, 2, 12, 4]),
    "Conv2d": ({"module": CONV, "layout": "channels_first"}, [2, 4, 3, 4]),
}


def document(series, **params):
    params = {"resolution": "3x4", "hidden_dim": 8, "batch_size": 2} | params
    return json.dumps({"workloads": {"mine": series}, "params": params})


def bench_of(series, **params):
    [point] = points(yaml=document(series, **params))
    return make_bench(point)


def outcome(series, **params):
    """The row's columns, and its warnings' messages by kind."""
    row, warnings = checked(bench_of(series, **params))
    return row, {warning.kind: warning.message for warning in warnings}


def failure(series, **params):
    with pytest.raises(Exception) as raised:
        results_of(bench_of(series, **params))
    return outcome_of(raised.value)


@pytest.mark.xdist_group("transformers")
@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_a_third_partys_layer_runs_unchanged(name, backward):
    series, shape = LAYERS[name]
    bench = bench_of(series, backward=backward)
    y, *gradients = results = results_of(bench)
    assert list(y.shape) == shape
    assert bool(gradients) == backward and all(one.any() for one in gradients)
    row, warnings = checked(bench, results)
    assert row["status"] == "ok"
    assert [warning.kind for warning in warnings] == ["no_mixing"] * (name == "head")


def test_floating_inputs_and_trainable_weights_get_gradients():
    index = {"_target_": "torch.tensor", "data": [[1, 2]]}
    scales = {"_target_": "torch.ones", "size": [1, 2]}
    bag = {"_target_": "torch.nn.EmbeddingBag", "_args_": [5, 3], "mode": "sum"}
    bench = bench_of({"module": bag, "inputs": [index, None, scales]}, backward=True, dtype="fp32")
    assert [list(result.shape) for result in results_of(bench)] == [[1, 3], [1, 2], [5, 3]]
    assert bench.columns() == {"parameters": 15}


def test_inputs_are_built_once_and_x_is_one_tensor(monkeypatch):
    built, seen = [], []
    monkeypatch.setattr(f"{OWN}.qkv", lambda: built.append(1))
    monkeypatch.setattr(f"{OWN}.plain_attention", lambda *given: seen.append(given) or given[0])
    inputs = ["x", "x", {"_target_": f"{OWN}.qkv"}, [1, 2]]
    bench = bench_of({"function": f"{OWN}.plain_attention", "inputs": inputs})
    results_of(bench), results_of(bench)
    assert len(built) == 1 and seen[1][0] is seen[1][1] is seen[0][0] and seen[0][3] == [1, 2]


def test_x_may_stand_within_a_list_or_a_mapping():
    bench = bench_of({"function": "torch.cat", "inputs": {"tensors": ["x", "x"]}}, backward=True)
    assert [list(result.shape) for result in results_of(bench)] == [[4, 3, 4, 8], [2, 3, 4, 8]]


def test_tensors_within_a_dataclass_or_any_mapping_are_inputs_too():
    series = {"function": f"{OWN}.running_sum", "inputs": {"_target_": f"{OWN}.batch"}}
    bench = bench_of(series | {"reference": series["function"]}, backward=True)
    assert [list(result.shape) for result in results_of(bench)] == [[2, 5, 3]] * 2
    assert checked(bench)[0]["checked"] == "full"


@pytest.mark.parametrize(("reference", "status"), [("fft", "ok"), ("ifft", "mismatch")])
def test_a_complex_output_is_checked_in_both_its_parts(reference, status):
    series = {"function": "torch.fft.fft", "reference": f"torch.fft.{reference}"}
    row, warnings = outcome(series | {"inputs": {"input": "x", "norm": "ortho"}}, dtype="fp32")
    assert (row["status"], row["checked"], warnings) == (status, "full", {})


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize(
    ("batch", "kinds"), [(1, ["no_mixing"]), (2, ["no_mixing", "mixes_batch"])]
)
def test_a_layer_that_takes_the_batch_for_its_sequence_is_found_out(batch, kinds, backward):
    series = {"module": ENCODER, "layout": "tokens"}
    row, warnings = outcome(series, batch_size=batch, backward=backward)
    assert row["status"] == "ok" and list(warnings) == kinds
    assert all("`layout: tokens`" in message for message in warnings.values())


@pytest.mark.parametrize("resolution", [1, 2, 300])
def test_a_causal_mixer_gets_no_warning_at_any_length(resolution):
    assert not outcome({"function": "torch.cumsum", "inputs": ["x", 1]}, resolution=resolution)[1]


def test_noise_in_every_call_is_not_taken_for_mixing_the_batch():
    assert not outcome({"function": f"{OWN}.with_noise_of_its_own"})[1]


def test_an_output_that_is_not_finite_is_a_mismatch():
    row, _ = outcome({"function": "torch.log"})
    assert (row["status"], row["detail"]) == ("mismatch", "the output is not finite")


@pytest.mark.parametrize(
    ("reference", "detail"),
    [
        ("plain_attention", None),
        ("unscaled_attention", "the output has a relative error"),
        ("attention_that_holds_its_keys", "the gradient of input 2 has a relative error"),
    ],
)
def test_a_function_is_checked_against_a_function(reference, detail):
    row, warnings = outcome(CORE | {"reference": f"{OWN}.{reference}"}, backward=True, dtype="fp32")
    assert (row["checked"], warnings) == ("full", {})
    assert row["detail"].startswith(detail) if detail else row["status"] == "ok"


@pytest.mark.parametrize("name", ["MultiheadAttention", "GRU", "Conv2d"])
def test_a_module_is_checked_against_its_reference_in_any_layout(name):
    series = LAYERS[name][0]
    row, warnings = outcome(series | {"reference": series["module"]}, backward=True, dtype="fp32")
    assert (row["status"], row["checked"], warnings) == ("ok", "full", {})


@pytest.mark.parametrize(
    ("series", "said"),
    [
        ({"module": MHA}, "The call was torch.nn.MultiheadAttention(float32[2, 3, 4, 8])"),
        (
            {"module": CONV},
            "with `layout: grid`. If it takes other arguments or another shape, set",
        ),
        ({"function": "builtins.len"}, "returned no tensor, but 2"),
        ({"function": "torch.sin", "inputs": {"_target_": f"{OWN}.qkv"}}, "building the series'"),
    ],
)
def test_a_call_that_fails_names_the_keys_that_mend_it(series, said):
    found = failure(series)
    assert found["status"] == "error" and said in found["detail"] and "`inputs`" in found["detail"]


@pytest.mark.parametrize(
    ("series", "said"),
    [
        ({"function": "torch.nn.GELU"}, "write `module: {_target_: torch.nn.GELU}`"),
        ({"module": {"_target_": "torch.sin"}}, "To time it, use `function`"),
    ],
)
def test_module_and_function_taken_for_each_other_name_the_right_key(series, said):
    assert said in failure(series)["detail"]


def test_backward_of_an_output_without_a_gradient_says_so():
    assert "has no gradient" in failure({"function": "torch.argmax"}, backward=True)["detail"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_layer_that_asks_for_a_missing_gpu_is_unsupported():
    assert failure({"function": "torch.Tensor.cuda"})["status"] == "unsupported"


def test_inputs_and_layout_set_points_apart_and_their_defaults_do_not():
    def found(**keys):
        plan = experiment(yaml=document({"module": GRU, **keys})).plan
        return identity(plan, plan.points[0])

    plain = found()
    assert found(inputs=["x"], layout="grid", requires="torch")["point_id"] == plain["point_id"]
    others = [found(layout="tokens"), found(inputs=["x", None])]
    assert len({row["point_id"] for row in [plain, *others]}) == 3
    called = {"module": GRU | {"input_size": 8}, "inputs": ["x"], "layout": "tokens"}
    assert json.loads(others[0]["module"]) == called


@pytest.mark.parametrize(
    ("series", "message"),
    [
        ({"module": GRU, "function": "torch.sin"}, "both `module` and `function`"),
        ({"function": "sin"}, r"mine\.function: expected an import path"),
        ({"function": "torch.sin", "reference": GRU}, r"mine\.reference: expected an import path"),
        ({"module": "torch.nn.GRU"}, r"as in \{_target_: torch.nn.GRU\}"),
        ({"module": GRU, "layout": "BLC"}, "'BLC' is not one of grid, tokens"),
        ({"module": GRU, "inputs": [{"_target_": "qkv"}]}, r"inputs\.0\._target_: expected an"),
        ({"module": GRU, "inputs": ["${point:depth}"]}, "it needs depth"),
        ({"module": GRU, "requires": ["flash-attn"]}, "the name that follows `import`"),
        ({"workload": "mamba", "layout": "tokens"}, "only a series with `module` or `function`"),
    ],
)
def test_bad_keys_are_refused(series, message):
    with pytest.raises(InputError, match=message):
        points(yaml=document(series))
