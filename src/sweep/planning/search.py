"""Finds experiments, clusters and measure settings: the user's first, then the bundled ones."""

from pathlib import Path

from sweep.core.errors import InputError, suggest
from sweep.core.home import expand_home
from sweep.core.resources import bundled

SUFFIXES = (".yaml", ".yml")
GROUPS = ("experiment", "cluster", "measure")


def _folders(group: str) -> list[Path]:
    if group == "experiment":
        return [Path("sweeps"), bundled("sweeps")]
    return [Path("configs", group), bundled("configs") / group]


def options(group: str) -> dict[str, Path]:
    """A group's files by name."""
    found: dict[str, Path] = {}
    for folder in _folders(group):
        for path in sorted(folder.rglob("[!.]*")):
            if path.suffix.lower() in SUFFIXES:
                found.setdefault(path.relative_to(folder).with_suffix("").as_posix(), path)
    return dict(sorted(found.items()))


def find(group: str, name: str) -> Path:
    """The file that a name stands for. An experiment may also be given by its path."""
    given = expand_home(name)
    has_suffix = given.suffix.lower() in SUFFIXES
    if group == "experiment" and has_suffix and given.is_file():
        return given
    known = options(group)
    stem = name.removesuffix(given.suffix) if has_suffix else name
    if stem not in known:
        where = f"./{_folders(group)[0]}/"
        raise InputError(
            f"{group}={name}: no such {group} in {where} or among the bundled ones. "
            + suggest(stem, known)
        )
    return known[stem]
