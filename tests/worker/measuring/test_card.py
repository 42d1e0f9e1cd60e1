import pytest
import torch

from sweep.core.device import CARDS, Device
from sweep.ops.low_precision.gemm import E4M3
from sweep.worker.measuring.ceilings import Ceilings, measure_ceilings, slowness
from sweep.worker.measuring.monitor import throttling

SOUND = Ceilings(3000, {torch.bfloat16: 750, torch.float32: 50})
SLOW_MEMORY = Ceilings(1200, {torch.bfloat16: 750})
IDLE, POWER_CAP, HEAT = 0x01, 0x04, 0x20


def test_the_floor_is_the_slower_of_arithmetic_and_memory():
    assert SOUND.floor_ms(750e9, 3e6, torch.bfloat16) == pytest.approx(1)
    assert SOUND.floor_ms(750e9, 3e6, torch.float32) == pytest.approx(15)
    assert SOUND.floor_ms(750e9, 6e9, torch.bfloat16) == pytest.approx(2)


def test_fp8_has_its_own_ceiling_or_else_that_of_bf16():
    with_fp8 = Ceilings(3000, SOUND.tflops | {E4M3: 1500})
    assert with_fp8.floor_ms(750e9, 3e6, E4M3) == pytest.approx(0.5)
    assert SOUND.floor_ms(750e9, 3e6, E4M3) == pytest.approx(1)


def test_fp8_has_a_ceiling_only_where_torch_can_multiply_it(monkeypatch):
    def refuse(*_operands, **_settings):
        raise RuntimeError("only supported on CUDA devices with compute capability >= 9.0 or 8.9")

    monkeypatch.setattr("sweep.worker.measuring.ceilings.MATRIX_SIDE", 16)
    monkeypatch.setattr("sweep.worker.measuring.ceilings.COPY_BYTES", 64)
    usual = {torch.bfloat16, torch.float16, torch.float32}
    assert set(measure_ceilings(torch.device("cpu")).tflops) == {*usual, E4M3}
    monkeypatch.setattr(torch, "_scaled_mm", refuse)
    assert set(measure_ceilings(torch.device("cpu")).tflops) == usual


@pytest.mark.gpu
def test_a_card_with_fp8_multiplies_it_faster_than_bf16():
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("needs compute capability 9.0")
    tflops = measure_ceilings(torch.device("cuda")).tflops
    assert tflops[E4M3] > 1.2 * tflops[torch.bfloat16]


def test_a_card_far_below_its_model_is_a_slow_node():
    assert slowness(SOUND, CARDS["h100"].device) == []
    (warning,) = slowness(SLOW_MEMORY, CARDS["h100"].device)
    assert warning.kind == "slow_node" and "copy ran at 36%" in warning.message


@pytest.mark.parametrize("name", ["NVIDIA GeForce RTX 3060", "NVIDIA H100 PCIe"])
def test_a_lesser_model_is_not_taken_for_a_slow_node(name):
    assert slowness(SLOW_MEMORY, Device("cuda", name, 12, (8, 6))) == []


def test_only_a_clock_that_is_held_well_down_counts_as_throttling():
    assert throttling(IDLE, 345, 1980) == throttling(POWER_CAP, 1950, 1980) == []
    (warning,) = throttling(HEAT, 1200, 1980)
    assert warning.kind == "throttled" and "temperature" in warning.message
