"""The means by which Triton kernels are tested without a GPU."""

import pytest
import torch

from support.triton_kernels import compiling, interpreting

triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def product_kernel(a, b, product, sums, depth, SIDE: tl.constexpr):
    rows, steps = tl.arange(0, SIDE), tl.arange(0, 16)
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for start in range(0, depth, 16):
        left = tl.load(a + rows[:, None] * depth + start + steps[None, :])
        right = tl.load(b + rows[None, :] * depth + start + steps[:, None])
        total = tl.dot(left + left, right, total)
    tl.store(product + rows[:, None] * SIDE + rows[None, :], total.to(tl.bfloat16))
    tl.store(sums + rows, total.sum(1))


def launch(a, b):
    product, sums = torch.empty(64, 64, dtype=torch.bfloat16), torch.empty(64)
    product_kernel[(1,)](a, b, product, sums, a.shape[1], SIDE=64)
    return product, sums


def test_a_kernel_is_interpreted_as_a_gpu_rounds_and_still_compiles_afterwards(
    tmp_path, monkeypatch
):
    a, b = torch.randint(-30, 30, (2, 64, 48)).bfloat16()
    exact = 2 * a.double() @ b.double().T
    with interpreting():
        product, sums = launch(a, b)
    assert torch.equal(product, exact.bfloat16())
    assert torch.equal(sums, exact.sum(1).float())

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    with compiling(90) as kernels:
        launch(a, b)
    (kernel,) = kernels
    assert "wgmma" in kernel.ptx and "HGMMA" in kernel.sass
    assert kernel.registers >= 32 and kernel.shared_bytes > 0 and kernel.spilled_bytes == 0
