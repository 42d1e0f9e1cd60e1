"""Asks the driver whether anything disturbed a measurement."""

from contextlib import suppress

import pynvml
import torch

from sweep.worker.measuring import warnings
from sweep.worker.measuring.warnings import RowWarning

# NVML's clock event reasons.
CAUSES = {
    0x04: "its power cap",
    0x08: "a hardware slowdown",
    0x20 | 0x40: "its temperature",
    0x80: "the power supply's brake",
}
# A card under load touches its power cap all the time, at little cost.
THROTTLED_SHARE = 0.9


class Monitor:
    """Says nothing where NVML cannot answer, as for a MIG slice."""

    def __init__(self, device: torch.device) -> None:
        self._handle = None
        self.driver: str | None = None
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            self.driver = pynvml.nvmlSystemGetDriverVersion()
            uuid = torch.cuda.get_device_properties(device).uuid
            self._handle = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")

    def disturbances(self) -> list[RowWarning]:
        """Ask straight after sampling, while the card is still as the samples found it."""
        if self._handle is None:
            return []
        found = []
        with suppress(pynvml.NVMLError):
            found += throttling(
                pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(self._handle),
                pynvml.nvmlDeviceGetClockInfo(self._handle, pynvml.NVML_CLOCK_SM),
                pynvml.nvmlDeviceGetMaxClockInfo(self._handle, pynvml.NVML_CLOCK_SM),
            )
        with suppress(pynvml.NVMLError):
            # Counted, not matched by id: in a container NVML gives the host's process ids.
            others = len(pynvml.nvmlDeviceGetComputeRunningProcesses(self._handle)) - 1
            if others > 0:
                found.append(warnings.shared_gpu(others))
        return found


def throttling(reasons: int, mhz: int, top_mhz: int) -> list[RowWarning]:
    causes = [cause for bits, cause in CAUSES.items() if reasons & bits]
    if not causes or mhz >= THROTTLED_SHARE * top_mhz:
        return []
    return [warnings.throttled(" and ".join(causes), mhz, top_mhz)]
