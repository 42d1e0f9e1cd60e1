"""A replay gives what the function gives, or else the function runs."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from support.hyena_cases import BOTH
from sweep.ops.loading import loader
from sweep.ops.replay import function
from sweep.ops.replay.function import replayed
from sweep.ops.replay.program import packed


@pytest.fixture(params=BOTH)
def device(request):
    if request.param == "cpu":
        request.getfixturevalue("emulator")
    torch.manual_seed(0)
    loader.forget_uses()
    return request.param


def products(operands, dtype=torch.float32):
    """Copies, views of operands and of temporaries, and a temporary that dies early."""
    y, *weights = operands
    for weight in weights:
        x, y = y.to(dtype), y.new_empty((len(y), len(weight) - 1), dtype=dtype)
        torch.mm(x, weight[1:].to(dtype).t(), out=y)
    return y


class Counted:
    def __init__(self, body=products):
        self.body, self.calls = body, 0

    def __call__(self, *arguments):
        self.calls += 1
        return self.body(*arguments)

    def agrees(self, operands, *settings):
        return torch.equal(replayed(self, operands, *settings), self.body(operands, *settings))


def drawn(device):
    return [torch.randn(shape, device=device) for shape in [(5, 8), *[(9, 8)] * 4]]


def recorded(device, *settings):
    counted = Counted()
    assert all(counted.agrees(drawn(device), *settings) for _ in range(3)) and counted.calls == 2
    return counted


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad, torch.enable_grad])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_from_the_third_call_on_python_launches_nothing(device, mode, dtype):
    with mode():
        counted = recorded(device, dtype)
    with torch.autocast(device, torch.float16):
        assert counted.agrees(drawn(device), dtype) and counted.calls == 2


def shifted(tensor):
    return torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view_as(tensor)


@pytest.mark.parametrize(
    "change",
    [torch.Tensor.half, lambda w: w.T.contiguous().T, lambda w: w[:4], shifted],
    ids=["dtype", "strides", "shape", "alignment"],
)
def test_other_operands_get_a_program_of_their_own(device, change):
    counted = recorded(device)
    for _ in range(2):
        *others, last = drawn(device)
        assert counted.agrees([*others, change(last)]) and counted.agrees([*others, last])
        assert counted.calls == 3


def test_operands_may_be_parts_of_one_buffer_and_later_be_the_same(device):
    counted, x = Counted(), drawn(device)[0]
    for _ in range(3):
        assert counted.agrees([x, *torch.randn(4, 9, 8, device=device)])
    assert counted.agrees([x, *drawn(device)[1:2] * 4]) and counted.calls == 2


def test_operands_that_overlap_are_not_recorded(device):
    counted = Counted()
    for _ in range(2):
        x, weight, *_ = drawn(device)
        assert counted.agrees([x, *[weight] * 4])
    assert counted.agrees(drawn(device))


@pytest.mark.parametrize(
    "body",
    [
        lambda operands: products(operands).mul_(2),
        lambda operands: products(operands if operands[0].sum() > 0 else operands[:2]),
        lambda operands: products([*operands, torch.ones(9, 8, device=operands[0].device)]),
        lambda operands: products(operands)[1:],
        lambda operands: products(operands).t(),
        lambda operands: products(operands, torch.float64),
        lambda operands: operands[0],
    ],
    ids=["other op", "reads a value", "constant", "a part", "transposed", "fp64", "an operand"],
)
def test_what_no_program_can_do_stays_in_python(device, body):
    counted = Counted(body)
    assert all(counted.agrees(drawn(device)) for _ in range(8)) and counted.calls == 8


def test_a_tensor_that_is_no_operand_is_not_taken_for_one(device):
    outside = drawn(device)[1:]
    counted = Counted(lambda operands: products([*operands, *outside]))
    assert all(counted.agrees(drawn(device)) for _ in range(4)) and counted.calls == 4


def test_a_large_workspace_stays_in_python(device, monkeypatch):
    monkeypatch.setattr(function, "MOST_WORKSPACE_BYTES", 1000)
    counted = Counted()
    assert all(counted.agrees(drawn(device)) for _ in range(4)) and counted.calls == 4
    monkeypatch.setattr(function, "MOST_WORKSPACE_BYTES", 1024)  # Its three temporaries share two.
    recorded(device)


def test_a_mode_sees_each_op(device):
    counted = recorded(device)
    with FlopCounterMode(display=False) as flops:
        replayed(counted, drawn(device))
    assert flops.get_total_flops() == 4 * 2 * 5 * 8 * 8


def test_threads_share_a_program_and_no_memory(device):
    counted = recorded(device)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(counted.agrees, [drawn(device) for _ in range(40)]))
    assert counted.calls == 2


@pytest.fixture
def failing():
    """An op that raises each of these errors once."""
    errors = []

    def fill(out, x):
        if errors:
            raise errors.pop()
        out.copy_(x)

    with torch.library._scoped_library("seqsweep", "FRAGMENT") as library:
        library.define("failing(Tensor(a!) out, Tensor x) -> ()")
        library.impl("failing", fill, "CompositeExplicitAutograd")
        yield errors


def test_an_ops_error_keeps_its_type_and_one_that_passes_is_a_warning(device, failing):
    def body(operands):
        torch.ops.seqsweep.failing(out := torch.empty_like(operands[0]), operands[0])
        return out

    counted = Counted(body)
    assert all(counted.agrees(drawn(device)) for _ in range(3)) and counted.calls == 2
    failing += [torch.OutOfMemoryError("full")] * 2
    with pytest.raises(torch.OutOfMemoryError, match="full"):
        replayed(counted, drawn(device))
    failing.append(RuntimeError("once"))
    with pytest.warns(UserWarning, match="an op failed in a replay"):
        assert counted.agrees(drawn(device))


def test_buffers_that_are_needed_at_once_never_share_memory():
    draw = random.Random(0)
    for _ in range(200):
        sizes = {buffer: draw.randint(1, 9) for buffer in range(8)}
        uses = {buffer: sorted(draw.choices(range(7), k=2)) for buffer in sizes}
        offsets = packed(sizes, uses)
        for call in range(7):
            live = [buffer for buffer, (first, last) in uses.items() if first <= call <= last]
            taken = [offsets[buffer] + byte for buffer in live for byte in range(sizes[buffer])]
            assert len(set(taken)) == len(taken)
