"""The parameters and the costs that all layers from [B, *R, C] to [B, *R, C] share."""

from sweep.core.device import GIB, Card
from sweep.core.point import Params
from sweep.workloads.spec import Estimate, Parameter, Work

DTYPE_ALIASES = {"bfloat16": "bf16", "float16": "fp16", "half": "fp16", "float32": "fp32"}

PARAMETERS = (
    Parameter("data_dim", int, 1, "number of axes", choices=(1, 2, 3)),
    Parameter("resolution", int, None, "extent of each axis"),
    Parameter("hidden_dim", int, 64, "channels"),
    Parameter("batch_size", int, 1, "samples in a call"),
    Parameter("dtype", str, "bf16", "autocast precision", ("bf16", "fp16", "fp32"), DTYPE_ALIASES),
    Parameter("backward", bool, False, "time forward and backward together"),
    Parameter("compile", bool, False, "run under torch.compile"),
)
CAUSAL = Parameter("causal", bool, False, "see only earlier tokens (1D)")
DERIVED = {"seq_len": lambda p: p["resolution"] ** p["data_dim"]}

CALL_OVERHEAD_MS = 0.3


def tokens(p: Params) -> float:
    return float(p["batch_size"] * p["seq_len"])


def elements(p: Params) -> float:
    return tokens(p) * float(p["hidden_dim"])


def item_bytes(p: Params) -> int:
    return 4 if p["dtype"] == "fp32" else 2


def projection_flops(p: Params) -> float:
    """`qkv_proj` and `out_proj`."""
    return 8 * elements(p) * float(p["hidden_dim"])


def passes(p: Params) -> int:
    """A backward pass costs about two forward ones."""
    return 3 if p["backward"] else 1


def layer_work(p: Params, forward_flops: float) -> Work:
    """The bytes are those of the fp32 input and of the output, and of their gradients."""
    moved = elements(p) * (4 + item_bytes(p))
    return Work(forward_flops * passes(p), moved * (2 if p["backward"] else 1))


def layer_estimate(p: Params, card: Card, flops: float, traffic: float, peak: float) -> Estimate:
    """From a forward pass's flops at the card's full rate, its traffic and its peak in bytes."""
    seconds = flops / (card.tflops * 1e12) + traffic / (card.gbps * 1e9)
    return Estimate(CALL_OVERHEAD_MS + 1e3 * seconds * passes(p), peak * passes(p) / GIB)
