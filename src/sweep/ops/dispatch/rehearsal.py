"""Finds the binaries that some code would load on a card, by running it without one.

The ops themselves ask for them, so there is no list to keep up to date.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from sweep.core.device import Device
from sweep.ops.dispatch.availability import rehearsing_on
from sweep.ops.loading.library import Binary
from sweep.ops.loading.loader import only_noting


@contextmanager
def rehearsal(card: Device) -> Iterator[set[Binary]]:
    """Layers and ops take the CPU for this card, and note in the set what they would load."""
    forget_plans()
    try:
        with (
            rehearsing_on(card),
            only_noting() as binaries,
            torch.compiler.set_stance("force_eager"),
        ):
            yield binaries
    finally:
        forget_plans()


def forget_plans() -> None:
    """Empties the caches of the ops, which remember what they have chosen for a device."""
    for name, module in list(sys.modules.items()):
        for value in vars(module).values() if name.startswith("sweep.ops.") else ():
            if type(value).__name__ == "_lru_cache_wrapper":
                value.cache_clear()
