"""The signals that stop a worker. They are noted, and acted on only between writes."""

import signal
from types import FrameType

TIME_LIMIT = signal.SIGUSR2
SIGNALS = (signal.SIGINT, signal.SIGTERM, TIME_LIMIT)


class Interrupted(Exception):
    def __init__(self, by: signal.Signals) -> None:
        super().__init__(by.name)
        self.at_time_limit = by == TIME_LIMIT


class Interrupts:
    def __init__(self) -> None:
        self._received: signal.Signals | None = None
        for number in SIGNALS:
            signal.signal(number, self._note)

    def check(self) -> None:
        if self._received is not None:
            raise Interrupted(self._received)

    def _note(self, number: int, _: FrameType | None) -> None:
        self._received = self._received or signal.Signals(number)


def restore_defaults() -> None:
    for number in SIGNALS:
        signal.signal(number, signal.SIG_DFL)
