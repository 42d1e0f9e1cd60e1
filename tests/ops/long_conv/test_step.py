from contextlib import nullcontext

import pytest
import torch

from support.tensor_errors import relative_error
from support.triton_kernels import CAPABILITIES, compiling, interpreting
from sweep.ops.long_conv import step

step_kernel = pytest.importorskip("sweep.ops.long_conv.step_kernel")

FORMS = ["plain", "interpreted", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("batch", "slots", "channels", "lengths", "dtype"),
    [
        (1, 1, 1, [1, 3], torch.float32),
        (1, 150, 256, [70, 80, 171], torch.bfloat16),
        (3, 70, 300, [1, 100], torch.float16),
        (9, 300, 5, [299, 2], torch.float32),
    ],
    ids=str,
)
def test_the_last_output_weighs_the_latest_tokens_however_far_the_ring_has_turned(
    monkeypatch, form, batch, slots, channels, lengths, dtype
):
    monkeypatch.setattr(step, "_PIECE_ON_CPU", 5000)
    like = {"dtype": dtype, "device": "cuda" if form == "cuda" else "cpu"}
    u, taps = (
        torch.randn(batch, sum(lengths), channels, **like),
        torch.randn(slots, channels, **like),
    )
    history, length = torch.full((batch, slots, channels), torch.nan, **like), 0
    for tokens in u.split(lengths, dim=1):
        step.write(history, length, tokens)
        length += tokens.shape[1]
        with interpreting() if form == "interpreted" else nullcontext():
            y = (step if form == "plain" else step_kernel).last_output(history, taps, length)
        latest = u[:, :length].flip(1)[:, :slots].double()
        assert relative_error(y, (latest * taps[: latest.shape[1]]).sum(1)) < 1e-6


@pytest.mark.parametrize(
    "capability", [90, *(pytest.param(one, marks=pytest.mark.slow) for one in CAPABILITIES[1:])]
)
@pytest.mark.parametrize("batch", [1, 32])
def test_the_kernel_reads_16_bytes_at_once_and_fills_the_card(capability, batch):
    history = torch.empty(batch, 2**13 + 1, 2048, dtype=torch.bfloat16)
    with compiling(capability) as compiled:
        step_kernel.last_output(history, history[0], 12345)
    (kernel,) = compiled
    loads = [line for line in kernel.ptx.splitlines() if "ld.global" in line]
    assert loads and all(".v4.b32" in line for line in loads)
    assert kernel.spilled_bytes == 0
    assert kernel.grid[0] * kernel.grid[1] > 1000
