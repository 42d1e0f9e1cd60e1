"""Each backend's windows and grouped queries, against a dense mask."""

import math
import sys
from types import SimpleNamespace

import pytest
import torch
from torch.nn.attention.flex_attention import create_mask
from torch.utils._python_dispatch import TorchDispatchMode

from support.tensor_errors import relative_error, worst_window_error
from sweep.backends import FAMILIES
from sweep.backends.shared import window_tiles
from sweep.ops.attention import flash, flex, sdpa
from sweep.ops.attention.mask import Mask
from sweep.ops.dispatch.availability import load_failure
from sweep.ops.dispatch.selection import implementation

CPU = torch.device("cpu")
MASKS = [
    Mask(False, 1, (300,)),
    Mask(True, 129, (700,)),
    Mask(False, 256, (640,)),
    Mask(True, 400, (515,)),
    Mask(False, 5, (21, 37)),
    Mask(False, 16, (16, 48)),
    Mask(False, 3, (5, 9, 13)),
    Mask(False, 11, (2, 21, 13)),
]


def dense(mask, device=CPU):
    places = torch.stack(torch.unravel_index(torch.arange(math.prod(mask.extents)), mask.extents))
    offsets = (places[:, None] - places[:, :, None]).to(device)
    seen = (offsets.abs() < mask.window).all(0)
    return seen.tril() if mask.causal else seen


def by_definition(q, k, v, mask):
    k, v = (part.repeat_interleave(q.shape[2] // k.shape[2], dim=2) for part in (k, v))
    scores = torch.einsum("bqhd,bkhd->bhqk", q, k).masked_fill(~dense(mask, q.device), -math.inf)
    return torch.einsum("bhqk,bkhd->bqhd", scores.softmax(-1), v)


def operands(mask, size, **kind):
    torch.manual_seed(0)
    length = math.prod(mask.extents)
    return [0.5 * torch.randn(2, length, heads, size, **kind) for heads in (4, 2, 2)]


def with_gradients(core, parts, mask):
    parts = [part.detach().requires_grad_() for part in parts]
    y = core(*parts, mask)
    upstream = torch.arange(y.numel(), device=y.device).view(y.shape) % 7 - 3
    return y, *torch.autograd.grad(y, parts, upstream.to(y.dtype))


@pytest.mark.parametrize("mask", MASKS, ids=str)
def test_sdpa_and_its_gradients_in_tiles(mask, monkeypatch):
    monkeypatch.setitem(window_tiles.SDPA_TILES, "cpu", 64)
    parts = operands(mask, 3, dtype=torch.float64)
    got, exact = (with_gradients(core, parts, mask) for core in (sdpa.sdpa, by_definition))
    torch.testing.assert_close(got, exact)


@pytest.mark.parametrize("extents", [(256,), (16, 16)], ids=str)
def test_sdpa_allocates_for_the_tokens_and_not_for_their_square(extents, monkeypatch):
    class Count(TorchDispatchMode):
        values = 0

        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            y = op(*args, **kwargs or {})
            self.values += y.numel() if isinstance(y, torch.Tensor) and not op.is_view else 0
            return y

    def allocated(extents):
        mask = Mask(False, 3, extents)
        with Count() as count:
            with_gradients(sdpa.sdpa, operands(mask, 4), mask)
        return count.values

    monkeypatch.setitem(window_tiles.SDPA_TILES, "cpu", 64)
    assert allocated((4 * extents[0], *extents[1:])) < 5 * allocated(extents)


def listed(blocks, kind):
    counts, indices = (
        getattr(blocks, f"{kind}_{part}")[0, 0] for part in ("num_blocks", "indices")
    )
    assert counts.dtype == indices.dtype == torch.int32
    table = torch.zeros(len(counts), len(counts), dtype=torch.int64)
    return table.scatter_add(
        1, indices.long(), (torch.arange(indices.shape[1]) < counts[:, None]).long()
    )


@pytest.mark.parametrize("mask", MASKS, ids=str)
def test_flexs_tables_list_each_block_that_the_window_touches_once(mask):
    tile, blocks = flex.window_blocks(mask, CPU)
    length, padded = math.prod(mask.extents), 128 * blocks.kv_num_blocks.shape[-1]
    numbers = torch.arange(1, length + 1).view(1, length, 1, 1)
    order = flex._by_tiles(numbers, mask.extents, tile).flatten()  # 0 is padding
    expected = torch.nn.functional.pad(dense(mask), (1, 0, 1, 0))[order][:, order]
    seen = create_mask(blocks.mask_mod, None, None, padded, padded, CPU)[0, 0]
    assert torch.equal(seen & (order > 0)[:, None], expected)

    by_blocks = expected.unflatten(0, (-1, 128)).unflatten(2, (-1, 128)).transpose(1, 2).flatten(2)
    whole, partly = by_blocks.all(-1).long(), (by_blocks.any(-1) & ~by_blocks.all(-1)).long()
    assert torch.equal(listed(blocks, "full_kv"), whole)
    assert torch.equal(listed(blocks, "kv"), partly)
    assert torch.equal(listed(blocks, "full_q"), whole.T)
    assert torch.equal(listed(blocks, "q"), partly.T)


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize("mask", MASKS[1::3], ids=str)
def test_flex_puts_tokens_into_tiles_and_back(mask):
    parts = operands(mask, 16)
    with torch.compiler.set_stance("force_eager"):
        assert relative_error(flex.flex(*parts, mask), by_definition(*parts, mask)) < 1e-5


def test_a_kept_mask_is_small_at_1024_squared_and_serves_training_after_inference():
    mask = Mask(False, 16, (1024, 1024))
    with torch.inference_mode():
        tile, blocks = flex._kept_window_blocks(mask, CPU)
    assert flex._kept_window_blocks(mask, CPU)[1] is blocks
    assert not blocks.kv_indices.is_inference()
    assert (tile, blocks.kv_indices.shape[2:]) == ((8, 16), (8192, 15))


@pytest.mark.parametrize(
    ("mask", "of_fa4", "of_fa2"),
    [
        (Mask(True), (None, None), (-1, -1)),
        (Mask(True, 5, (9,)), (4, 0), (4, 0)),
        (Mask(False, 5, (9,)), (4, 4), (4, 4)),
    ],
)
def test_flash_attention_is_told_how_far_a_query_sees(mask, of_fa4, of_fa2, monkeypatch):
    module = SimpleNamespace(flash_attn_func=lambda *_, window_size, **__: [window_size])
    for name in ("flash_attn", "flash_attn.cute", "flash_attn.flash_attn_interface"):
        monkeypatch.setitem(sys.modules, name, module)
    assert (flash.fa4(0, 0, 0, mask), *flash.fa2(0, 0, 0, mask)) == (of_fa4, of_fa2)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("backend", "mask", "size"),
    [
        ("flex", MASKS[1], 64),
        ("flex", Mask(False, 24, (35, 50)), 64),
        ("sdpa", Mask(True, 77, (4099,)), 4),
        ("sdpa", Mask(False, 5, (9, 21, 23)), 64),
        ("fa4", MASKS[1], 128),
        ("fa2", MASKS[2], 64),
    ],
    ids=str,
)
def test_a_backend_and_its_gradients_match_float64_on_a_gpu(backend, mask, size):
    if (failure := load_failure(FAMILIES["attention"][backend])) is not None:
        pytest.skip(failure)
    parts = operands(mask, size, device="cuda", dtype=torch.bfloat16)
    got = with_gradients(implementation("attention", backend), parts, mask)
    exact = with_gradients(by_definition, [part.double() for part in parts], mask)
    for ours, wanted in zip(got, exact, strict=True):
        assert worst_window_error(ours.flatten(2), wanted.flatten(2)) < 2e-2
