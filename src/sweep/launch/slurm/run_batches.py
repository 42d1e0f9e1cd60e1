"""The batch scripts of one launch: a canary, an array of workers, and a job that collates."""

import hashlib
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from sweep.core.cluster import OWN_IMAGE
from sweep.core.launch import Launch
from sweep.core.plan import Plan
from sweep.core.run_folder import RunFolder
from sweep.launch.slurm import srun
from sweep.launch.slurm.batch import Batch
from sweep.launch.slurm.flags import Request, sbatch_flags
from sweep.launch.slurm.image_build import OwnImage
from sweep.launch.slurm.recipe import IMAGE_PYTHON
from sweep.launch.slurm.site import Requests

ROLES = ("canary", "measure", "collate")


def job_name(root: Path, number: int, role: str) -> str:
    """By the folder, not the run's id: a copy of a run must not claim the original's jobs."""
    key = hashlib.sha256(bytes(root)).hexdigest()[:10]
    return f"sweep-{key}-{number}-{role}"


def own_image(plan: Plan) -> OwnImage | None:
    return OwnImage(Path(plan.image)) if plan.image and plan.cluster.image == OWN_IMAGE else None


def run_mounts(run: RunFolder, plan: Plan) -> list[str]:
    """The user's modules are among the frozen code."""
    mounts = [srun.mount(run.root), srun.mount(run.code, read_only=True)]
    if plan.cluster.wheel_dir:
        mounts.append(srun.mount(plan.cluster.wheel_dir, read_only=True))
    if image := own_image(plan):
        mounts.append(srun.mount(image.kernel_cache))
    return mounts


def run_batches(
    run: RunFolder, plan: Plan, launch: Launch, requests: Requests, workdir: Path
) -> dict[str, Batch]:
    """By role, in the order of ROLES. `workdir` is the user's, which their modules may rely on."""
    cluster, folder, image = plan.cluster, run.launch_folder(launch.number), own_image(plan)

    def batch(role: str, request: Request, setup: Sequence[str], command: Sequence[str]) -> Batch:
        flags, log = sbatch_flags(cluster, request), f"launch-{launch.number}-{role}"
        if role == "measure":
            flags, log = [(requests.array_flag(len(launch.shards)),), *flags], f"{log}-%a"
        opening = [shlex.join(["source", str(run.code / "sweep/jobs/batch.sh"), str(folder)])]
        if plan.image:
            opening.append(srun.gpu_visibility(0 if role == "collate" else request.gpus))
        name = job_name(run.root, launch.number, role)
        lines = [*opening, *setup]
        return Batch(name, flags, run.root, run.logs / f"{log}.log", lines, shlex.join(command))

    def workers(*which: str) -> list[str]:
        kernels = image.kernel_cache if image else run.state / "kernels"
        wheels = ["--wheels", cluster.wheel_dir] if cluster.wheel_dir else []
        arguments = ["sweep.launch.slurm.step", str(run.root), str(launch.number), *which, *wheels]
        cache = f"export SWEEP_CACHE_DIR={shlex.quote(str(kernels))}"
        guard = [f"require_machine {image.machine}"] if image else []
        return [*guard, cache, _step(run, plan, workdir, arguments)]

    finish = ["sweep.control.finish", str(run.root)]
    collating = [_step(run, plan, workdir, finish)]
    if plan.image or cluster.setup:
        bare = [*srun.python_in_step(run.code, sys.executable), "-P", "-m", *finish]
        collating.append(srun.shell_array("plain_step", bare))
    build = [str(image.path), str(image.build_folder)] if image else []
    measuring = workers("--workers", str(requests.workers))
    return {
        "canary": batch("canary", requests.canary, workers("--canary"), ["run_canary"]),
        "measure": batch("measure", requests.measure, measuring, ["run_shards", str(run.rows)]),
        "collate": batch("collate", requests.collate, collating, ["finish_run", *build]),
    }


def _step(run: RunFolder, plan: Plan, workdir: Path, module_and_arguments: Sequence[str]) -> str:
    cluster = plan.cluster
    if plan.image:
        inside = srun.in_container(cluster, workdir) or run.root
        start = srun.container_step(cluster, run.code, plan.image, run_mounts(run, plan), inside)
        python = IMAGE_PYTHON if own_image(plan) else "python3"
    else:
        # On a node that lacks the folder, srun warns and goes on in /tmp.
        start, python = [*srun.bare_step(cluster), f"--chdir={workdir}"], sys.executable
    python_words = srun.python_in_step(run.code, cluster.python or python)
    setup = srun.with_setup(cluster, run.code, workdir)
    return srun.shell_array("step", setup, start, python_words, ["-P", "-m", *module_and_arguments])
