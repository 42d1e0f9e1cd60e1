"""The backends of a matrix product that is spelt as a sum over a broadcast product."""

from sweep.backends.shared.backend import NEEDS_CAPABILITY, Backend, Family, Limit
from sweep.backends.shared.costs import Estimate, Work, busy_ms
from sweep.backends.shared.look import OURS, PYTORCH, RIVAL
from sweep.core.device import GIB, Card
from sweep.core.point import Params

CALL_OVERHEAD_MS = 0.02
ITEM_BYTES = 2
# How much longer a fused reduction takes than the matrix units do, by the kind of device.
REDUCTION_SLOWDOWN = {"cuda": 100, "cpu": 10}


def _as_a_product(_: Params, work: Work, card: Card) -> Estimate:
    return Estimate(CALL_OVERHEAD_MS + busy_ms(card, work.flops, work.bytes), work.bytes / GIB)


def _as_written(p: Params, work: Work, card: Card) -> Estimate:
    if p["compile"]:
        slowed = Work(work.flops * REDUCTION_SLOWDOWN[card.device.kind], work.bytes)
        return _as_a_product(p, slowed, card)
    product = ITEM_BYTES * p["m"] * p["k"] * p["n"]  # It is written whole, and read again.
    ms = busy_ms(card, work.flops, work.bytes + 2 * product)
    return Estimate(CALL_OVERHEAD_MS + ms, (work.bytes + product) / GIB)


ON_HOPPER = Limit(
    f"{NEEDS_CAPABILITY} 9.0",
    lambda _, device: device.capability is None or device.capability[0] == 9,
    of_the_card=True,
)
# TMA takes rows that start at multiples of 16 bytes, and positions of 32 bits.
IN_EIGHTS = Limit(
    "needs k and n to be multiples of 8", lambda p, _: p["k"] % 8 == 0 and p["n"] % 8 == 0
)
AXES_FIT = Limit("takes m, k and n up to 1024M", lambda p, _: max(p["m"], p["k"], p["n"]) <= 2**30)
# With a size of 1 the product is no larger than an operand, and the pass leaves it alone.
MATRICES = Limit("needs m, k and n of 2 or more", lambda p, _: min(p["m"], p["k"], p["n"]) >= 2)

NATIVE = Backend(
    "native",
    "our Hopper kernel: operands by TMA, and wgmma from that same shared memory",
    "sweep.ops.broadcast_matmul.forms:broadcast_matmul_native",
    _as_a_product,
    bench="sweep.workloads.broadcast_matmul.bench:NativeBench",
    limits=(ON_HOPPER, IN_EIGHTS, AXES_FIT),
    gpu_only=True,
    triton=True,
    install="pip install triton",
    compiles=True,
    look=OURS,
)
LOWERED = Backend(
    "lowered",
    "the broadcast form under torch.compile with sweep.lowering",
    "sweep.ops.broadcast_matmul.forms:broadcast_matmul_torch",
    _as_a_product,
    bench="sweep.workloads.broadcast_matmul.bench:LoweredBench",
    limits=(MATRICES,),
    compiles=True,
)
MATMUL = Backend(
    "matmul", "torch.matmul", "sweep.ops.broadcast_matmul.forms:matmul", _as_a_product, look=RIVAL
)
TORCH = Backend(
    "torch",
    "the broadcast form as it is written",
    "sweep.ops.broadcast_matmul.forms:broadcast_matmul_torch",
    _as_written,
    is_pytorch=True,
    look=PYTORCH,
)

FAMILY = Family(
    "sweep.workloads.broadcast_matmul.bench:BroadcastMatmulBench",
    (NATIVE, LOWERED, MATMUL, TORCH),
    {"auto": ("native", "torch")},
)
