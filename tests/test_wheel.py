import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHIPPED = ("configs", "sweeps", "containers", "jobs", "csrc")

pytestmark = pytest.mark.xdist_group("wheel")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The wheel, unpacked outside the checkout."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("seqsweep-*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def files(folder):
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path for path in found if "__pycache__" not in path.parts and path.suffix != ".sqsh"}


def test_the_wheel_holds_the_source_the_shipped_folders_and_the_licence(site):
    shipped = {name / path for name in SHIPPED for path in files(ROOT / name)}
    assert files(site / "sweep") == files(ROOT / "src/sweep") | shipped
    assert list(site.glob("*.dist-info/licenses/LICENSE"))


def test_the_main_job_runs_from_the_wheel(site, sweep):
    sweep.env["PYTHONPATH"] = str(site)
    mark = site / "sweep/from_the_wheel.py"
    mark.touch()
    try:
        sweep("+experiment=reach_hidden8", "max_seq_len=16", "output=run")
    finally:
        mark.unlink()
    assert (sweep.cwd / "run/code/sweep" / mark.name).exists()
    assert [row["status"] for row in sweep.results("run")] == ["ok"] * 3
    script = sweep("plan", "+experiment=reach_hidden8", "cluster=gb200", "--script").stdout
    assert "--container-save" in script
