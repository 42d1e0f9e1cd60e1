"""Submits a launch as a chain of jobs: [image] -> canary -> array of workers -> collate."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from sweep.core.cluster import OWN_IMAGE, Cluster
from sweep.core.device import CARDS, Device
from sweep.core.errors import InputError, SweepError
from sweep.core.launch import Launch
from sweep.core.plan import Plan
from sweep.core.resources import bundled
from sweep.core.run_folder import RunFolder
from sweep.launch.launcher import Job
from sweep.launch.slurm import checks
from sweep.launch.slurm.batch import render, submit
from sweep.launch.slurm.commands import Refused
from sweep.launch.slurm.detection import has_slurm
from sweep.launch.slurm.dry_run import dry_run
from sweep.launch.slurm.image_build import OwnImage, build_batch, check_build, ensure_build
from sweep.launch.slurm.nodes import ASSUMED_CARD, check_machine, machine_of
from sweep.launch.slurm.partition import Partition, survey
from sweep.launch.slurm.queue import refuse_unstartable
from sweep.launch.slurm.recipe import Recipe, image_path, read_recipe
from sweep.launch.slurm.run_batches import own_image, run_batches
from sweep.launch.slurm.run_jobs import LaunchFiles, cancel_launches, live_jobs
from sweep.launch.slurm.site import Requests, assume_requests, negotiate

# What each job waits for. The array takes no GPU unless the canary passed.
_AFTER = {"canary": "afterok", "measure": "afterok", "collate": "afterany"}

log = logging.getLogger(__name__)


class SlurmLauncher:
    name = "slurm"
    detached = True

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    @property
    def device(self) -> Device:
        return CARDS["cpu" if self._cluster.on_cpu else self._cluster.device or ASSUMED_CARD].device

    @cached_property
    def image(self) -> str | None:
        if self._cluster.image != OWN_IMAGE:
            return self._cluster.image
        recipe, partition = read_recipe(self._cluster, bundled("containers")), Partition()
        with suppress(SweepError):  # `check` raises it, and a plan can do without.
            partition = self._partition if has_slurm() else partition
        return str(image_path(self._cluster, recipe, machine_of(self._cluster, partition.nodes)))

    @property
    def shares_python(self) -> bool:
        return not (self._cluster.image or self._cluster.python or self._cluster.wheel_dir)

    @property
    def slots(self) -> int:
        return self._best_known_requests()[0].slots(self._cluster)

    @cached_property
    def _partition(self) -> Partition:
        return survey(self._cluster)

    @cached_property
    def _requests(self) -> Requests:
        return negotiate(self._cluster, self._partition)

    def check(self, run: RunFolder, plan: Plan) -> None:
        cluster = self._cluster
        self._check_settings(run, plan)
        checks.check_wheels(cluster)
        if not (plan.image or cluster.python):
            checks.check_torch()
        if plan.image:
            checks.check_mounts(cluster)
            if image := _missing_image(plan):
                check_build(cluster, self._recipe(image), image)
            else:
                checks.check_image("cluster.image", plan.image)
        # With the largest array that the launch could be, to meet the site's limits on those.
        requests = self._requests
        largest = requests.array_flag(max(min(self.slots, len(plan.points)), 1))
        dry_run(cluster, requests.measure, largest)
        if image := own_image(plan):
            check_machine(image.machine, self._partition.name, self._partition.nodes)
        if plan.image:
            checks.check_pyxis()
            checks.check_registry(plan.image)
        for note in requests.notes:
            log.warning("%s", note)

    def script(self, run: RunFolder, plan: Plan, launch: Launch) -> str:
        self._check_settings(run, plan)
        return "\n".join(self._scripts(run, plan, launch))

    def submit(self, run: RunFolder, plan: Plan, launch: Launch) -> None:
        folder, files = run.launch_folder(launch.number), LaunchFiles(run, launch.number)
        files.begin(self._requests.workers)
        try:
            previous = self._submit_build(run, plan, files)
            for role, batch in run_batches(run, plan, launch, self._requests, Path.cwd()).items():
                previous = submit(batch, folder, previous and f"{_AFTER[role]}:{previous}")
            refuse_unstartable(self._reasons(run, plan, launch.number))
            files.submitted_all()
        except BaseException:  # Half a chain would hold points, and never collate them.
            with suppress(SweepError, OSError):
                cancel_launches(run, plan, [launch.number])
            raise

    def jobs(self, run: RunFolder, plan: Plan) -> list[Job]:
        numbers = self._launch_numbers(run)
        # Before the look at the queue: a launch that is being submitted has no jobs yet either.
        submitted = {number for number in numbers if LaunchFiles(run, number).is_submitted()}
        jobs = live_jobs(run, plan, numbers)
        live = {job.launch for job in jobs}
        for number in live:
            LaunchFiles(run, number).explain_move()
        for number in submitted - live:
            LaunchFiles(run, number).explain_silence()
        return jobs

    def cancel(self, run: RunFolder, plan: Plan) -> None:
        cancel_launches(run, plan, self._launch_numbers(run))

    def _reasons(self, run: RunFolder, plan: Plan, number: int) -> list[str | None]:
        try:
            return [job.reason for job in live_jobs(run, plan, [number])]
        except Refused:  # The jobs are in the queue, whether or not it can be read just now.
            return []

    def _launch_numbers(self, run: RunFolder) -> list[int]:
        return [launch.number for launch in run.read_launches() if launch.launcher == self.name]

    def _check_settings(self, run: RunFolder, plan: Plan) -> None:
        """The checks that need neither Slurm nor the files that the settings name."""
        checks.check_flags(self._cluster)
        checks.check_unused(self._cluster)
        checks.check_log_folder("output", run.root)
        if plan.image:
            checks.check_mountable("output", [run.root])
            checks.check_mountable("cluster.wheel_dir", filter(None, [self._cluster.wheel_dir]))
            checks.check_mountable("cluster.mounts", ":".join(self._cluster.mounts).split(":"))
        if image := own_image(plan):
            checks.check_mountable("cluster.image_dir", [image.path.parent])

    def _best_known_requests(self) -> tuple[Requests, SweepError | None]:
        """Assumed ones, where there is no Slurm or it refuses."""
        try:
            return self._requests if has_slurm() else assume_requests(self._cluster), None
        except SweepError as error:
            return assume_requests(self._cluster), error

    def _scripts(self, run: RunFolder, plan: Plan, launch: Launch) -> Iterator[str]:
        requests, refusal = self._best_known_requests()
        if refusal:  # The scripts help to find out why.
            yield f"# This would not be submitted. {refusal}\n"
        yield from (f"# {note}\n" for note in requests.notes)
        batches, previous = run_batches(run, plan, launch, requests, Path.cwd()), None
        if image := _missing_image(plan):
            build = build_batch(self._cluster, self._recipe(image), image, requests.image)
            batches = {"image": build} | batches
        for role, batch in batches.items():
            after = f" --dependency={_AFTER[role]}:<{previous}>" if previous else ""
            yield f"# ---- {role}: sbatch{after}\n{render(batch)}"
            previous = role

    def _submit_build(self, run: RunFolder, plan: Plan, files: LaunchFiles) -> str | None:
        """The id of the job to wait for, if the image is not there yet."""
        if (image := own_image(plan)) is None:
            return None
        image.kernel_cache.mkdir(parents=True, exist_ok=True)
        if image.path.exists():
            return None
        recipe, package = self._recipe(image), run.code / "sweep"
        build = ensure_build(self._cluster, recipe, image, self._requests.image, package)
        if build is not None and build.is_new:
            files.submitted_build(build.job_id)
        return build.job_id if build else None

    def _recipe(self, image: OwnImage) -> Recipe:
        recipe = read_recipe(self._cluster, bundled("containers"))
        if image_path(self._cluster, recipe, image.machine).name != image.path.name:
            raise InputError(
                f"cluster.image: {image.path} is gone, and its pins have changed since, so it "
                "cannot be built again. Start a new run."
            )
        return recipe


def _missing_image(plan: Plan) -> OwnImage | None:
    image = own_image(plan)
    return None if image is None or image.path.exists() else image
