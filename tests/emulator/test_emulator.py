"""The emulator agrees with kernels that are right on a GPU, and finds faults that are planted."""

import re
from pathlib import Path

import pytest
import torch

from support.emulator.session import emulating, obstacle
from support.tensor_errors import relative_error
from sweep.backends import BackendError
from sweep.ops import fftconv
from sweep.ops.loading import loader

PLANTED = Path(__file__).with_name("planted")
FAULTS = re.findall(r"^  k(\w+),$", (PLANTED / "faults.cu").read_text(), re.MULTILINE)
VALUES = torch.arange(64.0)


def reversed_with(fault):
    out = torch.empty(64)
    torch.ops.planted.reverse(out, VALUES, FAULTS.index(fault))
    return out


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("NoBarrier", "race: "),
        ("EarlyOverwrite", "race: "),
        ("PastOperand", "thread 63: out of bounds: read of 4 bytes at .* in no operand"),
        ("PastShared", "thread 0: out of bounds: read of 4 bytes of shared memory"),
        ("Misaligned", r"misaligned: .*faults\.cu:\d+"),
        ("Deadlock", "deadlock"),
        ("Ptx", "inline PTX needs a stand-in"),
        ("PastLaunchBound", "128 threads exceed the launch bound of 64"),
        ("TooManyBlocks", "invalid configuration"),
        ("TooMuchShared", "invalid argument"),
    ],
)
def test_a_planted_fault_is_named_and_the_next_launch_is_sound(emulator, fault, message, reverse):
    emulator.configure(reverse=reverse)
    emulator.load(PLANTED)
    with pytest.raises(RuntimeError, match=message):
        reversed_with(fault)
    assert torch.equal(reversed_with("None"), VALUES.flip(0))


def test_memory_that_nothing_wrote_holds_nan(emulator):
    emulator.load(PLANTED)
    assert reversed_with("Unwritten").isnan().tolist() == [False] * 63 + [True]
    assert torch.empty(3).isnan().all()


def test_reversing_the_order_shows_a_race_between_blocks(emulator):
    emulator.load(PLANTED)
    assert reversed_with("OrderOfBlocks")[0] == 1
    emulator.configure(reverse=True)
    assert reversed_with("OrderOfBlocks")[0] == 0


def test_nothing_is_emulated_afterwards():
    if reason := obstacle():
        pytest.skip(reason)
    with emulating() as session:
        session.load(PLANTED)
    with pytest.raises(RuntimeError, match="outside the emulator"):
        reversed_with("None")
    with pytest.raises(BackendError, match="needs an NVIDIA GPU"):
        fftconv(torch.ones(1, 1, 4), torch.ones(1, 1, 4), backend="native_cufft")
    assert not torch.are_deterministic_algorithms_enabled()


def channels_of(planes):
    """`[pairs, B, *size, 2]` as `[B, C, *size]`."""
    return planes.movedim(-1, 1).flatten(0, 1).transpose(0, 1)


@pytest.mark.slow
def test_the_spectral_product_convolves_each_channel(emulator):
    torch.manual_seed(0)
    u, h = torch.randn(3, 2, 6, 20, 2), torch.randn(3, 1, 6, 20, 2)
    signal, spectrum = (torch.fft.fft2(torch.view_as_complex(part)).contiguous() for part in (u, h))
    multiply = loader.op("long_conv/cufft", "spectral_product")
    multiply(*map(torch.view_as_real, (signal, spectrum)))
    y = torch.view_as_real(torch.fft.ifft2(signal, norm="forward"))
    product = torch.fft.fft2(channels_of(u).double()) * torch.fft.fft2(channels_of(h).double())
    assert relative_error(channels_of(y), torch.fft.ifft2(product).real) < 1e-6
