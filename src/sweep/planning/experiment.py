"""Validates a composed configuration, and turns it into a plan."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from sweep.backends import FAMILIES
from sweep.core.cluster import Cluster
from sweep.core.errors import InputError, suggest
from sweep.core.plan import CACHE_MODES, Measure, Plan, new_run_id
from sweep.core.row import METRICS
from sweep.core.run_folder import RunFolder
from sweep.launch.choice import launcher_for, with_launcher
from sweep.launch.launcher import Launcher
from sweep.planning import values
from sweep.planning.cluster import parse_cluster
from sweep.planning.compose import Config
from sweep.planning.expand import expand
from sweep.planning.gates import read_gates
from sweep.planning.grids import Grid, read_grids, with_formulas_axes
from sweep.planning.report import read_report
from sweep.planning.series import Series, read_chains, read_series
from sweep.planning.untied import note_untied
from sweep.workloads.catalog import PARAMETERS

KEYS = (
    *("description", "workloads", "params", "cases", "output", "max_seq_len", "measure"),
    *("wait", "metric", "gates", "chains", "require", "cluster", "tag", "reuse", "report"),
)

CPU_BUDGET_S = 2.0
LOCAL_GPU_BUDGET_S = 60.0
CLUSTER_BUDGET_S = 900.0  # attention takes 270 s a call at 16M tokens on a GB200


@dataclass(frozen=True)
class Experiment:
    """All that one command line asks for."""

    plan: Plan
    launcher: Launcher
    run: RunFolder
    wait: bool
    config_yaml: str


def read_cluster(config: Config) -> Cluster:
    """The cluster's settings alone, for the commands that need no experiment."""
    with config.naming_origins():
        _refuse_unknown_keys(config)
        return with_launcher(parse_cluster(values.mapping("cluster", config.values.get("cluster"))))


def read_experiment(config: Config) -> Experiment:
    """Writes nothing."""
    if config.experiment_file is None:
        raise InputError("Name an experiment with +experiment=NAME. `sweep list` shows them.")
    cluster = read_cluster(config)
    launcher = launcher_for(cluster)
    given, name = config.values.get, config.experiment_file.stem
    with config.naming_origins():
        chains = read_chains(given("chains"))
        params, cases = given("params"), given("cases")
        listed = read_series(given("workloads"), chains)
        series = [with_formulas_axes(one, params, cases) for one in listed]
        grids = read_grids(series, params, cases)
        _refuse_idle_overrides(config.overridden, params, grids)
        note_untied(grids, config.references)
        longest = given("max_seq_len")
        points = expand(grids, None if longest is None else values.size("max_seq_len", longest))
        run = RunFolder(_path("output", given("output")) or _new_folder(name))
        reused = _path("reuse", given("reuse"))
        plan = Plan(
            run_id=new_run_id(),
            experiment=name,
            points=points,
            device=launcher.device,
            measure=_measure(given("measure"), launcher),
            cluster=cluster,
            description=values.text("description", given("description") or ""),
            metric=values.choice("metric", given("metric", "ms"), METRICS),
            gates=read_gates(given("gates"), series, points),
            chains=chains,
            require=_required(given("require"), series),
            definitions={one.name: one.definition for one in series},
            image=launcher.image,
            tag=None if given("tag") is None else values.text("tag", given("tag")) or None,
            commit=_commit(),
            run_name=run.root.name,
            reuse=str(reused) if reused else None,
            report=read_report(given("report"), series, points),
        )
        wait = values.boolean("wait", given("wait", False))
    return Experiment(plan, launcher, run, wait, config.to_yaml())


def timestamp() -> str:
    """For a folder's name. The milliseconds keep apart the runs that a script starts."""
    return datetime.now().strftime("%Y-%m-%d_%H-%M-%S.%f")[:-3]


def _refuse_unknown_keys(config: Config) -> None:
    """One that starts with _ is the user's own, for an anchor or a `${...}` to refer to."""
    for key, value in config.values.items():
        if key not in KEYS and not key.startswith("_"):
            hint = f"Did you mean params.{key}?" if key in PARAMETERS else suggest(key, KEYS)
            if isinstance(value, dict | list):
                hint += f" If it only holds an anchor, name it _{key}."
            raise InputError(f"{key}: unknown key. {hint}")


def _refuse_idle_overrides(overridden: Sequence[str], params: Any, grids: Sequence[Grid]) -> None:
    """An override of `params` that every case or series overrides again would do nothing."""
    for name in values.mapping("params", params):
        used = sorted({grid.axes[name].key for grid in grids if name in grid.axes})
        if (key := f"params.{name}") in overridden and key not in used:
            raise InputError(f"{key}: it would have no effect. Override {', '.join(used)} instead.")


def _measure(section: Any, launcher: Launcher) -> Measure:
    readers: dict[str, Any] = {
        "budget_s": values.seconds,
        "setup_limit_s": values.seconds,
        "cache": lambda key, value: values.choice(key, value, CACHE_MODES),
        "repeats": values.size,
    }
    given = {
        name: readers[name](f"measure.{name}", value)
        for name, value in values.mapping("measure", section, readers).items()
        if value is not None
    }
    on_gpu = CLUSTER_BUDGET_S if launcher.detached else LOCAL_GPU_BUDGET_S
    given.setdefault("budget_s", CPU_BUDGET_S if launcher.device.kind == "cpu" else on_gpu)
    return Measure(**given)


def _required(given: Any, series: Sequence[Series]) -> list[str]:
    known = {name for one in series for name in FAMILIES[one.workload].names}
    names = values.texts("require", given)
    for name in names:
        if name not in known:
            raise InputError(
                f"require: no workload of this experiment has a backend {name!r}. "
                + suggest(name, known)
            )
    return names


def _commit() -> str | None:
    """The working directory's, with `-dirty` if a tracked file has changed. None without one."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=64", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def _new_folder(experiment: str) -> Path:
    return Path("runs", experiment, timestamp()).resolve()


def _path(key: str, given: Any) -> Path | None:
    if given is None:
        return None
    if not (name := values.text(key, given)).strip():
        raise InputError(f"{key}: the name is empty")
    try:
        return Path(name).expanduser().resolve()
    except (RuntimeError, ValueError) as error:
        raise InputError(f"{key}: {name!r}: {error}") from error
