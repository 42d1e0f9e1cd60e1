"""Plans an experiment in this process."""

import textwrap
from pathlib import Path

from sweep.planning.compose import compose
from sweep.planning.experiment import read_experiment


def experiment(*overrides, yaml=None):
    """With `yaml`, that text as sweeps/mine.yaml. Needs the fixture `workdir`."""
    if yaml is not None:
        Path("sweeps").mkdir(exist_ok=True)
        content = yaml if isinstance(yaml, bytes) else textwrap.dedent(yaml).encode()
        Path("sweeps/mine.yaml").write_bytes(content)
        overrides = ("+experiment=mine", *overrides)
    return read_experiment(compose(overrides))


def points(*overrides, yaml=None):
    return experiment(*overrides, yaml=yaml).plan.points
