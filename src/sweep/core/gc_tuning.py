"""Spares a short-lived command most of Python's cycle collection."""

import atexit
import gc


def collect_rarely() -> None:
    """Imports and plans make many objects but few cycles. The search is a third of a report's time.

    At exit nothing is collected, so no file may rely on that to be closed.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
