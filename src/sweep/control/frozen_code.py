"""A run's `code/`: the product and the user's modules as they were at submission."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from sweep.core.errors import Handover, InputError
from sweep.core.plan import Plan
from sweep.core.point import Point
from sweep.core.resources import PACKAGE, bundled
from sweep.core.run_folder import RunFolder
from sweep.workloads.module.user_code import user_files

# File contents by path in `code/`. Read once, so that what is hashed is what is written.
Code = Mapping[str, bytes]

# The configuration folders are left out: editing an experiment is no change of code.
_CONFIGURATION = ("configs", "sweeps")
_BESIDE_THE_SOURCE = ("csrc", "jobs", "containers")


def current_code(plan: Plan, *, shares_python: bool) -> Code:
    return _users_code(plan.points, must_exist=shares_python) | _current_product()


def frozen_code(run: RunFolder) -> Code:
    return _read(run.code, "")


def code_to_launch(run: RunFolder, plan: Plan) -> Code:
    """The frozen code, if its `sweep/` is the one that is running. Otherwise raises Handover.

    A launch hands its workers records, flags, files and shell functions that change from release
    to release, so only a command of the same code may start them.
    """
    frozen = frozen_code(run)
    if differences(frozen, _current_product()):
        refuse_edited(run, plan, frozen)
        raise Handover(run.code)
    return frozen


def digest(code: Code) -> str:
    whole = hashlib.sha256()
    for name in sorted(code):
        whole.update(name.encode() + b"\0" + hashlib.sha256(code[name]).digest())
    return whole.hexdigest()[:16]


def product(code: Code) -> Code:
    return {name: content for name, content in code.items() if name.startswith("sweep/")}


def differences(frozen: Code, current: Code) -> list[str]:
    """The files that differ. One of the user's counts only if both sides have it."""
    shared = {*product(frozen), *product(current)} | (frozen.keys() & current.keys())
    return sorted(name for name in shared if frozen.get(name) != current.get(name))


def own_edits(frozen: Code, points: Sequence[Point]) -> list[str]:
    """The files of these points' own modules that differ from the frozen ones, or are gone.

    A new file beside the others of a package is no edit. A new module that they import is: the
    name meant something else before.
    """
    current = _users_code(points, must_exist=False)
    needed = {*map(_top, current), *(name for point in points for name in point.top_modules)}
    needed, known = needed - {"sweep"}, set(map(_top, frozen))
    edited = [name for name in frozen if _top(name) in needed and frozen[name] != current.get(name)]
    return sorted([*edited, *(name for name in current if _top(name) not in known)])


def describe_edits(names: Sequence[str]) -> str | None:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"the code has changed ({', '.join(names[:3])}{more})" if names else None


def refuse_edited(run: RunFolder, plan: Plan, frozen: Code) -> None:
    if digest(frozen) != plan.code_hash:
        raise InputError(
            f"{run.code}: the run's frozen code was edited or removed. Start a new run, or "
            "measure one point with `sweep rerun --current`."
        )


def freeze(run: RunFolder, code: Code) -> None:
    """Under the run's lock. The folder appears whole or not at all."""
    staging = run.state / "code"
    shutil.rmtree(staging, ignore_errors=True)
    for name, content in code.items():
        _write(staging / name, content)
    staging.rename(run.code)


@contextmanager
def adding(run: RunFolder, code: Code) -> Iterator[None]:
    """Under the run's lock. Adds the files that it lacks, unless the block fails."""
    new = [name for name in code if not (run.code / name).exists()]
    try:
        for name in new:
            _write(run.code / name, code[name])
        yield
    except BaseException:
        for name in new:
            (run.code / name).unlink(missing_ok=True)
        raise


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    if content.startswith(b"#!"):
        path.chmod(0o755)


def _top(name: str) -> str:
    return name.partition("/")[0].removesuffix(".py")


def _users_code(points: Iterable[Point], *, must_exist: bool) -> dict[str, bytes]:
    files = user_files(points, must_exist=must_exist)
    return {name: path.read_bytes() for name, path in files.items()}


def _current_product() -> dict[str, bytes]:
    code = _read(PACKAGE, "sweep/", leaving_out=_CONFIGURATION)
    for name in _BESIDE_THE_SOURCE:
        code |= _read(bundled(name), f"sweep/{name}/")
    return code


def _read(folder: Path, prefix: str, leaving_out: tuple[str, ...] = ()) -> dict[str, bytes]:
    files = {}
    for path in folder.rglob("*"):
        parts = path.relative_to(folder).parts
        stray = any(part.startswith(".") or part == "__pycache__" for part in parts)
        stray = stray or path.name.endswith(("~", ".sqsh"))
        if not stray and parts[0] not in leaving_out and path.is_file():
            files[prefix + "/".join(parts)] = path.read_bytes()
    return files
