"""A run's `code/`: the product and the user's modules as they were at submission."""

import hashlib
import shutil
from collections.abc import Mapping
from pathlib import Path

from sweep.control.user_code import user_files
from sweep.core.errors import Handover, InputError
from sweep.core.plan import Plan
from sweep.core.resources import PACKAGE, bundled
from sweep.core.run_folder import RunFolder

# File contents by path in `code/`. Read once, so that what is hashed is what is written.
Code = Mapping[str, bytes]

# The configuration folders are left out: editing an experiment is no change of code.
_CONFIGURATION = ("configs", "sweeps")
_BESIDE_THE_SOURCE = ("csrc", "jobs", "containers")


def current_code(plan: Plan, *, shares_python: bool) -> Code:
    own = user_files(plan.points, must_exist=shares_python)
    return {name: path.read_bytes() for name, path in own.items()} | _current_product()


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


def differences(frozen: Code, current: Code) -> list[str]:
    """A frozen module of the user's that today's points do not need is no difference."""
    gone = {name for name in frozen if name.startswith("sweep/") and name not in current}
    return sorted(gone | {name for name in current if frozen.get(name) != current[name]})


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
        (staging / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).write_bytes(content)
        if content.startswith(b"#!"):
            (staging / name).chmod(0o755)
    staging.rename(run.code)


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
