"""Judges a result against its reference, piece by piece and each window on its own."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from sweep.core.row import Row
from sweep.workloads.bench import Comparison, Spread

# A transform spreads the rounding of its largest values over all outputs. So a window may also be
# off by this share of the whole result's magnitude, 16 fp32 roundings, however small it is itself.
ROUNDING_FLOOR = 16 * 2.0**-23
# Past this many values, the percentile takes a sample. Its stride is prime, to meet every channel.
PERCENTILE_VALUES = 2**16
PERCENTILE_STRIDE = 61


@dataclass(frozen=True)
class Verdict:
    figures: Row  # over all that was compared; None where the result is not finite
    worst_window: float
    fault: str | None


def judge(comparison: Comparison) -> Verdict:
    tally = _Tally()
    for actual, expected in comparison.pieces:
        tally.add(actual, expected)
    errors, norms = torch.cat(tally.errors, dim=1), torch.cat(tally.norms, dim=1)
    if not norms.isfinite().all():
        raise ValueError("the reference is not finite")

    window = min(comparison.window, errors.shape[1])
    off = _window_sums(errors, window)
    scale = _scale(_window_sums(norms, window), comparison)
    ratios = torch.where(off == 0, 0, off / scale).sqrt().nan_to_num(math.inf, math.inf)
    worst = float(ratios.max())
    fault = None
    if worst > comparison.limit:
        finite = bool(off.isfinite().all())
        what = f"has a relative error of {worst:.3g}" if finite else "is not finite"
        fault = f"{comparison.subject} {what}{_place(ratios, comparison, errors.shape[1])}"
    return Verdict(tally.figures(float(errors.sum()), float(norms.sum())), worst, fault)


def _scale(norms: Tensor, comparison: Comparison) -> Tensor:
    """The squared magnitude that each window's error is relative to."""
    scale = norms.maximum(norms.mean() * (ROUNDING_FLOOR / comparison.limit) ** 2)
    if comparison.spread is Spread.FORWARDS:
        return scale.maximum(norms.cumsum(1) / torch.ones_like(norms).cumsum(1))
    if comparison.spread is Spread.EVERYWHERE:
        return scale.maximum(norms.mean(1, keepdim=True))
    return scale


def _place(ratios: Tensor, comparison: Comparison, length: int) -> str:
    limit = f"the limit of {comparison.limit:g}"
    if length == 1:
        return f", past {limit}"
    window = min(comparison.window, length)
    sample, index = divmod(int(ratios.argmax()), ratios.shape[1])
    start = min(index * window, length - window)
    first = start if comparison.positions is None else int(comparison.positions[start])
    outer, inner = comparison.axes
    return (
        f" in {inner} {first} to {first + window - 1} of {outer} {sample}; "
        f"{int((ratios > comparison.limit).sum())} of {ratios.numel()} windows are past {limit}"
    )


def _window_sums(values: Tensor, window: int) -> Tensor:
    """[B, T] to [B, windows]. The last overlaps the one before it, so that none is short."""
    sums = values.unfold(1, window, window).sum(-1)
    if values.shape[1] % window == 0:
        return sums
    return torch.cat([sums, values[:, -window:].sum(-1, keepdim=True)], dim=1)


class _Tally:
    def __init__(self) -> None:
        self.errors: list[Tensor] = []  # each token's squared error
        self.norms: list[Tensor] = []  # and its reference's squared norm
        self._count = 0
        self._stride = 1
        self._sums: list[Tensor] = []
        self._peaks: list[Tensor] = []
        self._kept: list[Tensor] = []

    def add(self, actual: Tensor, expected: Tensor) -> None:
        if expected.is_complex():  # Each value counts as its two parts.
            actual, expected = (torch.cat([t.real, t.imag], -1) for t in (actual, expected))
        expected = expected.to(torch.promote_types(expected.dtype, torch.float32))
        actual = actual.to(expected.dtype)
        distance = (actual - expected).abs_()
        self.errors.append(distance.square().sum(-1).double())
        self.norms.append(expected.square().sum(-1).double())
        self._count += distance.numel()
        self._sums.append(torch.stack([distance.sum(), actual.square().sum(-1).double().sum()]))
        self._peaks.append(distance.max())
        if not self._kept and distance.numel() > PERCENTILE_VALUES:
            self._stride = PERCENTILE_STRIDE
        self._kept.append(distance.flatten()[:: self._stride].to(torch.float32, copy=True))

    def figures(self, error: float, norm: float) -> Row:
        distance, own_norm = torch.stack(self._sums).sum(0).tolist()
        kept = torch.cat(self._kept)
        above = len(kept) - math.ceil(0.99 * len(kept))
        lengths = math.sqrt(norm * own_norm)
        figures = {
            "rel_err": math.sqrt(error / norm) if norm else math.inf if error else 0.0,
            "max_abs": float(torch.stack(self._peaks).max()),
            "mean_abs": distance / self._count,
            "p99_abs": float(kept.topk(above + 1, sorted=False).values.min()),
            "cosine": min(1.0, (norm + own_norm - error) / (2 * lengths)) if lengths else math.nan,
            "mse": error / self._count,
        }
        sound = math.isfinite(error)
        return {k: v if sound and math.isfinite(v) else None for k, v in figures.items()}
