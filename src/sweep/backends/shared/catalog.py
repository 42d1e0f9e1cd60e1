"""Every workload's family of backends: the `FAMILY` of the file that has its name."""

from importlib import import_module
from pathlib import Path

from sweep.backends.shared.backend import Family

FAMILIES: dict[str, Family] = {
    path.stem: import_module(f"sweep.backends.{path.stem}").FAMILY
    for path in sorted(Path(__file__).parents[1].glob("[!._]*.py"))
}
