"""One device, and the measuring child that holds it between points."""

from typing import Any

from sweep.core.device import Device
from sweep.core.errors import SweepError
from sweep.core.plan import Measure
from sweep.worker.child_process import ChildProcess, Died, Failed
from sweep.worker.interrupts import Interrupts

# A short measure.setup_limit_s is meant for points, not for importing torch.
OPENING = Measure(budget_s=0.0)


class Station:
    def __init__(self, kind: str, settings: Measure, interrupts: Interrupts) -> None:
        self._kind = kind
        self._settings = settings
        self._interrupts = interrupts
        self._open: tuple[ChildProcess, Device] | None = None

    def open(self) -> Device:
        """Starts a child unless there is one. If that fails, no point is to blame."""
        return self._opened()[1]

    def ask(self, name: str, *arguments: object) -> Any:
        """After any failure the next request goes to a clean process."""
        child, _ = self._opened()
        try:
            return child.ask(self._settings, name, *arguments)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._open is not None:
            self._open[0].stop()
            self._open = None

    def _opened(self) -> tuple[ChildProcess, Device]:
        if self._open is None:
            child = ChildProcess(self._interrupts)
            try:
                found = child.ask(OPENING, "open", self._kind)
            except BaseException as error:
                child.stop()
                if isinstance(error, Failed | Died):
                    raise SweepError(f"the measuring process did not start: {error}") from error
                raise
            self._open = child, Device.from_json(found)
        return self._open
