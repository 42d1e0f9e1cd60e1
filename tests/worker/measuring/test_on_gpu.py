import gc
import json
import subprocess
import sys

import pytest
import torch

from support.backends import implement
from support.measuring import backend_of, checked, make_bench, make_point, measure, warning_kinds
from support.user_layers import config
from sweep.core import records
from sweep.core.plan import Measure
from sweep.ops.attention.sdpa import sdpa
from sweep.ops.hyena import pytorch
from sweep.ops.long_conv import function
from sweep.worker.measuring.eager import EagerTime
from sweep.worker.measuring.measurer import Measurer
from sweep.worker.measuring.memory import release

pytestmark = pytest.mark.gpu
GPU = torch.device("cuda")


@pytest.fixture(scope="module")
def measurer():
    yield Measurer(GPU)
    gc.unfreeze()


def own(name, **arguments):
    return make_point("module", module=config(name, **arguments), reference=config("Scale"))


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("workload", ["hyena", "attention", "mamba"])
def test_a_small_point_has_both_times_and_is_launch_bound(measurer, workload, backward):
    row = measure(measurer, make_point(workload, resolution=1024, backward=backward), budget_s=5)
    assert (row["status"], row["checked"]) == ("ok", "full"), row["detail"]
    assert "launch_bound" in warning_kinds(row) and "unchecked" not in warning_kinds(row)
    assert row["device_ms_low"] <= row["device_ms"] <= row["device_ms_high"] < row["ms"]
    assert 0 < row["roofline_fraction"] < 1
    assert row["kernels"] and not any(name.startswith("aten::") for name in row["kernels"])
    assert set(row["versions"]) == {"torch", "cuda", "driver"}


@pytest.mark.parametrize("backward", [False, True])
def test_attention_meets_its_core_on_few_tokens_before_the_clock_starts(backward, monkeypatch):
    lengths = []

    def note_length(q, *others):
        lengths.append(q.shape[1])
        return sdpa(q, *others)

    implement(monkeypatch, "attention", "sdpa", note_length)
    make_bench(make_point("attention", hidden_dim=128, resolution=2**16, backward=backward), GPU)
    assert len(lengths) == 1 and lengths[0] <= 1024


@pytest.mark.parametrize("name", ["ReadsAValue", "WaitsForTheDevice"])
def test_a_module_that_cannot_be_captured_keeps_ms_and_spoils_nothing(measurer, name):
    before = torch.cuda.memory_reserved()
    row = measure(measurer, own(name))
    assert (row["status"], row["checked"], row["device_ms"]) == ("ok", "full", None)
    assert "no_graph" in warning_kinds(row)
    assert measure(measurer, own("Hungry", gib=1))["device_ms"] > 0
    assert torch.cuda.memory_reserved() < before + 2**27


def test_memory_is_the_points_own_and_is_given_back(measurer):
    release(torch.device("cuda", 0))  # A new measurer has woken cuBLAS, which holds memory.
    before = torch.cuda.memory_allocated()
    assert measure(measurer, own("Hungry", gib=2))["mem_gb"] == pytest.approx(2, abs=1e-3)
    assert measure(measurer, own("Scale"))["mem_gb"] < 1e-3
    measure(measurer, make_point("hyena", resolution=2**16))
    assert torch.cuda.memory_allocated() == before


def test_running_out_of_memory_is_raised_and_the_next_point_runs(measurer):
    with pytest.raises(torch.OutOfMemoryError):
        measure(measurer, own("Hungry", gib=4096))
    assert measure(measurer, own("Scale"))["status"] == "ok"


def test_a_cold_point_has_both_times_without_the_flush_in_its_memory(measurer):
    point = make_point("module", module={"_target_": "torch.nn.ReLU"}, resolution=2**18)
    warm, cold = (measure(measurer, point, cache=cache) for cache in ("warm", "cold"))
    assert cold["ms"] > 0 and cold["device_ms"] > 0
    assert cold["mem_gb"] == warm["mem_gb"]


@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_interleaving_gives_ms_and_leaves_no_memory_behind(measurer, cache):
    points = [make_point("hyena", backward=True), make_point("attention")]
    alone = measure(measurer, points[0], cache=cache)
    before, settings = torch.cuda.memory_allocated(), Measure(2.0, cache=cache)
    chosen = [(point, backend_of(point)) for point in points]
    timed, _ = measurer.interleave(chosen, settings, lambda phase: None)
    eager = records.from_json(EagerTime, timed["eager"])
    row = measurer.measure(*chosen[0], settings, lambda phase: None, eager=eager)
    assert (row["status"], row["ms"]) == ("ok", eager.ms.median) and row["device_ms"] > 0
    assert row["mem_gb"] == pytest.approx(alone["mem_gb"], abs=1e-4)
    assert torch.cuda.memory_allocated() == before


def test_a_trace_holds_kernels_and_operators(measurer, tmp_path):
    measure(measurer, own("Scale"), trace=tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {"kernel", "cpu_op"} <= {event.get("cat") for event in events}


def test_another_process_on_the_card_is_told_of(measurer):
    script = "import torch; torch.ones(1, device='cuda'); print(flush=True); input()"
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], stdin=pipe, stdout=pipe) as other:
        other.stdout.readline()
        row = measure(measurer, own("Scale"))
        other.communicate(b"\n")
    assert "shared_gpu" in warning_kinds(row)


def test_at_16m_a_sound_hyena_passes_and_a_shifted_one_does_not(monkeypatch):
    point = make_point("hyena", resolution=2**24)
    row, warnings = checked(make_bench(point, GPU))
    assert (row["status"], row["checked"], warnings) == ("ok", "full", []), row["detail"]

    sound = function.fftconv_on

    def shifted(backend, u, h, shortcut, causal):
        return sound(backend, u, torch.nn.functional.pad(h, (1, -1)), shortcut, causal)

    for module in (pytorch, function):
        monkeypatch.setattr(module, "fftconv_on", shifted)
    assert checked(make_bench(point, GPU))[0]["status"] == "mismatch"


@pytest.mark.parametrize(("data_dim", "resolution"), [(2, 4096), (3, 256)])
def test_at_16m_a_narrow_gated_hyena_is_right_where_its_output_is_small(data_dim, resolution):
    point = make_point(
        "hyena", "native_tiled", data_dim=data_dim, resolution=resolution, form="gated"
    )
    row, _ = checked(make_bench(point, GPU))
    assert (row["status"], row["checked"]) == ("ok", "full"), row["detail"]
