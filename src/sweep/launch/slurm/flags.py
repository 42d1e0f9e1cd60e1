"""Flags for sbatch: the site's settings, what a job asks for, and the user's own."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sweep.core.cluster import Cluster
from sweep.core.time_limit import format_minutes

GPU_FLAGS = ("--gres", "--gpus", "--gpus-per-node", "--gpus-per-task", "--gpus-per-socket", "-G")
MEMORY_FLAGS = ("--mem", "--mem-per-cpu", "--mem-per-gpu")
CPU_FLAGS = ("--cpus-per-task", "--cpus-per-gpu", "-c")
NODE_FLAGS = ("--constraint", "-C", "--nodelist", "-w", "--exclude", "-x", "--reservation")

# A flag with the words that follow it, such as ("-C", "arm") or ("--exclusive",).
Flag = tuple[str, ...]


@dataclass(frozen=True)
class Request:
    """What one job asks Slurm for."""

    minutes: int
    gpus: int
    cpus: int
    memory_mb: int | None  # None: the site's default
    gpus_are_counted: bool = True  # If Slurm counts none, a job gets them by taking a whole node.


def group(words: Sequence[str]) -> list[Flag]:
    flags: list[Flag] = []
    for word in words:
        if word.startswith("-") or not flags:
            flags.append((word,))
        else:
            flags[-1] += (word,)
    return flags


def name_of(flag: Flag) -> str:
    return flag[0].partition("=")[0] if flag[0].startswith("--") else flag[0][:2]


def gpu_count(flag: Flag) -> int | None:
    """How many GPUs one of GPU_FLAGS asks for. None for `--gres` with other resources only."""
    entries = _value(flag).split(",")
    if name_of(flag) == "--gres":
        entries = [entry for entry in entries if entry.partition(":")[0] == "gpu"]
    counts = [entry.rpartition(":")[2] for entry in entries]
    return sum(int(count) if count.isdigit() else 1 for count in counts) if entries else None


def chooses_nodes(flag: Flag) -> bool:
    """Whether a job with it can get only some nodes of its partition."""
    names_model = name_of(flag) in GPU_FLAGS and not re.fullmatch(
        "(gpu:?)?[0-9]*|none", _value(flag)
    )
    return names_model or name_of(flag) in NODE_FLAGS


def sbatch_flags(cluster: Cluster, request: Request) -> list[Flag]:
    """The user's flag for GPUs, memory or cores takes the place of ours."""
    theirs = group(cluster.sbatch_args)
    if request.gpus == 0:
        theirs = [flag for flag in theirs if not _needs_gpu(flag)]
    given = {name_of(flag) for flag in theirs}
    settings = {"partition": cluster.partition, "account": cluster.account, "qos": cluster.qos}
    ours = [f"--{name}={value}" for name, value in settings.items() if value]
    ours += [f"--time={format_minutes(request.minutes)}", "--ntasks=1"]
    if request.gpus and not request.gpus_are_counted:
        ours += [] if "--exclusive" in given else ["--exclusive"]
    elif request.gpus and not any(map(_asks_for_gpus, theirs)):
        # sbatch keeps only the last --gres, so ours takes in the user's other resources.
        others = [_value(flag) for flag in theirs if name_of(flag) == "--gres"]
        ours.append(",".join([f"--gres=gpu:{request.gpus}", *others]))
        theirs = [flag for flag in theirs if name_of(flag) != "--gres"]
    if given.isdisjoint(CPU_FLAGS):
        ours.append(f"--cpus-per-task={request.cpus}")
    if request.memory_mb and given.isdisjoint(MEMORY_FLAGS):
        ours.append(f"--mem={request.memory_mb}M")
    return [*((flag,) for flag in ours), *theirs]


def directive(flag: Flag) -> str:
    """sbatch reads these lines itself: a bare `#` ends one, and a backslash escapes anything."""
    return "#SBATCH " + " ".join(_quoted(word) for word in flag)


def _value(flag: Flag) -> str:
    return "".join(flag).removeprefix(name_of(flag)).removeprefix("=")


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w@%+=:,./-]+", word):
        return word
    return '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'


def _asks_for_gpus(flag: Flag) -> bool:
    """`shard` and `mps` are parts of one."""
    if name_of(flag) == "--gres":
        return re.search(r"\b(gpu|shard|mps)\b", _value(flag)) is not None
    return name_of(flag) in GPU_FLAGS


def _needs_gpu(flag: Flag) -> bool:
    return name_of(flag) in GPU_FLAGS or name_of(flag).endswith("-per-gpu")
