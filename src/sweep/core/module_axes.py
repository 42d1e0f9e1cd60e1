"""Which names belong to a user's module, and how a row records them.

A module's axis keeps its meaning even if sweep has, or later gains, a parameter or a column of the
same name. So a module's row lists its axes and their values in the column `module_axes`. Whatever
else stands in that row under one of their names does not count.
"""

import json
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

MODULE = "module"  # the workload
MODULE_AXES = "module_axes"  # the column

Axes = Mapping[str, bool | int | float | str]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These two sets record release 0.1, and never grow: a name added here would be taken from users.

# 0.1's columns, and the parameters that it gave every module. No axis can have such a name.
RESERVED = _names("""
    schema run_id experiment point_id attempt series workload case_name mixer requested backend
    short_conv variant kernel_origin rejected kernels status detail warnings ms ms_low ms_high
    device_ms device_ms_low device_ms_high iters cache_mode setup_s predicted_ms mem_gb
    predicted_mem_gb flops bytes tflops gbps roofline_fraction rel_err max_abs mean_abs p99_abs
    cosine mse checked device host job_id image code_hash versions started_at
    data_dim resolution seq_len hidden_dim batch_size dtype backward compile
""")
# 0.1's other parameters. It treated an axis of such a name as that parameter, when it read values
# and when it paired rows. Ids and gates depend on that, so sweep still does where the values fit.
READ_AS_PARAMETERS = _names("""
    causal num_heads mamba_headdim grid per_sample_filter cache_filter short_conv_backend m k n
    warps kernel_size frames cached_frames in_channels out_channels stride dilation padding
    residual time_quantize fast_accum
""")


def unlisted_axes(values: Mapping[str, Any]) -> Axes:
    """Those of a module's point or row from release 0.1, which kept no list of them."""
    return {
        name: value
        for name, value in values.items()
        if name not in RESERVED
        and isinstance(value, bool | int | float | str)
        and (not isinstance(value, float) or math.isfinite(value))
    }


def encode_axes(axes: Axes) -> str:
    return json.dumps(axes, sort_keys=True, ensure_ascii=False)


def decode_axes(cell: object) -> Axes | None:
    """None for anything that `encode_axes` did not write."""
    return _decode(cell) if isinstance(cell, str) else None


@lru_cache(maxsize=2**14)
def _decode(text: str) -> Axes | None:
    try:
        axes = json.loads(text)
    except ValueError:
        return None
    return axes if isinstance(axes, dict) and unlisted_axes(axes) == axes else None
