import pytest

from support.planning import experiment
from sweep.core.device import CARDS
from sweep.core.errors import SweepError
from sweep.planning.forecast import forecast
from sweep.worker import preflight
from sweep.worker.child_process import Died, Failed
from sweep.worker.failure import outcome_of
from sweep.worker.requests import Requests
from sweep.workloads.module.user_code import user_files


class BrokenKernels:
    def __init__(self, has_compiler):
        self.answers = {"can_build": has_compiler, "load": "nvcc exited with status 1"}

    def ask(self, name, *arguments):
        return self.answers[name]


def test_kernels_that_do_not_compile_stop_the_run_only_where_there_is_a_compiler(workdir):
    plan = experiment("+experiment=reach_hidden8").plan
    preflight.check_kernels(plan, BrokenKernels(has_compiler=False))
    with pytest.raises(SweepError, match="native_fused do not build: nvcc exited"):
        preflight.check_kernels(plan, BrokenKernels(has_compiler=True))


class InThisProcess:
    def __init__(self):
        self.requests = Requests(lambda phase: None)
        self.requests._device = CARDS["cpu"].device

    def ask(self, name, *arguments):
        try:
            return getattr(self.requests, name)(*arguments)
        except Exception as error:
            raise Failed(outcome_of(error)) from error


def check_groups(groups, channels=8):
    """Of a module whose groups must divide its channels."""
    yaml = f"""
    workloads:
      hyena: auto
      mine:
        module:
          _target_: torch.nn.GroupNorm
          num_groups: ${{point:parts}}
          num_channels: {channels}
    params: {{resolution: [8, 16], parts: {groups}}}
    """
    preflight.check_modules(experiment(yaml=yaml).plan, InThisProcess())


def test_a_module_stops_the_run_only_if_it_builds_at_none_of_its_settings(workdir):
    check_groups([3, 4])
    with pytest.raises(SweepError, match=r"workloads.mine does not build: ValueError: .*divisible"):
        check_groups([3, 5])


def test_a_module_too_large_to_build_is_left_to_its_rows(workdir):
    check_groups([1], channels=2**50)
    check_groups([3, 4], channels=2**50)  # Its first setting fails for another cause.


def test_a_module_that_ends_the_process_is_left_to_its_rows(workdir, monkeypatch):
    asked = []

    def die(child, name, points):
        asked.append(len(points))
        raise Died("was killed by SIGKILL")

    monkeypatch.setattr(InThisProcess, "ask", die)
    check_groups([3, 4])
    assert asked == [2]


def test_a_run_without_a_module_asks_the_child_nothing(workdir):
    preflight.check_modules(experiment("+experiment=reach_hidden8").plan, child=None)


def test_a_node_with_another_card_does_not_extend_a_run():
    earlier = [{"device": "NVIDIA H100", "ms": 1.0}, {"device": "NVIDIA H200", "ms": None}]
    preflight.check_same_device(CARDS["h100"].device, earlier)
    with pytest.raises(SweepError, match=r"has a NVIDIA H200, but .* are of a NVIDIA H100"):
        preflight.check_same_device(CARDS["h200"].device, earlier)


def test_a_series_that_lacks_what_it_requires_is_unavailable_and_stops_nothing(workdir):
    yaml = "workloads: {mine: {module: {_target_: absent.Layer}, requires: [torch, absent.ops]}}"
    plan = experiment("params.resolution=4", yaml=yaml).plan
    assert not user_files(plan.points, must_exist=True)
    [planned] = forecast(plan, plan.points, look_for_packages=True)
    assert planned.choice.detail == "module: absent.ops is not installed"
    preflight.check_modules(plan, InThisProcess())
    row = InThisProcess().ask("choose_backend", plan.points[0], {})
    assert row["status"] == "unavailable" and "import absent.ops failed" in row["detail"]
