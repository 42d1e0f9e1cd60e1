"""Gathers the install commands of many points, so that each is printed once."""

import re
from collections.abc import Iterable, Mapping

from sweep.backends.shared.choice import split_install
from sweep.cli import text


def installs(rejections: Iterable[tuple[str, str]]) -> dict[str, str]:
    """From pairs of a backend and why it was passed over: each command, with its first backend."""
    found: dict[str, str] = {}
    for backend, reason in dict.fromkeys(rejections):
        if command := split_install(reason)[1]:
            found.setdefault(command, backend)
    return found


def describe_installs(backends: Mapping[str, str]) -> list[str]:
    """`backends` are by command. A long command is broken as in a shell, so it can be pasted."""
    return [f"To install {name}:\n{_continued(command)}" for command, name in backends.items()]


def _continued(command: str) -> str:
    lines = [" "]
    for word in re.findall(r"(?:'[^']*'|\S)+", text.one_line(command)):
        if lines[-1].endswith("&&") or len(f"{lines[-1]} {word} \\") > text.width():
            lines.append("   ")
        lines[-1] += f" {word}"
    return " \\\n".join(lines)
