"""The rules of docs/architecture.md."""

import ast
import subprocess
import sys

import pytest

from sweep.cli.main import COMMANDS
from sweep.core.resources import PACKAGE

ORDER = [
    "cli",
    "control",
    "planning",
    "launch",
    "results",
    "worker",
    "workloads",
    "layers",
    "lowering",
    "ops",
    "backends",
    "core",
]


def imports(package):
    for path in (PACKAGE / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path}: a relative import"
                yield from ((path, f"{node.module}.{alias.name}") for alias in node.names)


def test_every_package_has_its_place():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(ORDER)


@pytest.mark.parametrize("package", ORDER)
def test_imports_point_down(package):
    allowed = ORDER[ORDER.index(package) :]
    for path, name in imports(package):
        assert not name.startswith("sweep.") or name.split(".")[1] in allowed, f"{path}: {name}"


@pytest.mark.parametrize("package", ["core", "backends"])
def test_the_base_needs_only_the_standard_library(package):
    for path, name in imports(package):
        assert name.split(".")[0] in {"sweep", *sys.stdlib_module_names}, f"{path}: {name}"


@pytest.mark.parametrize("package", ["layers", "lowering", "ops"])
def test_layers_lowering_and_ops_know_nothing_of_sweeps(package):
    of_sweeps = ("hydra", "omegaconf", "sweep.core.plan", "sweep.core.run_folder")
    for path, name in imports(package):
        assert not name.startswith(of_sweeps), f"{path}: {name}"


def test_the_login_side_and_the_supervisor_never_import_torch():
    modules = [f"sweep.cli.{name}" for name in [*COMMANDS, "start", "summary"]]
    modules += ["sweep.worker.supervisor", "sweep.launch.slurm.launcher"]
    program = f"""
import sys
sys.modules["torch"] = None
import sweep, {", ".join(modules)}
from sweep.cli.main import main
sweep.load
sys.exit(main(["plan", "+experiment=flash_hidden512", "cluster=local"]))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
