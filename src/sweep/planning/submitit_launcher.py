"""Answers the settings of Hydra's submitit launcher with the cluster file that means the same."""

import re
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from sweep.core.cluster import Cluster
from sweep.core.errors import InputError
from sweep.launch.slurm.checks import SET_BY_SWEEP
from sweep.launch.slurm.flags import gpu_count

_RENAMED = {
    "timeout_min": "time",
    "array_parallelism": "max_jobs",
    "container_image": "image",
    "container_mounts": "mounts",
}
_GPUS = ("gpus_per_node", "gpus_per_task", "gpus", "gres")
_TASKS = ("tasks_per_node", "ntasks_per_node", "ntasks")
_FLAGS = (
    *("cpus_per_task", "cpus_per_gpu", "mem", "mem_per_cpu", "mem_per_gpu", "constraint"),
    *("exclude", "exclusive", "nodelist", "comment", "mail_type", "mail_user"),
)
_NEEDLESS = ("submitit_folder", "signal_delay_s", "max_num_timeout", "stderr_to_stdout")

# Any one of these shows that the settings are the launcher's. An experiment may have a `comment`.
LAUNCHER_KEYS = frozenset(
    (*_RENAMED, *_GPUS, *_TASKS, *_FLAGS, *_NEEDLESS, "mem_gb", "additional_parameters")
) - {"comment"}

_KIND = ("defaults", "_target_")  # These say whether it is the launcher for Slurm or the local one.
_CLUSTER_KEYS = [field.name for field in fields(Cluster)]
_SHELL_VARIABLE = re.compile(r"(?<!\\)\$\{[A-Z_]")  # Hydra needs a backslash before it.
_REFERENCE = re.compile(r"\$\{(?:hydra\.launcher)?\.(\w+)\}")


def refuse_launcher_file(path: Path, content: Mapping[str, Any]) -> None:
    """For a cluster's file or an experiment's, before Hydra trips over its `defaults` or `${...}`.

    The launcher's settings may be the whole file, or stand under `hydra.launcher` or `launcher`.
    """
    hydra = content.get("hydra")
    nested = hydra.get("launcher") if isinstance(hydra, Mapping) else content.get("hydra.launcher")
    defaults = {"defaults": content.get("defaults")}
    if isinstance(nested, Mapping):
        raise InputError(f"{path}: hydra.launcher: {explain(defaults | dict(nested), path.stem)}")
    if isinstance(nested := content.get("launcher"), Mapping):
        raise InputError(f"{path}: launcher: {explain(defaults | dict(nested), path.stem)}")
    names_plugin = re.search(r"submitit_(slurm|local|launcher)\b", str([*map(content.get, _KIND)]))
    if "workloads" not in content and (names_plugin or not LAUNCHER_KEYS.isdisjoint(content)):
        raise InputError(f"{path}: {explain(content, path.stem)}")


def explain(launcher: Mapping[str, Any], name: str = "ours") -> str:
    """A message that ends with the cluster file."""
    cluster, left_out = translate(launcher)
    remark = f"# Left out, as needless or not known here: {', '.join(left_out)}\n"
    return (
        "sweep does not use Hydra's submitit launcher, but a cluster file. Save this one as "
        f"configs/cluster/{name}.yaml in place of those settings, and give cluster={name}:\n\n"
        f"{remark if left_out else ''}"
        f"{yaml.safe_dump(cluster, sort_keys=False, allow_unicode=True, width=1000)}"
    ).rstrip()


def translate(launcher: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The cluster file's contents, and the keys that it has nothing for."""
    if re.search("submitit_local|LocalLauncher", str([*map(launcher.get, _KIND)])):
        return {"launcher": "local"}, [key for key in launcher if key not in _KIND]
    more = launcher.get("additional_parameters")
    more = {k.replace("-", "_"): v for k, v in more.items()} if isinstance(more, Mapping) else {}
    if more.get("exclusive") == "":  # One way to write a flag that takes no value.
        more["exclusive"] = True
    given = {k: v for k, v in launcher.items() if k not in (*_KIND, "additional_parameters")}
    given = {key: _resolved(value, launcher) for key, value in (given | more).items()}
    # The launcher starts several tasks on a node. A job of sweep's is one, with all their shares.
    tasks = next((int(given[key]) for key in _TASKS if str(given.get(key)).isdigit()), 1)
    cluster: dict[str, Any] = {"launcher": "slurm"}
    flags, left_out = [], []
    for key, value in given.items():
        text, flag = str(value), f"--{key.replace('_', '-')}"
        if value in (None, "", []) or text.lower() == "false" or key in _TASKS:
            continue
        if (isinstance(value, str) and "${" in value) or flag in SET_BY_SWEEP:
            left_out.append(key)
        elif key == "setup" and isinstance(value, list):
            cluster[key] = [_SHELL_VARIABLE.sub(r"\\\g<0>", str(line)) for line in value]
        elif key == "container_mounts":
            cluster["mounts"] = text.split(",")
        elif _RENAMED.get(key, key) in _CLUSTER_KEYS:
            cluster[_RENAMED.get(key, key)] = value
        elif key in _GPUS:
            if (count := gpu_count((flag, text))) is not None:
                cluster["gpus_per_job"] = count * (tasks if key == "gpus_per_task" else 1)
            if not re.fullmatch("(gpu:)?[0-9]+", text):  # It names a model, or another resource.
                flags.append(f"{flag}={text}")
        elif key == "cpus_per_task" and text.isdigit():
            flags.append(f"{flag}={int(text) * tasks}")
        elif key == "mem_gb" and re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
            flags.append(f"--mem={text}G" if text.isdigit() else f"--mem={float(text) * 1024:.0f}M")
        elif key in _FLAGS or (key in more and "container" not in key):
            flags.append(flag if text.lower() == "true" else f"{flag}={text}")
        else:
            left_out.append(key)
    if flags:
        own = cluster.get("sbatch_args", [])
        cluster["sbatch_args"] = [*flags, *(own if isinstance(own, list) else [own])]
    return cluster, left_out


def _resolved(value: Any, launcher: Mapping[str, Any]) -> Any:
    """As in `tasks_per_node: ${.gpus_per_node}`."""
    found = _REFERENCE.fullmatch(value) if isinstance(value, str) else None
    return launcher.get(found[1], value) if found else value
