"""`sweep list`"""

import argparse
import shlex
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path

from sweep.backends import FAMILIES
from sweep.cli import text
from sweep.cli.workload_text import describe_workload
from sweep.core.errors import InputError, suggest
from sweep.core.resources import bundled
from sweep.planning import search
from sweep.planning.yaml_file import read_yaml
from sweep.workloads.catalog import SPECS

MOST_LINES = 40
_COMMANDS = {
    "experiment": ("sweep plan +experiment={}", "sweep +experiment={}"),
    "cluster": ("sweep doctor cluster={}", "sweep +experiment=NAME cluster={}"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", nargs="?", metavar="NAME", help="a workload, an experiment or a cluster"
    )


def run(args: argparse.Namespace) -> int:
    if args.name is None:
        print(_overview())
    elif found := list(_in_full(args.name)):
        print("\n\n".join(found))
    else:
        raise InputError(f"no workload, experiment or cluster {args.name!r}. {_hint(args.name)}")
    return 0


def _overview() -> str:
    """Until it fits a screen, one section after another is cut to its names, from the last up."""
    experiments = search.options("experiment")
    ours = {name for name, path in experiments.items() if _is_bundled(path)}
    described = {name: _description(path) for name, path in experiments.items()}
    sections = {
        "Your experiments": {name: about for name, about in described.items() if name not in ours},
        "Experiments": {name: about for name, about in described.items() if name in ours},
        "Workloads": {name: spec.summary for name, spec in SPECS.items()},
        "Clusters": {name: _comment(path) for name, path in search.options("cluster").items()},
    }
    parts = {title: _lines(title, entries) for title, entries in sections.items() if entries}
    hint = text.wrap("One in full: sweep list NAME. One of your own: sweep new NAME.")
    for title in reversed(parts):
        if "\n\n".join([*parts.values(), hint]).count("\n") >= MOST_LINES:
            parts[title] = text.wrap(", ".join(sections[title]), f"{title}: ", "  ")
    return "\n\n".join([*parts.values(), hint])


def _lines(title: str, entries: Mapping[str, str]) -> str:
    room = max(text.width() - max(map(len, entries)) - 4, text.NARROWEST // 2)
    rows = [(name, _cut(about, room)) for name, about in entries.items()]
    return f"{title}\n{text.table(rows, '  ')}"


def _cut(about: str, room: int) -> str:
    return textwrap.shorten(text.one_line(about), room, placeholder=" ...")


def _is_bundled(path: Path) -> bool:
    return path.resolve().is_relative_to(bundled("sweeps"))


def _description(path: Path) -> str:
    try:
        return str(read_yaml(path).get("description") or "")
    except InputError as error:
        return f"cannot be read: {error}"


def _comment(path: Path) -> str:
    first = path.read_text("utf-8-sig", "replace").partition("\n")[0]
    return first.lstrip("# ") if first.startswith("#") and "@package" not in first else ""


def _in_full(name: str) -> Iterator[str]:
    if name in SPECS:
        yield describe_workload(SPECS[name])
    for group in _COMMANDS:
        try:
            path = search.find(group, name)
        except InputError:
            continue
        yield _file(group, name, path)


def _file(group: str, name: str, path: Path) -> str:
    """As it is written, so that it can be copied and changed."""
    lines = [
        f"{group.capitalize()} {name}: {path}",
        "",
        *(f"  {line}".rstrip() for line in path.read_text("utf-8-sig", "replace").splitlines()),
        "",
    ]
    check, start = (command.format(shlex.quote(name)) for command in _COMMANDS[group])
    try:
        read_yaml(path)
        lines += [f"Check it with: {check}", f"Use it with:   {start}"]
    except InputError as error:
        lines.append(f"It cannot be read: {error}")
    return "\n".join(map(text.one_line, lines))


def _hint(name: str) -> str:
    owners = [
        workload
        for workload, family in FAMILIES.items()
        if name in (*family.names, *family.chains, *(p.name for p in SPECS[workload].parameters))
    ]
    if owners:
        return f"`sweep list WORKLOAD` shows it, for: {', '.join(owners)}."
    return suggest(name, [*SPECS, *search.options("experiment"), *search.options("cluster")])
