"""Checks the `cluster` section of the configuration, and gives each value one spelling."""

import os
import re
import shlex
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sweep.core.cluster import LAUNCHERS, OWN_IMAGE, Cluster
from sweep.core.device import CARDS
from sweep.core.errors import InputError, suggest
from sweep.core.home import expand_home
from sweep.core.time_limit import parse_minutes
from sweep.planning.submitit_launcher import LAUNCHER_KEYS, explain

ENVIRONMENT_DEFAULTS = {"account": "SBATCH_ACCOUNT", "partition": "SBATCH_PARTITION"}
IMAGE_SUFFIXES = (".sqsh", ".squashfs")

# The value is not quoted back, since messages end up in logs.
_HOLDS_A_PASSWORD = "holds a password. Put that in a file, and name it as cluster.token_file."


def parse_cluster(section: Mapping[str, Any]) -> Cluster:
    """A key that is absent or null keeps its default. A section without `launcher` means Slurm."""
    given: dict[str, Any] = {"launcher": "slurm"}
    given |= {key: os.environ.get(name) or None for key, name in ENVIRONMENT_DEFAULTS.items()}
    if foreign := LAUNCHER_KEYS.intersection(section):
        raise InputError(f"cluster.{min(foreign)}: {explain(section)}")
    for key, value in section.items():
        if key not in _PARSERS:
            raise InputError(f"cluster.{key}: unknown key. {suggest(str(key), _PARSERS)}")
        if value is not None and value != "":
            given[key] = value
    cluster = Cluster(**{k: _parse(k, value) for k, value in given.items() if value is not None})
    if cluster.token_file and not cluster.index_url:
        raise InputError("cluster.token_file: set cluster.index_url to the index that it opens")
    return cluster


def _parse(key: str, value: object) -> Any:
    try:
        return _PARSERS[key](value)
    except ValueError as error:
        raise InputError(f"cluster.{key}: {error}") from None


def _text(value: object) -> str:
    if isinstance(value, bool | float):  # It came from outside `cluster`, by a ${...}.
        raise ValueError(f"its value was read as {value!r}. Put it in quotes where it is written.")
    if not isinstance(value, str | int):
        raise ValueError(f"{value!r} is not text")
    if not str(value).isprintable():
        raise ValueError(f"{value!r} holds a line break or another control character")
    return str(value)


def _texts(value: object) -> tuple[str, ...]:
    return tuple(map(_text, value if isinstance(value, list | tuple) else [value]))


def _partitions(value: object) -> str | None:
    """`a,b` on the command line comes as a list."""
    return ",".join(name.strip() for text in _texts(value) for name in text.split(",")) or None


def _choice(*known: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        name = _text(value).lower()
        if name not in known:
            raise ValueError(f"{value!r} is not known. {suggest(name, known)}")
        return name

    return parse


def _count(least: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        if not re.fullmatch("[0-9]+", str(value)) or int(str(value)) < least:
            raise ValueError(f"{value!r} is not a whole number of at least {least}")
        return int(str(value))

    return parse


def _minutes(value: object) -> int:
    minutes = parse_minutes(str(value))
    if not minutes:
        raise ValueError(
            f"{value!r} is not a time limit. Give minutes (90), H:MM:SS (4:30:00) or D-HH (1-12)."
        )
    return minutes


def _path(value: object) -> str:
    """Links are kept: a virtual environment's python is one, and nodes may mount them elsewhere."""
    return os.path.normpath(Path.cwd() / expand_home(_text(value)))


def _python(value: object) -> str:
    """A bare name is looked up on the node's PATH."""
    return _path(value) if "/" in _text(value) else _text(value)


def _image(value: object) -> str:
    name = _text(value)
    if name == OWN_IMAGE or "://" in name:
        return name
    is_file = name.startswith(("/", ".", "~")) or name.endswith(IMAGE_SUFFIXES)
    return _path(name) if is_file else name


def _mounts(value: object) -> tuple[str, ...]:
    """Each becomes SOURCE:TARGET or SOURCE:TARGET:FLAGS."""
    mounts = []
    for mount in _texts(value):
        source, *rest = mount.split(":")
        if not source or len(rest) > 2 or (rest and not rest[0].startswith("/")):
            raise ValueError(
                f"{mount!r} is not SOURCE[:TARGET[:FLAG+FLAG]] with an absolute TARGET. "
                "A path cannot hold a colon."
            )
        mounts.append(":".join([_path(source), *(rest or [_path(source)])]))
    return tuple(mounts)


def _flags(value: object) -> tuple[str, ...]:
    """One text is split as a shell would. So is a list's item, unless it is `--name=value`."""
    flags: list[str] = []
    for item in _texts(value):
        whole = not isinstance(value, str) and re.match(r"[^-]|--[\w-]+=", item)
        flags += [item] if whole else shlex.split(item)
    if flags and not flags[0].startswith("-"):
        raise ValueError(f"{flags[0]!r} is not a flag. Write it as on a command line: --name=value")
    return tuple(flags)


def _shell_lines(value: object) -> tuple[str, ...]:
    """A list, or one text of several lines."""
    lines = []
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, Mapping):
            raise ValueError(f"{item!r} is not text. Put a line that holds ': ' in quotes.")
        lines += item.splitlines() if isinstance(item, str) else [_text(item)]
    if any(line.startswith("#SBATCH") for line in lines):
        raise ValueError("an #SBATCH line has no effect here. Put its flag in cluster.sbatch_args.")
    if lines:
        read = subprocess.run(
            ["bash", "-n"], input="\n".join(lines), capture_output=True, text=True
        )
        if read.returncode != 0:
            raise ValueError(read.stderr.splitlines()[0])
    return tuple(lines)


def _requirements(value: object) -> tuple[str, ...]:
    requirements = _texts(value)
    if any(re.search(r"://[^/@\s]*:[^/@\s]*@", text) for text in requirements):
        raise ValueError(_HOLDS_A_PASSWORD)
    return requirements


def _index_url(value: object) -> str:
    url = urlsplit(_text(value))
    if url.password is not None:
        raise ValueError(_HOLDS_A_PASSWORD)
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError("expected an address that starts with http:// or https://")
    return url.geturl()


_PARSERS: Mapping[str, Callable[[object], Any]] = {
    "launcher": _choice(*LAUNCHERS),
    "partition": _partitions,
    "account": _text,
    "qos": _text,
    "time": _minutes,
    "gpus_per_job": _count(0),
    "max_jobs": _count(1),
    "device": _choice(*CARDS),
    "image": _image,
    "mounts": _mounts,
    "pip": _requirements,
    "wheel_dir": _path,
    "python": _python,
    "sbatch_args": _flags,
    "srun_args": _flags,
    "image_dir": _path,
    "pins": _path,
    "index_url": _index_url,
    "token_file": _path,
    "setup": _shell_lines,
}
