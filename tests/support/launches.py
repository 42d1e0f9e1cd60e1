"""Starts runs in this process, and writes the rows that their workers would."""

import pytest

from support.planning import experiment
from support.rows import row
from sweep.control.finish import write_results
from sweep.control.start import start
from sweep.core.jsonl import Appender
from sweep.planning.forecast import forecast
from sweep.workloads.identity import identity


@pytest.fixture
def no_workers(workdir, monkeypatch):
    monkeypatch.setattr("sweep.launch.local.LocalLauncher.submit", lambda *_: None)


def started(*overrides, yaml):
    return start(experiment(*overrides, yaml=yaml))


def measured(launched, **columns):
    """Gives each point that was handed out an ok row. Returns the run."""
    plan, file = launched.plan, Appender(launched.run.rows)
    where = {"device": plan.device.name, "code_hash": plan.code_hash, "image": plan.image}
    where["versions"] = {"torch": plan.torch_version}
    for expected in forecast(plan, plan.points, look_for_packages=True):
        point = expected.point
        if attempt := launched.awaited.get(point.id):
            ran = {"attempt": attempt, "backend": expected.choice.backend}
            file.append(row(point) | identity(plan, point) | where | ran | columns)
    write_results(launched.run)
    return launched.run
