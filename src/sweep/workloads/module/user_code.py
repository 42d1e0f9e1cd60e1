"""Finds the files of the user's own modules, without importing them."""

import ast
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

from sweep.core.errors import InputError
from sweep.core.point import Point

# Of a package, only these are frozen: its folder may also hold data sets and checkpoints.
SOURCE_SUFFIXES = frozenset(
    {".py", ".so", ".cu", ".cuh", ".cpp", ".cc", ".c", ".h", ".hpp"}
    | {".yaml", ".yml", ".json", ".toml", ".txt"}
)


def user_files(points: Iterable[Point], *, must_exist: bool) -> dict[str, Path]:
    """The modules that the points name, and those that they import in turn, by path in `code/`.

    Installed packages stay where they are. `must_exist` is for workers that share this Python.
    """
    named = {(point.series, name): point for point in points for name in point.top_modules}
    for (series, name), point in sorted(named.items()):
        may_lack = any(name == path.partition(".")[0] for path in point.requires)
        if must_exist and not may_lack and _locate(name) is None:
            raise InputError(
                f"workloads.{series}: no module {name!r} is installed, and the working directory "
                f"has neither {name}.py nor {name}/. To go on without it, give the series "
                f"`requires: [{name}]`."
            )
    files: dict[str, Path] = {}
    waiting, seen = [name for _, name in named], {"sweep", "__main__", *sys.stdlib_module_names}
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            found = dict(_own_files(name))
            files |= found
            waiting += [imported for path in found.values() for imported in _imports(path)]
    return files


def uses_sweep(points: Sequence[Point]) -> bool:
    """Whether they name a part of sweep, or a module of the user's own that imports one."""
    if any("sweep" in point.top_modules for point in points):
        return True
    return any("sweep" in _imports(path) for path in user_files(points, must_exist=False).values())


def _locate(name: str) -> ModuleSpec | None:
    """In Python's order: a bare folder in the working directory yields to an installed package."""
    local = PathFinder.find_spec(name, [str(Path.cwd())])
    return local if local and local.origin else find_spec(name) or local


def _own_files(name: str) -> Iterator[tuple[str, Path]]:
    spec = _locate(name)
    if spec is None:
        return
    if spec.submodule_search_locations is None:
        if spec.origin and spec.origin.endswith(".py") and not _is_installed(Path(spec.origin)):
            yield f"{name}.py", Path(spec.origin)
        return
    for folder in map(Path, spec.submodule_search_locations):
        # A compiled package that workers can import, such as a checkout of torch, may be huge.
        is_local = folder.parent == Path.cwd()
        if _is_installed(folder) or (not is_local and any(folder.rglob("*.so"))):
            continue
        for path in folder.rglob("*"):
            inside = path.relative_to(folder)
            hidden = any(part.startswith(".") for part in inside.parts)
            if path.suffix in SOURCE_SUFFIXES and path.is_file() and not hidden:
                yield f"{name}/{inside.as_posix()}", path


def _is_installed(path: Path) -> bool:
    homes = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    in_home = any(path.is_relative_to(home) for home in homes)
    return in_home or any(part in ("site-packages", "dist-packages") for part in path.parts)


def _imports(path: Path) -> Iterator[str]:
    if path.suffix != ".py":
        return
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return  # The worker's `error` row will tell of it.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0 and node.module:
            yield node.module.partition(".")[0]
