"""Every warning that a measurement can carry. Each says what was seen, and what to do."""

from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import shorten

from sweep.core.units import format_ms
from sweep.workloads.bench import Mixing


@dataclass(frozen=True)
class RowWarning:
    kind: str
    message: str


def too_few_samples(metric: str, count: int) -> RowWarning:
    return RowWarning(
        "too_few_samples",
        f"{metric} rests on {count} sample(s), so its interval is rough. "
        "Raise measure.budget_s or measure.repeats.",
    )


def single_call() -> RowWarning:
    return RowWarning(
        "too_few_samples",
        "ms is the time of the first call, which was too long to repeat, and has no interval. "
        "Raise measure.repeats, or measure.budget_s if the call is short.",
    )


def no_graph(reason: str) -> RowWarning:
    return RowWarning("no_graph", f"device_ms was not measured: {reason}. Use ms for this point.")


def launch_bound(ms: float, device_ms: float) -> RowWarning:
    return RowWarning(
        "launch_bound",
        f"An eager call takes {format_ms(ms)} but its kernels only {format_ms(device_ms)}, so ms "
        "measures Python and launches. Use device_ms to compare kernels.",
    )


def throttled(cause: str, mhz: int, top_mhz: int) -> RowWarning:
    return RowWarning(
        "throttled",
        f"The GPU's clock fell to {mhz} of {top_mhz} MHz because of {cause}. Compare this time "
        "only with others from this card, or measure on a node that holds its clock.",
    )


def shared_gpu(others: int) -> RowWarning:
    return RowWarning(
        "shared_gpu",
        f"{others} other process(es) used this GPU during the measurement. "
        "Measure again with the GPU to yourself.",
    )


def slow_node(work: str, share: float) -> RowWarning:
    return RowWarning(
        "slow_node",
        f"A trial {work} ran at {share:.0%} of this model's nominal rate. "
        "Measure again on another node.",
    )


def unchecked(subject: str, reason: str) -> RowWarning:
    return RowWarning(
        "unchecked",
        f"Could not check {subject}: {reason}. Until that is mended, take it as unproven.",
    )


def inexact(error: float, usual_limit: float, limit: float) -> RowWarning:
    return RowWarning(
        "inexact",
        f"The relative error of {error:.2g} is past the usual limit of {usual_limit:g}, but within "
        f"this backend's {limit:g}. Quote it beside the time.",
    )


def of_mixing(found: Mixing) -> Iterator[RowWarning]:
    remedy = f"Its input had {found.layout}. If the layer expects another order, set `layout`."
    if not found.other_tokens:
        yield RowWarning(
            "no_mixing",
            "Changing one token changed no other token's output, so this is not the time of a "
            f"mixer. {remedy}",
        )
    if found.other_samples:
        yield RowWarning(
            "mixes_batch",
            f"Changing one token changed the output of another sample of the batch. {remedy}",
        )


def cause(error: BaseException) -> str:
    """An exception in a few words, for a message. The log has its traceback."""
    text = shorten(str(error), 200).rstrip(".")
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
