import pytest

from support.planning import experiment
from sweep.core.device import CARDS
from sweep.core.errors import SweepError
from sweep.worker import preflight


class BrokenKernels:
    def __init__(self, has_compiler):
        self.answers = {"can_build": has_compiler, "load": "nvcc exited with status 1"}

    def ask(self, name, *arguments):
        return self.answers[name]


def test_kernels_that_do_not_compile_stop_the_run_only_where_there_is_a_compiler(workdir):
    plan = experiment("+experiment=reach_hidden8").plan
    preflight.check_kernels(plan, BrokenKernels(has_compiler=False))
    with pytest.raises(SweepError, match="native_cufft do not build: nvcc exited"):
        preflight.check_kernels(plan, BrokenKernels(has_compiler=True))


def test_a_node_with_another_card_does_not_extend_a_run():
    earlier = [{"device": "NVIDIA H100", "ms": 1.0}, {"device": "NVIDIA H200", "ms": None}]
    preflight.check_same_device(CARDS["h100"].device, earlier)
    with pytest.raises(SweepError, match=r"has a NVIDIA H200, but .* are of a NVIDIA H100"):
        preflight.check_same_device(CARDS["h200"].device, earlier)
