"""containers/verify.py, with small modules for torch, sweep and the rivals."""

import subprocess
import sys

import pytest

from sweep.core.resources import bundled

WITH_ANY_TORCH = """
import runpy, sys
main = runpy.run_path(sys.argv.pop(1))["main"]
main.__globals__["check_torch"] = print
main()
"""


@pytest.fixture
def verify(tmp_path):
    def run(modules, *flags):
        for name, text in ({"torch.py": "", "sweep/layers.py": ""} | modules).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        script = bundled("containers") / "verify.py"
        return subprocess.run(
            [sys.executable, "-S", "-c", WITH_ANY_TORCH, script, *flags],
            env={"PYTHONPATH": str(tmp_path)},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )

    # Regular packages, so that they go before any that are installed.
    for name in ("sweep", "flash_attn", "mamba_ssm"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").touch()
    return run


RIVALS = {
    "flash_attn/cute.py": "import os; os.abort()",
    "mamba_ssm/ops/triton/ssd_combined.py": "",
    "mamba_ssm/ops/selective_scan_interface.py": "raise ImportError('undefined symbol')",
    "causal_conv1d.py": "",
    "causal_conv1d-1.dist-info/RECORD": "causal_conv1d.py,,",
    "mamba_ssm-1.dist-info/RECORD": "mamba_ssm/__init__.py,,",
    "subquadratic_ops_torch.py": "raise ImportError('no libcuda.so.1')",
}


def test_a_rival_that_fails_or_crashes_is_noted_and_hides_no_other(verify):
    done = verify(RIVALS)
    assert done.returncode == 0
    lines = done.stdout.splitlines()
    assert [line.split()[2] for line in lines if line.startswith("Not fatal: ")] == [
        "flash_attn.cute",
        "mamba_ssm.ops.selective_scan_interface",
    ]
    assert {"mamba_ssm.ops.triton.ssd_combined: imports", "sweep.layers: imports"} < set(lines)
    assert "subquadratic_ops_torch.fft_conv2d: cannot be tried without a GPU" in lines


def test_an_optional_package_is_judged_by_its_own_kernels_alone(verify):
    assert verify(RIVALS, "--only", "causal-conv1d").returncode == 0
    assert verify(RIVALS, "--only", "mamba-ssm").returncode == 1


def test_a_fault_in_sweeps_own_kernels_is_fatal(verify):
    done = verify({"sweep/layers.py": "raise OSError('undefined symbol')"})
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "OSError: undefined symbol")
