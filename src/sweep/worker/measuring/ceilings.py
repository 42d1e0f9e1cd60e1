"""A card's real ceilings, from a copy and a matrix product."""

import statistics
from contextlib import suppress
from dataclasses import dataclass

import torch

from sweep.core.device import Device, card_like, unknown_card
from sweep.ops.low_precision.gemm import scaled_mm
from sweep.ops.low_precision.quantization import E4M3
from sweep.worker.measuring import warnings
from sweep.worker.measuring.clock import Action, elapsed_ms
from sweep.worker.measuring.warnings import RowWarning

COPY_BYTES = 2**29  # far more than any L2 holds
MATRIX_SIDE = 4096
SAMPLES = 7
# Sound cards reach 0.75 to 0.9 of their nominal rates.
SLOW_SHARE = 0.55
# Variants whose nominal rates are well below those of the listed model.
LESSER_VARIANTS = ("pcie", "nvl", "mig")


@dataclass(frozen=True)
class Ceilings:
    gbps: float  # bytes read and written
    tflops: dict[torch.dtype, float]

    def floor_ms(self, flops: float, moved: float, arithmetic: torch.dtype) -> float:
        """The least time in which the card could do that work. Without fp8, it widens to bf16."""
        if arithmetic == E4M3 and E4M3 not in self.tflops:
            arithmetic = torch.bfloat16
        return max(flops / (self.tflops[arithmetic] * 1e9), moved / (self.gbps * 1e6))

    def __str__(self) -> str:
        rates = ", ".join(f"{rate:.0f} TFLOPS in {dtype}" for dtype, rate in self.tflops.items())
        return f"copy {self.gbps:.0f} GB/s; matmul {rates}"


def measure_ceilings(device: torch.device) -> Ceilings:
    dtypes = (torch.bfloat16, torch.float16, torch.float32)
    gbps, tflops = _copy_gbps(device), {dtype: _matmul_tflops(dtype, device) for dtype in dtypes}
    with suppress(RuntimeError, ValueError):  # torch refuses a card that has no fp8 units
        tflops[E4M3] = _fp8_tflops(device)
    return Ceilings(gbps, tflops)


def slowness(ceilings: Ceilings, device: Device) -> list[RowWarning]:
    """Nothing is said of a model whose nominal rates are not known."""
    if unknown_card(device) or any(variant in device.name.lower() for variant in LESSER_VARIANTS):
        return []
    card = card_like(device)
    shares = {
        "copy": ceilings.gbps / card.gbps,
        "matmul": ceilings.tflops[torch.bfloat16] / card.tflops,
    }
    return [warnings.slow_node(work, share) for work, share in shares.items() if share < SLOW_SHARE]


def _copy_gbps(device: torch.device) -> float:
    source = torch.randn(COPY_BYTES // 4, device=device)
    target = torch.empty_like(source)
    return 2 * COPY_BYTES / _typical_ms(lambda: target.copy_(source), device) / 1e6


def _matmul_tflops(dtype: torch.dtype, device: torch.device) -> float:
    a, b = torch.randn(2, MATRIX_SIDE, MATRIX_SIDE, dtype=dtype, device=device)
    return 2 * MATRIX_SIDE**3 / _typical_ms(lambda: a @ b.T, device) / 1e9


def _fp8_tflops(device: torch.device) -> float:
    a, b = torch.randn(2, MATRIX_SIDE, MATRIX_SIDE, device=device).to(E4M3)
    one = torch.ones((), device=device)
    ms = _typical_ms(lambda: scaled_mm(a, b, one, one), device)
    return 2 * MATRIX_SIDE**3 / ms / 1e9


def _typical_ms(action: Action, device: torch.device, count: int = 8) -> float:
    return statistics.median(elapsed_ms(action, count, device) for _ in range(SAMPLES)) / count
