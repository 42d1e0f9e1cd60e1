"""A login node whose cluster runs containers: with the stand-in, and with pyxis where installed.

The tests of the real one take about ten minutes. As root, with enroot on PATH:

    debootstrap --variant=minbase --include=ca-certificates bookworm base
    mksquashfs base debian12.sqsh
    export PYXIS_BASE_IMAGE=$PWD/debian12.sqsh
    export PIP_FIND_LINKS=FOLDER  # has torch's CPU wheel for Python 3.11, of the installed version
    export PYXIS_PLUGIN=FILE      # unless it is /usr/local/lib/slurm/spank_pyxis.so
    pytest tests/containers tests/cli/test_image.py
"""

import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

import pytest
import torch

from support import pyxis_srun
from support.slurm import running_slurm, unavailable
from support.slurm_login import Login

STAND_IN_BASE = "registry.test#cuda/base:1"
CUDA = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))

# The stand-in's base image. Its pip installs nothing, but for names that ask for a mishap.
STUBS = {
    "apt-get": "",
    "apt-cache": '[ "$2" = python3.11-venv ]',
    "python3": f"""
case "$*" in *"pip install"*uv==*)
  echo "$* from [$PIP_EXTRA_INDEX_URL]"; exec install -D /usr/local/sbin/uv "$6/bin/uv" ;;
esac
exec {sys.executable} "$@"
""",
    "uv": 'echo "uv $*"; python3.11 -m venv /opt/sweep/venv',
    "python3.11": 'mkdir -p "$3/bin"; cp /usr/local/sbin/venv-python "$3/bin/python"',
    "venv-python": f"""
case "$*" in
*"pip install"*sweep-test-private*)
  exec {sys.executable} -m pip --isolated install --target /opt/sweep/extra --no-cache-dir \\
    --no-input --index-url "$PIP_EXTRA_INDEX_URL" sweep-test-private ;;
*"pip install"*no-such-package*) echo "ERROR: No matching distribution found"; exit 1 ;;
*"pip install"*takes-for-ever*) echo compiling; exec sleep 600 ;;
*"pip install"*moves-torch*)
  mkdir -p /opt/sweep/extra; echo '__version__ = "9.0"' >/opt/sweep/extra/torch.py; exit ;;
*"pip install"*) echo "$* with [$PIP_CONSTRAINT]"; exit ;;
*"pip uninstall"* | *ensurepip*) exit ;;
*verify.py*) echo "verifying the kernels in [$SWEEP_PREBUILT_DIR]" ;;
*"pip list"*) echo torch=={metadata.version("torch")}; exit ;;
esac
PYTHONPATH=$PYTHONPATH:/opt/sweep/extra exec {sys.executable} "$@"
""",
}
# Its binary is its inputs, one after the other.
STUB_NVCC = """#!/bin/bash
[ "$1" != --version ] || exec echo "Cuda compilation tools, release RELEASE, VRELEASE.0"
for word; do case $word in *.cu | *.o) [ "$word" = "${!#}" ] || cat "$word" ;; esac; done >"${!#}"
""".replace("RELEASE", torch.version.cuda or "12.4")


class StandIn:
    mounts = ()

    def __init__(self, slurm, folder):
        self.slurm, self._folder = slurm, folder
        (folder / "stage").mkdir()
        probe = f"mount -t tmpfs tmpfs {folder}/stage && grep -qw overlay /proc/filesystems"
        if subprocess.run(["unshare", "--mount", "sh", "-c", probe]).returncode != 0:
            unavailable("the stand-in for pyxis needs root, mount namespaces and overlayfs")
        programs = {f"sbin/{name}": f"#!/bin/sh\n{text}\n" for name, text in STUBS.items()}
        for name, text in (programs | {"cuda-stub/bin/nvcc": STUB_NVCC}).items():
            path = folder / "base/usr/local" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o755)
        self.base_file = folder / "base.sqsh"
        pyxis_srun.pack(folder / "base", self.base_file)
        (folder / STAND_IN_BASE.replace("/", "+")).symlink_to(self.base_file)
        self.pins = {"BASE_IMAGE": STAND_IN_BASE, "CUDA_HOME": "/usr/local/cuda-stub"}

    def install(self, login):
        words = f"{sys.executable} -I {pyxis_srun.__file__} {shutil.which('srun')} {self._folder}"
        login.program("srun", f'#!/bin/sh\nexec {words} "$@"\n')

    def holds(self, image, text):
        return text.encode() in image.read_bytes()


class Real:
    def __init__(self, slurm, folder):
        self.slurm, self._folder = slurm, folder
        wheels, certificates = os.environ["PIP_FIND_LINKS"], "/etc/ssl/certs/ca-certificates.crt"
        self.mounts = (
            f"{wheels}:/wheels:ro",
            f"{CUDA.resolve()}:/usr/local/cuda:ro",
            f"{certificates}:/host-certificates.crt:ro",
        )
        self.pins = {
            "BASE_IMAGE": os.environ["PYXIS_BASE_IMAGE"],
            "PIP_FIND_LINKS": "/wheels",
            "PIP_CERT": "/host-certificates.crt",
        }

    def install(self, login):
        """slurmd has the plug-in."""

    def holds(self, image, text):
        root = self._folder / "unpacked"
        subprocess.run(["unsquashfs", "-q", "-n", "-d", root, image], check=True)
        found = subprocess.run(["grep", "-rqF", "--devices=skip", text, root]).returncode == 0
        shutil.rmtree(root)
        return found


@contextmanager
def _real_pyxis(folder):
    plugin = Path(os.environ.get("PYXIS_PLUGIN", "/usr/local/lib/slurm/spank_pyxis.so"))
    if not (plugin.exists() and shutil.which("enroot")):
        pytest.skip("pyxis and enroot are not installed")
    if not (os.environ.get("PYXIS_BASE_IMAGE") and os.environ.get("PIP_FIND_LINKS")):
        pytest.skip("pyxis is installed, but PYXIS_BASE_IMAGE or PIP_FIND_LINKS is not set")
    with running_slurm(f"required {plugin} runtime_path={folder}/runtime\n") as slurm:
        slurm.env |= {f"XDG_{name}": str(folder / name) for name in ("RUNTIME_DIR", "DATA_HOME")}
        yield Real(slurm, folder)


class ContainerLogin(Login):
    def __init__(self, cwd, site):
        super().__init__(cwd, site.slurm)
        self.site = site
        site.install(self)

    def own_image(self, mounts=(), **pins):
        """The arguments that have sweep build its image, from CPU pins."""
        cpu = {
            "PYTHON": "3.11",
            "TORCH": metadata.version("torch"),
            "TORCH_BUILD": torch.__version__.partition("+")[2],  # The metadata may omit it.
            **dict.fromkeys(("GPU_PACKAGES", "BARE_PACKAGES", "OPTIONAL_PACKAGES"), ""),
        }
        lines = [f'{name}="{value}"\n' for name, value in (cpu | self.site.pins | pins).items()]
        self.write("cpu.env", "".join(lines))
        return [
            *("cluster.image=auto", "cluster.pins=cpu.env", "cluster.image_dir=images"),
            f"cluster.mounts={[*self.site.mounts, *mounts]}",
        ]

    def images(self):
        """Whole or not."""
        return sorted(self.cwd.glob("images/**/*.sqsh"))


def write_wheel(folder, module, text="", version="1.0", tag="py3-none-any"):
    folder.mkdir(parents=True, exist_ok=True)
    path, info = folder / f"{module}-{version}-{tag}.whl", f"{module}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{module}/__init__.py", text)
        name = module.replace("_", "-")
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"
        )
        wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}")
        wheel.writestr(f"{info}/RECORD", "")
    return path


@pytest.fixture(scope="session")
def stand_in_site(slurm, tmp_path_factory):
    return StandIn(slurm, tmp_path_factory.mktemp("registry"))


@pytest.fixture(scope="session")
def pyxis_site(tmp_path_factory):
    with _real_pyxis(tmp_path_factory.mktemp("enroot")) as site:
        yield site


@pytest.fixture
def stand_in(stand_in_site, tmp_path):
    user = ContainerLogin(tmp_path, stand_in_site)
    yield user
    user.close()


@pytest.fixture(params=["stand_in", "pyxis"])
def containers(request, tmp_path):
    user = ContainerLogin(tmp_path, request.getfixturevalue(f"{request.param}_site"))
    yield user
    user.close()
