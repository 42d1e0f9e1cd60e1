from dataclasses import replace
from pathlib import Path

import pytest

from support.planning import experiment
from sweep.control.frozen_code import (
    code_to_launch,
    current_code,
    differences,
    digest,
    freeze,
    frozen_code,
)
from sweep.core.errors import Handover, InputError
from sweep.core.run_folder import RunFolder

pytestmark = pytest.mark.usefixtures("workdir")


def code_for(target, shares_python=True):
    yaml = f"workloads: {{mine: {{module: {{_target_: {target}}}}}}}\nparams: {{resolution: 4}}"
    return current_code(experiment(yaml=yaml).plan, shares_python=shares_python)


def own(code):
    return sorted(name for name in code if not name.startswith("sweep/"))


def test_the_users_module_is_frozen_with_what_it_imports_and_nothing_else():
    files = {
        "models.py": "raise SystemExit('imported')\nimport torch, os\nfrom parts.conv import X",
        "parts/conv.py": "def f():\n    import tables",
        "parts/weights.pt": "",
        "parts/fast.so": "",
        "tables.py": "not python(",
        "unrelated.py": "",
    }
    Path("parts").mkdir()
    for name, text in files.items():
        Path(name).write_text(text)
    assert own(code_for("models.Layer")) == [
        "models.py",
        "parts/conv.py",
        "parts/fast.so",
        "tables.py",
    ]


def test_the_code_of_a_function_its_reference_and_its_inputs_is_frozen():
    for name in ("fast", "slow", "made"):
        Path(f"{name}.py").touch()
    series = "{function: fast.f, reference: slow.f, inputs: [x, {_target_: made.mask}]}"
    plan = experiment("params.resolution=4", yaml=f"workloads: {{mine: {series}}}").plan
    assert own(current_code(plan, shares_python=True)) == ["fast.py", "made.py", "slow.py"]


def test_an_installed_package_is_not_copied():
    assert own(code_for("torch.nn.Identity")) == []


def test_a_missing_module_is_refused_unless_the_workers_have_other_packages():
    with pytest.raises(InputError, match=r"workloads.mine: no module 'absent'"):
        code_for("absent.Layer")
    assert own(code_for("absent.Layer", shares_python=False)) == []


def test_the_product_is_frozen_with_its_kernels_but_without_experiments(workdir):
    code, run = code_for("torch.nn.Identity"), RunFolder(workdir / "run")
    freeze(run, code)
    assert digest(frozen_code(run)) == digest(code)
    assert any(name.startswith("sweep/csrc/") and name.endswith(".cu") for name in code)
    assert not any(name.startswith(("sweep/sweeps/", "sweep/configs/")) for name in code)


@pytest.mark.parametrize("name", ["sweep/core/plan.py", "sweep/jobs/batch.sh", "sweep/dropped.py"])
def test_only_a_command_of_the_same_sweep_may_launch_frozen_code(workdir, name):
    plan = experiment("+experiment=fp8_gemm_smoke").plan
    same, other = RunFolder(workdir / "same"), RunFolder(workdir / "other")
    code = current_code(plan, shares_python=True) | {"mine.py": b""}
    freeze(same, code)
    assert code_to_launch(same, plan) == code

    freeze(other, code | {name: b"# another version"})
    with pytest.raises(Handover) as handover:
        code_to_launch(other, replace(plan, code_hash=digest(frozen_code(other))))
    assert handover.value.code == other.code


def test_any_file_of_sweeps_may_differ_but_not_a_new_or_unused_module():
    frozen = {"sweep/a.py": b"1", "sweep/b.py": b"", "unused.py": b""}
    current = {"sweep/a.py": b"2", "sweep/c.py": b"", "new.py": b""}
    assert differences(frozen, current) == ["sweep/a.py", "sweep/b.py", "sweep/c.py"]
