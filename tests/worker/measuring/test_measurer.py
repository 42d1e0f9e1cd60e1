import gc
import json
import time
from importlib.metadata import version

import psutil
import pytest
import torch

from support.measuring import CPU, backend_of, make_point, measure, warning_kinds
from support.user_layers import Broken, Slow, config
from sweep.core import records
from sweep.core.plan import Measure
from sweep.core.row import ACCURACY, COST, HOST, TIME
from sweep.worker.measuring.eager import EagerTime
from sweep.worker.measuring.measurer import Measurer


@pytest.fixture(scope="module")
def measurer():
    yield Measurer(CPU)
    gc.unfreeze()


@pytest.fixture(autouse=True)
def no_calls_yet():
    Slow.calls = 0


def set_longest_warm_up(monkeypatch, seconds):
    for module in ("measurer", "timing"):
        monkeypatch.setattr(f"sweep.worker.measuring.{module}.LONGEST_WARM_UP_S", seconds)


def own(name, reference=None, params=None, **arguments):
    module = config(name, **arguments)
    return make_point("module", module=module, reference=reference, **params or {})


@pytest.mark.parametrize("workload", ["hyena", "attention", "mamba"])
def test_a_row_has_exactly_the_columns_that_a_measurement_fills(measurer, workload):
    row = measure(measurer, make_point(workload), budget_s=5)
    others = {"status", "detail", "warnings", "short_conv", "variant", "kernel_origin", "kernels"}
    elsewhere = {"predicted_ms", "predicted_mem_gb", "parameters", "tokens_per_s", "state_gb"}
    assert set(row) == {*TIME, *HOST, *COST, *ACCURACY, *others, "versions"} - elsewhere
    assert json.loads(json.dumps(row, allow_nan=False)) == row
    assert (row["status"], row["checked"], row["cache_mode"]) == ("ok", "full", "warm")
    assert 0 < row["ms_low"] <= row["ms"] <= row["ms_high"]
    assert row["tflops"] == pytest.approx(row["flops"] / row["ms"] / 1e9)
    assert row["device_ms"] is None and row["roofline_fraction"] is None
    assert row["versions"] == {"torch": torch.__version__}
    assert row["host_probe_ms"] > 0 and 0 <= (row["core_wait"] or 0) < 1


def test_a_point_measured_twice_has_the_same_error_and_memory(measurer):
    first, second = (measure(measurer, make_point("mamba")) for _ in range(2))
    assert (first["rel_err"], first["mem_gb"]) == (second["rel_err"], second["mem_gb"])


def test_a_row_has_its_interleaved_time_and_its_own_error_and_memory(measurer):
    points = [make_point("hyena", backward=True), make_point("attention")]
    chosen, settings = [(point, backend_of(point)) for point in points], Measure(2.0)
    timed, _ = measurer.interleave(chosen, settings, lambda phase: None)
    eager = records.from_json(EagerTime, timed["eager"])
    row = measurer.measure(*chosen[0], settings, lambda phase: None, eager=eager)
    alone = measure(measurer, points[0])
    assert eager.columns().items() <= row.items()
    assert (row["rel_err"], row["mem_gb"]) == (alone["rel_err"], alone["mem_gb"])


def test_ms_is_the_time_of_one_call(measurer):
    assert 20 <= measure(measurer, own("Slow", seconds=0.02))["ms"] < 40


def test_a_modules_first_call_is_setup_even_if_it_takes_most_of_the_budget(measurer):
    row = measure(measurer, own("SlowAtFirst", seconds=0.8), budget_s=1)
    assert row["ms"] < 30 and row["setup_s"] >= 0.8 and row["warnings"] == []


def test_an_ordinary_first_call_lies_in_the_phase_measure(measurer):
    calls = {}
    measure(measurer, own("Slow", seconds=0), lambda phase: calls.setdefault(phase, Slow.calls))
    assert list(calls) == ["measure", "check"]
    assert calls["measure"] == 0 and calls["check"] >= 6


def test_a_compiled_first_call_lies_in_the_setup(measurer, monkeypatch):
    compiled, calls = [], {}
    monkeypatch.setattr(torch, "compile", lambda layer, **_: compiled.append(layer) or layer)
    point = own("Slow", seconds=0.02, params={"compile": True})
    row = measure(measurer, point, lambda phase: calls.setdefault(phase, Slow.calls))
    assert len(compiled) == calls["measure"] == 1
    assert row["setup_s"] >= 0.02


@pytest.fixture
def built_in(monkeypatch):
    """A module then stands for one of our layers, whose first call compiles nothing."""
    monkeypatch.setattr("sweep.workloads.module.bench.ModuleBench.foreign", False)


@pytest.mark.usefixtures("built_in")
def test_no_call_is_begun_that_would_pass_the_budget(measurer):
    entered, calls = {}, {}

    def enter(phase):
        entered[phase], calls[phase] = time.monotonic(), Slow.calls

    row = measure(measurer, own("Slow", seconds=0.25), enter, budget_s=1)
    assert entered["check"] - entered["measure"] < 1
    assert calls["check"] == 1 + row["iters"] <= 3
    assert warning_kinds(row) == ["too_few_samples"]


@pytest.mark.usefixtures("built_in")
@pytest.mark.parametrize(("budget_s", "longest_warm_up_s"), [(0.4, 10), (60, 0.2)])
def test_a_long_first_call_is_the_only_one(measurer, monkeypatch, budget_s, longest_warm_up_s):
    set_longest_warm_up(monkeypatch, longest_warm_up_s)
    point, calls = own("Slow", config("Scale"), seconds=0.3), {}
    row = measure(measurer, point, lambda p: calls.setdefault(p, Slow.calls), budget_s=budget_s)
    assert calls["check"] == row["iters"] == 1
    assert row["ms"] >= 300 and row["ms_low"] is None
    assert row["checked"] == "full" and row["mem_gb"] > 0 and "aten::mul" in row["kernels"]
    # Past the longest warm-up, it is not called again to see whether it mixes tokens.
    is_long = longest_warm_up_s < 0.3
    assert Slow.calls == (1 if is_long else 3)
    assert warning_kinds(row) == ["too_few_samples", *["unchecked"] * is_long]


def test_a_long_hyena_call_is_not_repeated_for_the_noise_filter(measurer, monkeypatch):
    set_longest_warm_up(monkeypatch, 0)
    row = measure(measurer, make_point("hyena"))
    assert (row["checked"], warning_kinds(row)) == ("full", ["too_few_samples", "unchecked"])


def test_memory_is_the_peak_of_the_point_and_not_of_the_process(measurer):
    assert measure(measurer, own("Hungry", gib=0.5))["mem_gb"] == pytest.approx(0.5, abs=1e-4)
    assert measure(measurer, own("Scale"))["mem_gb"] < 1e-4


def test_memory_counts_the_input_but_not_the_check(measurer):
    point = own("Scale", config("Hungry", gib=0.5), params={"resolution": 2**15})
    input_product_and_output = 3 * 2**15 * 8 * 4 / 2**30
    assert measure(measurer, point)["mem_gb"] == pytest.approx(input_product_and_output, rel=0.01)


def test_a_cached_filter_is_not_generated_in_the_timed_calls(measurer):
    def kernels(cached):
        return measure(measurer, make_point("hyena", cache_filter=cached))["kernels"]

    assert "aten::sin" in kernels(False) and "aten::sin" not in kernels(True)


def test_kernels_show_an_attention_that_fell_to_its_math_path(measurer):
    def fell(row):
        return any("attention_math" in name for name in row["kernels"])

    assert not fell(measure(measurer, make_point("attention")))
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        assert fell(measure(measurer, make_point("attention")))


@pytest.mark.usefixtures("built_in")
def test_a_cold_cache_is_flushed_before_every_timed_call(measurer, monkeypatch):
    flushes = []
    monkeypatch.setattr(
        "sweep.worker.measuring.timing.cache_flusher", lambda _: lambda: flushes.append(Slow.calls)
    )
    row = measure(measurer, own("Slow", seconds=0), cache="cold")
    assert row["cache_mode"] == "cold"
    assert len(flushes) >= row["iters"]
    assert flushes == list(range(1, len(flushes) + 1))


def test_a_trace_holds_the_calls_operators(measurer, tmp_path):
    path = tmp_path / "traces" / "point.json"
    measure(measurer, own("Scale"), trace=path, cache="cold")
    assert "aten::mul" in {event["name"] for event in json.loads(path.read_text())["traceEvents"]}


def test_the_layers_exception_is_raised_and_its_tensors_are_freed(measurer):
    with pytest.raises(KeyError, match="broken on purpose") as raised:
        measure(measurer, own("Broken"))
    assert raised.traceback and not any(type(item) is Broken for item in gc.get_objects())
    assert measure(measurer, own("Scale"))["status"] == "ok"


def test_a_module_without_a_reference_is_timed_and_marked_unchecked(measurer):
    row = measure(measurer, own("Scale"))
    assert (row["status"], row["checked"], row["rel_err"], row["flops"]) == (
        "ok",
        "none",
        None,
        None,
    )


@pytest.mark.parametrize("backward", [False, True])
def test_a_module_is_checked_against_its_reference_with_the_same_weights(measurer, backward):
    params = {"backward": backward, "dtype": "fp32"}
    same = measure(measurer, own("Scale", config("Scale"), params))
    other = measure(measurer, own("Scale", config("Scale"), params, factor=1.001))
    assert (same["status"], same["checked"], same["warnings"]) == ("ok", "full", [])
    assert other["status"] == "mismatch" and other["ms"] > 0
    assert other["rel_err"] == pytest.approx(0.001, rel=0.01)


def test_a_module_of_the_wrong_kind_is_named_as_such(measurer):
    with pytest.raises(TypeError, match="gave a dict, which is not callable"):
        measure(measurer, make_point("module", module={"_target_": "builtins.dict"}))


def test_a_row_has_the_version_of_the_package_that_a_module_comes_from(measurer):
    module = {"_target_": "einops.layers.torch.Rearrange", "pattern": "b l c -> b c l"}
    row = measure(measurer, make_point("module", module=module))
    assert row["versions"] == {"torch": torch.__version__, "einops": version("einops")}


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        (config("Broken"), "broken on purpose"),
        (config("Scale", factor=float("nan")), "not finite"),
        (config("Slow", seconds=30), "took more than"),
        (config("Hungry", gib=0.9 * psutil.virtual_memory().total / 2**30), "allocate"),
    ],
)
def test_a_check_that_cannot_be_made_keeps_the_time(measurer, reference, cause):
    row = measure(measurer, own("Scale", reference), setup_limit_s=1)
    assert (row["status"], row["checked"], warning_kinds(row)) == ("ok", "none", ["unchecked"])
    assert cause in row["warnings"][0]["message"] and row["ms"] > 0


def test_a_module_that_overwrites_its_input_is_not_judged_on_that_input(measurer):
    module = {"_target_": "torch.nn.SiLU", "inplace": True}
    point = make_point("module", module=module, reference={"_target_": "torch.nn.SiLU"})
    row = measure(measurer, point)
    assert (row["status"], row["checked"]) == ("ok", "none")
    assert warning_kinds(row) == ["unchecked", "no_mixing"]


def test_a_module_with_dropout_is_not_judged_on_another_draw(measurer):
    dropout = {"_target_": "torch.nn.Dropout"}
    row = measure(measurer, make_point("module", module=dropout, reference=dropout, backward=True))
    assert (row["status"], row["checked"]) == ("ok", "none")
    assert "random numbers" in row["warnings"][0]["message"]


@pytest.mark.parametrize("backward", [False, True])
def test_a_lazy_module_is_checked_with_the_weights_of_its_first_call(measurer, backward):
    lazy = {"_target_": "torch.nn.LazyLinear", "out_features": 8}
    linear = {"_target_": "torch.nn.Linear", "in_features": 8, "out_features": 8}
    row = measure(measurer, make_point("module", module=lazy, reference=linear, backward=backward))
    assert (row["status"], row["checked"], warning_kinds(row)) == ("ok", "full", ["no_mixing"])


def test_a_reference_that_does_not_take_the_modules_weights_is_an_error(measurer):
    with pytest.raises(RuntimeError, match="Unexpected key"):
        measure(measurer, own("Scale", {"_target_": "torch.nn.Identity"}))


def test_a_step_on_our_own_kernel_gives_the_row_its_origin(measurer, emulator):
    plain = measure(measurer, make_point("hyena", short_conv_backend="torch"))
    mixed = measure(measurer, make_point("hyena", short_conv_backend="native"))
    assert (plain["short_conv"], plain["kernel_origin"]) == ("torch", None)
    assert (mixed["short_conv"], mixed["kernel_origin"]) == ("native", "source")
