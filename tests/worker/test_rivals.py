from types import SimpleNamespace

import pytest

from support.planning import experiment
from support.rows import point
from sweep.core.gate import Gate
from sweep.worker.child_process import Died, Failed
from sweep.worker.rivals import Rivals, rival_groups

GATE = Gate("faster", "ms", relative_to=["attention/sdpa"], max=1)
A, B, C = (point(series) for series in ("hyena/auto", "mamba/auto", "attention/sdpa"))


def test_each_shape_of_the_convolutions_has_its_wrapper_beside_the_raw_op(workdir):
    plan = experiment("+experiment=world_model_conv", "cluster=gb200").plan
    groups = rival_groups(plan.gates, plan.points)
    assert len(groups) == 12
    for group in groups:
        assert sorted(one.series for one in group) == ["eager", "native", "native_raw"]
        assert all(one.params == group[0].params for one in group)


def test_rivals_have_one_length_whatever_their_series_set_for_themselves():
    ours = [point("hyena/auto", length, dtype="fp16") for length in (16, 32)]
    theirs = [point("attention/sdpa", length) for length in (32, 64)]
    assert rival_groups([GATE], ours + theirs) == [[ours[1], theirs[0]]]
    assert rival_groups([GATE], [ours[0], theirs[0]]) == []


def test_only_a_gate_on_the_eager_time_makes_rivals():
    assert rival_groups([Gate("g", "device_ms", relative_to=[C.series], max=1)], [A, C]) == []
    assert rival_groups([GATE], [point("hyena/auto", compile=True), C]) == []


def rivals(predicted_ms=(1, 1, 1), failure=None):
    asked, predicted = [], dict(zip((A.id, B.id, C.id), predicted_ms, strict=True))

    def known_of(one):
        return {"status": None, "backend": "plain", "predicted_ms": predicted[one.id]}

    def ask_for_times(name, chosen, settings):
        asked.append([one for one, _ in chosen])
        if failure:
            raise failure
        return [{"eager": one.series, "setup_s": 0.0} for one, _ in chosen]

    child = SimpleNamespace(ask_for_times=ask_for_times, settings=None)
    found = Rivals([[A, B, C]], child, known_of)
    times = [found.interleaved_time(one, known_of(one)) for one in (A, B, C)]
    return asked, [one and one["eager"] for one in times]


def test_a_group_is_interleaved_once_and_each_gets_its_own_time():
    assert rivals() == ([[A, B, C]], [A.series, B.series, C.series])


def test_a_long_point_is_timed_alone():
    assert rivals((500, 1, 1)) == ([[B, C]], [None, B.series, C.series])
    assert rivals((1, 500, None)) == ([], [None] * 3)


@pytest.mark.parametrize("failure", [Failed({"status": "oom", "detail": "full"}), Died("crashed")])
def test_after_a_failure_to_interleave_each_point_is_timed_alone(failure):
    assert rivals(failure=failure) == ([[A, B, C]], [None] * 3)


def test_a_run_gives_rivals_whole_rows(sweep):
    sweep.write(
        "pair.yaml",
        """
        workloads: {a: {workload: fftconv}, b: {workload: fftconv, backend: torch_fft}}
        params: {resolution: 16, hidden_dim: 8}
        gates: {timed: {column: ms, series: a, relative_to: [b], min: 0}}
        """,
    )
    sweep("+experiment=pair.yaml", "output=run")
    a, b = sweep.lines("run")
    assert [(row["status"], row["checked"]) for row in (a, b)] == [("ok", "full")] * 2
    [log] = (sweep.cwd / "run/logs").glob("*.log")
    assert "it was interleaved with" in log.read_text()
    assert all(row["ms"] > 0 and row["host_probe_ms"] > 0 for row in (a, b))
