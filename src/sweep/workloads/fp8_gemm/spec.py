"""The fp8 matrix product's parameters and least work."""

from sweep.backends.shared.costs import Work
from sweep.core.point import Params
from sweep.workloads.shared.parameters import COMPILE, PRODUCT_SIZES
from sweep.workloads.spec import Parameter, Spec


def _work(p: Params) -> Work:
    """The bytes are those of x, w and the result. With few rows, w is nearly all of them."""
    m, k, n = p["m"], p["k"], p["n"]
    return Work(2.0 * m * k * n, float((m + n) * k + 2 * m * n))


SPEC = Spec(
    "fp8_gemm",
    "x @ w.T in bf16, for x of [m, k] and w of [n, k] in e4m3",
    (
        *PRODUCT_SIZES,
        Parameter(
            "warps",
            int,
            0,
            "in a GEMV's block; 0: the op's choice",
            (0, 4, 8, 16),
            least=0,
            zero_is_amount=False,
        ),
        COMPILE,
    ),
    _work,
    cache="cold",
)
