"""Makes one result of a point's results from several fresh processes."""

import math
import statistics
from collections.abc import Sequence

from sweep.core.row import HOST, METRICS, Row
from sweep.core.status import Status
from sweep.worker.interval import Interval, student_interval

RATES = ("tflops", "gbps", "roofline_fraction")
CHECKS = ("none", "sampled", "full")


def combine(results: Sequence[Row]) -> Row:
    """The least accurate result, with the times of all.

    Samples within a process share its allocations, clocks and choice of kernels, so each process
    counts as one sample.
    """
    if len(results) == 1:
        return results[0]
    row = dict(max(results, key=_inaccuracy))
    for metric in METRICS:
        row |= _combined_time(results, metric)
    row |= _combined_rates(results, row)
    row["iters"] = sum(result["iters"] for result in results)
    for name in HOST:
        known = [result[name] for result in results if result[name] is not None]
        row[name] = statistics.median(known) if known else None
    row["setup_s"] = statistics.median(result["setup_s"] for result in results)
    row["mem_gb"] = max(result["mem_gb"] for result in results)
    row["kernels"] = (
        list(dict.fromkeys(name for r in results for name in r["kernels"] or ())) or None
    )
    # The figures in a message differ between processes, so one message stands for its kind.
    warnings = {w["kind"]: r for r in reversed(results) for w in r["warnings"]}
    row["warnings"] = [
        w for kind, r in warnings.items() for w in r["warnings"] if w["kind"] == kind
    ]
    return row


def _inaccuracy(result: Row) -> tuple[bool, int, float]:
    error = result["rel_err"]
    return (
        result["status"] == Status.MISMATCH,
        CHECKS.index(result["checked"]),
        math.inf if error is None else error,
    )


def _combined_time(results: Sequence[Row], metric: str) -> Row:
    timed = [result for result in results if result[metric] is not None]
    if not timed:
        return {}
    between = student_interval([result[metric] for result in timed])
    lows, highs = [between.low], [between.high]
    # Processes can agree by chance more closely than each knows its own time.
    for side, bounds in (("low", lows), ("high", highs)):
        own = [r[f"{metric}_{side}"] / r[metric] for r in timed if r[f"{metric}_{side}"]]
        if own:
            bounds.append(between.median * statistics.median(own) ** (len(own) ** -0.5))
    low, high = min(filter(None, lows), default=None), max(filter(None, highs), default=None)
    return Interval(between.median, low, high).columns(metric)


def _combined_rates(results: Sequence[Row], row: Row) -> Row:
    """Each rate is some work over the device's time, or else over `ms`."""

    def time(result: Row) -> float:
        return float(result["device_ms"] or result["ms"])

    return {
        rate: statistics.median(result[rate] * time(result) for result in results) / time(row)
        for rate in RATES
        if all(result[rate] is not None for result in results)
    }
