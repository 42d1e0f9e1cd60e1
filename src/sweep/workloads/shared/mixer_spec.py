"""The parameters and the work that all layers from [B, *R, C] to [B, *R, C] share."""

import math

from sweep.backends.shared.costs import Work, elements, item_bytes, passes
from sweep.core.point import Params, extents
from sweep.workloads.shared.parameters import COMPILE
from sweep.workloads.spec import Parameter

DTYPE_ALIASES = {"bfloat16": "bf16", "float16": "fp16", "half": "fp16", "float32": "fp32"}

PARAMETERS = (
    Parameter("data_dim", int, 1, "number of axes", choices=(1, 2, 3)),
    Parameter(
        "resolution", int, None, "extent of each axis, or as in 16x90x160", takes_extents=True
    ),
    Parameter("hidden_dim", int, 64, "channels"),
    Parameter("batch_size", int, 1, "samples in a call"),
    Parameter("dtype", str, "bf16", "autocast precision", ("bf16", "fp16", "fp32"), DTYPE_ALIASES),
    Parameter("backward", bool, False, "time forward and backward together"),
    COMPILE,
)
CAUSAL = Parameter("causal", bool, False, "see only earlier tokens (1D)")
DERIVED = {"seq_len": lambda p: math.prod(extents(p))}


def layer_work(p: Params, forward_flops: float) -> Work:
    """The bytes are those of the fp32 input and of the output, and of their gradients."""
    moved = elements(p) * (4 + item_bytes(p))
    return Work(forward_flops * passes(p), moved * (2 if p["backward"] else 1))
