"""The job that builds sweep's own image. All who want one image at once share one job."""

import hashlib
import shlex
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from sweep.core.cluster import Cluster
from sweep.core.errors import SweepError
from sweep.core.resources import bundled
from sweep.launch.slurm import checks
from sweep.launch.slurm.batch import Batch, submit
from sweep.launch.slurm.commands import slurm
from sweep.launch.slurm.flags import Request, sbatch_flags
from sweep.launch.slurm.queue import ENDING_PATIENCE_S, Queued, queued, refuse_unstartable
from sweep.launch.slurm.recipe import IMAGE_PYTHON, PINS_FILE, TOKEN_MOUNT, Recipe
from sweep.launch.slurm.site import image_room_mb
from sweep.launch.slurm.srun import (
    container_step,
    gpu_visibility,
    mount,
    python_in_step,
    shell_array,
    with_setup,
)
from sweep.worker.file_lock import file_lock

LOCK_WAIT_S = 2 * ENDING_PATIENCE_S
NOTE = "Not fatal: "  # starts a line of the log, as containers/ writes it
_RESOURCES = ("containers", "jobs", "csrc")


@dataclass(frozen=True)
class OwnImage:
    """An image's file, and what lies beside it."""

    path: Path

    @property
    def machine(self) -> str:
        """The architecture that it is built on, and runs on."""
        return self.path.name.split("-")[2]

    @property
    def job_name(self) -> str:
        return f"sweep-image-{hashlib.sha256(bytes(self.path)).hexdigest()[:12]}"

    @property
    def build_folder(self) -> Path:
        """The build's own copy of its inputs, and the image until it has passed its checks."""
        return self.path.with_suffix(".build")

    @property
    def log(self) -> Path:
        return self.path.with_suffix(".log")

    @property
    def kernel_cache(self) -> Path:
        return self.path.parent / "kernels"

    def faults(self) -> list[str]:
        paths = sorted(self.build_folder.glob("*.fault"))
        return [path.read_text("utf-8", "replace").strip() for path in paths]

    def notes(self) -> list[str]:
        """The rivals' packages that did not install or run in its build."""
        lines = self.log.read_text("utf-8", "replace").splitlines() if self.log.exists() else []
        return sorted({line.removeprefix(NOTE) for line in lines if line.startswith(NOTE)})

    def live_build(self) -> Queued | None:
        return next(iter(queued([self.job_name])), None)


@dataclass(frozen=True)
class Build:
    job_id: str
    is_new: bool  # False where someone else had submitted it


def check_build(cluster: Cluster, recipe: Recipe, image: OwnImage) -> None:
    checks.check_image("cluster.pins: BASE_IMAGE", recipe.base)
    checks.check_image_folder(image.path.parent)
    checks.check_token(cluster)


def build_batch(cluster: Cluster, recipe: Recipe, image: OwnImage, request: Request) -> Batch:
    folder = image.build_folder
    code, candidate = folder / "code", folder / "candidate.sqsh"
    mounts = [mount(code, read_only=True)]
    token = [f"{cluster.token_file}:{TOKEN_MOUNT}:ro"] if cluster.token_file else []
    saving = ("--container-remap-root", "--container-writable", f"--container-save={candidate}")
    build = container_step(cluster, code, recipe.base, [*mounts, *token], code, *saving)
    check = container_step(cluster, code, str(candidate), mounts, code)
    verify = [str(code / "sweep/containers/verify.py"), *(["--gpu"] if request.gpus else [])]
    facts = [
        f"IMAGE_ROOM_MB={image_room_mb(cluster)}",
        *(["BUILD_HAS_GPU=1"] if request.gpus else []),
    ]
    steps = ["env", *facts, "bash", str(code / "sweep/containers/build.sh")]
    before = with_setup(cluster, code, Path.cwd())
    setup = [
        shlex.join(["source", str(code / "sweep/jobs/batch.sh"), str(folder)]),
        f"require_machine {image.machine}",
        gpu_visibility(request.gpus),
        shell_array("build", before, build, steps, recipe.pip),
        shell_array("check", before, check, python_in_step(code, IMAGE_PYTHON), verify),
    ]
    command = shlex.join(["build_image", str(candidate), str(image.path)])
    return Batch(image.job_name, sbatch_flags(cluster, request), folder, image.log, setup, command)


def ensure_build(
    cluster: Cluster, recipe: Recipe, image: OwnImage, request: Request, package: Path
) -> Build | None:
    """None if the image exists. `package` is the folder of the `sweep` to build it from."""
    if image.path.exists():
        return None
    image.path.parent.mkdir(parents=True, exist_ok=True)
    with file_lock(image.path.with_suffix(".lock"), LOCK_WAIT_S):
        # The queue first: a build that ends between the two looks has then left its image.
        live = _build_to_share(image)
        if image.path.exists():
            return None
        if live is not None:
            return Build(live.id, is_new=False)
        _stage(recipe, image, package)
        batch = build_batch(cluster, recipe, image, request)
        job_id = submit(batch, image.build_folder)
        try:
            refuse_unstartable(job.reason for job in queued([image.job_name]))
        except SweepError:
            slurm(["scancel", job_id])
            raise
        return Build(job_id, is_new=True)


def _build_to_share(image: OwnImage) -> Queued | None:
    """One that is ending may have been cancelled, and still uses the build folder: wait for it."""
    for _ in range(ENDING_PATIENCE_S):
        live = image.live_build()
        if live is None or live.state != "COMPLETING":
            return live
        time.sleep(1)
    raise SweepError(
        f"An earlier build of {image.path} is stuck in the state COMPLETING. "
        f"Try again once `squeue --name={image.job_name}` no longer lists it."
    )


def _stage(recipe: Recipe, image: OwnImage, package: Path) -> None:
    """A copy, so that the build outlives an edit, or the removal of the run that asked for it."""
    shutil.rmtree(image.build_folder, ignore_errors=True)
    image.log.unlink(missing_ok=True)
    copy = image.build_folder / "code" / "sweep"
    strays = shutil.ignore_patterns("__pycache__", "*.sqsh")
    shutil.copytree(package, copy, ignore=strays)
    for name in _RESOURCES:
        if not (copy / name).exists():
            shutil.copytree(bundled(name), copy / name, ignore=strays)
    (copy / "containers" / PINS_FILE).write_text(recipe.pins_text(), "utf-8")
