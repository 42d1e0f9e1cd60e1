"""Every workload's family of backends: the `FAMILY` of the module that has its name."""

from importlib import import_module
from pathlib import Path

from sweep.backends.backend import Family

_MACHINERY = {"__init__", "backend", "catalog", "resolution"}

FAMILIES: dict[str, Family] = {
    path.stem: import_module(f"sweep.backends.{path.stem}").FAMILY
    for path in sorted(Path(__file__).parent.glob("[!.]*.py"))
    if path.stem not in _MACHINERY
}
