"""The fixed columns of a row. A workload's parameters come between IDENTITY and the rest."""

from enum import Enum, auto
from typing import Any

from sweep.core.errors import InputError
from sweep.core.module_axes import MODULE_AXES

SCHEMA = 1

# One JSON object. What was not measured is None.
Row = dict[str, Any]


class Kind(Enum):
    INT = auto()
    FLOAT = auto()
    TEXT = auto()
    TIME = auto()  # ISO 8601 in JSON
    INTS = auto()
    TEXTS = auto()
    TEXT_MAP = auto()
    REJECTIONS = auto()  # [{"backend": ..., "reason": ...}]
    WARNINGS = auto()  # [{"kind": ..., "message": ...}]


IDENTITY = {
    "schema": Kind.INT,
    "run_id": Kind.TEXT,
    "run_name": Kind.TEXT,
    "experiment": Kind.TEXT,
    "tag": Kind.TEXT,
    "point_id": Kind.TEXT,
    "attempt": Kind.INT,
    "series": Kind.TEXT,
    "workload": Kind.TEXT,
    "case_name": Kind.TEXT,
    "mixer": Kind.TEXT,
    "module": Kind.TEXT,
    MODULE_AXES: Kind.TEXT,
    "derived": Kind.TEXTS,
    "extents": Kind.INTS,
}
BACKEND = {
    "requested": Kind.TEXT,
    "backend": Kind.TEXT,
    "short_conv": Kind.TEXT,
    "variant": Kind.TEXT,
    "kernel_origin": Kind.TEXT,
    "rejected": Kind.REJECTIONS,
    "kernels": Kind.TEXTS,
}
OUTCOME = {"status": Kind.TEXT, "detail": Kind.TEXT, "warnings": Kind.WARNINGS}
TIME = {
    "ms": Kind.FLOAT,
    "ms_low": Kind.FLOAT,
    "ms_high": Kind.FLOAT,
    "device_ms": Kind.FLOAT,
    "device_ms_low": Kind.FLOAT,
    "device_ms_high": Kind.FLOAT,
    "iters": Kind.INT,
    "cache_mode": Kind.TEXT,
    "cpu_threads": Kind.INT,
    "setup_s": Kind.FLOAT,
    "predicted_ms": Kind.FLOAT,
}
HOST = {"host_probe_ms": Kind.FLOAT, "core_wait": Kind.FLOAT}  # while `ms` was sampled
COST = {
    "mem_gb": Kind.FLOAT,
    "predicted_mem_gb": Kind.FLOAT,
    "state_gb": Kind.FLOAT,
    "parameters": Kind.INT,
    "tokens_per_s": Kind.FLOAT,
    "flops": Kind.FLOAT,  # attention's can pass 2**63
    "bytes": Kind.FLOAT,
    "tflops": Kind.FLOAT,
    "gbps": Kind.FLOAT,
    "roofline_fraction": Kind.FLOAT,
}
ACCURACY = {
    "rel_err": Kind.FLOAT,
    "max_abs": Kind.FLOAT,
    "mean_abs": Kind.FLOAT,
    "p99_abs": Kind.FLOAT,
    "cosine": Kind.FLOAT,
    "mse": Kind.FLOAT,
    "checked": Kind.TEXT,
}
PROVENANCE = {
    "device": Kind.TEXT,
    "host": Kind.TEXT,
    "job_id": Kind.TEXT,
    "image": Kind.TEXT,
    "code_hash": Kind.TEXT,
    "commit": Kind.TEXT,
    "versions": Kind.TEXT_MAP,
    "started_at": Kind.TIME,
    "reused_from": Kind.TEXT,
}
COLUMNS = IDENTITY | BACKEND | OUTCOME | TIME | HOST | COST | ACCURACY | PROVENANCE

METRICS = ("ms", "device_ms")


def refuse_newer(schema: float | None, source: object) -> None:
    if schema is not None and schema > SCHEMA:
        raise InputError(
            f"{source}: schema {schema} is newer than this release's {SCHEMA}. Upgrade sweep."
        )
