"""The fp8 matrix product's parameters and costs."""

from sweep.core.device import GIB, Card
from sweep.core.point import Params
from sweep.workloads.spec import Costs, Estimate, Parameter, Spec, Work

CALL_OVERHEAD_MS = 0.02
# The plain form writes each operand in fp32 and reads it again, and likewise the result.
FP32_BYTES = 4


def _work(p: Params) -> Work:
    m, k, n = p["m"], p["k"], p["n"]
    return Work(2.0 * m * k * n, float((m + n) * k + 2 * m * n))


def _estimate(p: Params, backend: str, card: Card) -> Estimate:
    work = _work(p)
    values = (p["m"] + p["n"]) * p["k"] + p["m"] * p["n"]
    copies = FP32_BYTES * values if backend == "torch" else 0
    seconds = work.flops / (card.tflops * 1e12) + (work.bytes + 2 * copies) / (card.gbps * 1e9)
    return Estimate(CALL_OVERHEAD_MS + 1e3 * seconds, (work.bytes + copies) / GIB)


SPEC = Spec(
    "fp8_gemm",
    "x @ w.T in bf16, for x of [m, k] and w of [n, k] in e4m3",
    (
        Parameter("m", int, None, "rows of the result"),
        Parameter("k", int, None, "products in each sum"),
        Parameter("n", int, None, "columns of the result"),
        Parameter("warps", int, 0, "in a GEMV's block; 0: the op's choice", (0, 4, 8, 16), least=0),
        Parameter("compile", bool, False, "run under torch.compile"),
    ),
    Costs(_work, _estimate),
    cache="cold",
)
