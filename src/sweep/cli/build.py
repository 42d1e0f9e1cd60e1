"""The part of `python -m sweep.ops.build +experiment=NAME` that knows of sweeps."""

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import closing

from sweep.cli import text
from sweep.core.device import CARDS, Device
from sweep.core.errors import InputError
from sweep.ops.loading.library import Binary
from sweep.planning.compose import compose
from sweep.planning.experiment import read_experiment
from sweep.worker.interrupts import SIGNALS, Interrupted, Interrupts
from sweep.worker.prebuild.builder import Builder, to_be_measured, with_kernels


def needed_binaries(overrides: Sequence[str]) -> tuple[Device, list[Binary]]:
    """The experiment's card, and the binaries that its points load there."""
    plan = read_experiment(compose(overrides)).plan
    card = CARDS[plan.cluster.device].device if plan.cluster.device else plan.device
    if card.kind != "cuda":
        raise InputError(
            "this experiment would run on a CPU, which needs no kernels. "
            "Name the card to build for, as in cluster.device=h200"
        )
    points = to_be_measured(plan, with_kernels(plan.points), card, plan.measure.budget_s, {})
    # The user's modules are not frozen here.
    path = os.pathsep.join(filter(None, [os.curdir, os.environ.get("PYTHONPATH")]))
    handlers = {number: signal.getsignal(number) for number in SIGNALS}
    try:
        with closing(Builder(Interrupts(), PYTHONPATH=path)) as builder:
            binaries = builder.rehearse(plan, points, card)
    except Interrupted:
        raise KeyboardInterrupt from None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    count = text.plural(len(binaries), "kernel")
    print(f"{plan.experiment} needs {count} on the {card.name}.", file=sys.stderr, flush=True)
    return card, binaries
