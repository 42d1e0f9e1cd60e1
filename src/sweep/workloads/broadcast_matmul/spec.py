"""The parameters and costs of a matrix product that is spelt as a sum over a broadcast product."""

from sweep.core.device import GIB, Card
from sweep.core.point import Params
from sweep.workloads.spec import Costs, Estimate, Parameter, Spec, Work

CALL_OVERHEAD_MS = 0.02
ITEM_BYTES = 2
# How much longer a fused reduction takes than the matrix units do, by the kind of device.
REDUCTION_SLOWDOWN = {"cuda": 100, "cpu": 10}


def _work(p: Params) -> Work:
    m, k, n = p["m"], p["k"], p["n"]
    return Work(2.0 * m * k * n, float(ITEM_BYTES * (m * k + k * n + m * n)))


def _estimate(p: Params, backend: str, card: Card) -> Estimate:
    work = _work(p)
    flops, product_bytes = work.flops, 0
    if backend == "torch" and p["compile"]:
        flops *= REDUCTION_SLOWDOWN[card.device.kind]
    elif backend == "torch":  # The whole product is written, and read again.
        product_bytes = ITEM_BYTES * p["m"] * p["k"] * p["n"]
    seconds = flops / (card.tflops * 1e12) + (work.bytes + 2 * product_bytes) / (card.gbps * 1e9)
    return Estimate(CALL_OVERHEAD_MS + 1e3 * seconds, (work.bytes + product_bytes) / GIB)


SPEC = Spec(
    "broadcast_matmul",
    "(a[:, :, None] * b[None]).sum(1) in bf16, for a of [m, k] and b of [k, n]",
    (
        Parameter("m", int, None, "rows of the result"),
        Parameter("k", int, None, "products in each sum"),
        Parameter("n", int, None, "columns of the result"),
        Parameter("compile", bool, False, "run under torch.compile"),
    ),
    Costs(_work, _estimate),
)
