"""The parameters and least work of a matrix product that is spelt as a broadcast sum."""

from sweep.backends.broadcast_matmul import ITEM_BYTES
from sweep.backends.shared.costs import Work
from sweep.core.point import Params
from sweep.workloads.shared.parameters import COMPILE, PRODUCT_SIZES
from sweep.workloads.spec import Spec


def _work(p: Params) -> Work:
    m, k, n = p["m"], p["k"], p["n"]
    return Work(2.0 * m * k * n, float(ITEM_BYTES * (m * k + k * n + m * n)))


SPEC = Spec(
    "broadcast_matmul",
    "(a[:, :, None] * b[None]).sum(1) in bf16, for a of [m, k] and b of [k, n]",
    (
        *PRODUCT_SIZES,
        COMPILE,
    ),
    _work,
)
