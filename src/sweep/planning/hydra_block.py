"""Answers the settings of Hydra's own runner in a file, which sweep does not use."""

import logging
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sweep.core.errors import InputError
from sweep.planning.submitit_launcher import explain, refuse_launcher_file

NO_EFFECT = (
    "Hydra's own settings have no effect here. "
    "`output` sets the run folder, and `cluster` where it runs."
)
# Where sweepers take their values, and whether these form a grid, as those of `params` do here.
_SWEPT = {"params": True, "grid_params": True, "list_params": False, "search_space": False}

log = logging.getLogger(__name__)


def drop_hydra_block(path: Path, content: dict[str, Any]) -> None:
    """Refuses those that would change what is measured or where. The rest get a note."""
    for key in [key for key in content if key.startswith("hydra.")]:
        _nest(content, key.split("."), content.pop(key))
    refuse_launcher_file(path, content)
    defaults = content.get("defaults")
    entries = defaults if isinstance(defaults, list) else []
    choices = [entry for entry in entries if re.search(r"[' ]/?hydra/", str(entry))]
    for entry in choices:
        if "hydra/launcher" in str(entry) and "submitit" in str(entry):
            raise InputError(f"{path}: defaults: {explain({'defaults': [entry]})}")
        if "hydra/sweeper" in str(entry) and "basic" not in str(entry):
            raise InputError(f"{path}: defaults: sweep has no sweeper. {_advice({})}")
        entries.remove(entry)
    block = content.pop("hydra", None)
    sweeper = block.get("sweeper") if isinstance(block, Mapping) else None
    for key, swept in sweeper.items() if isinstance(sweeper, Mapping) else ():
        if swept and key in _SWEPT:
            advice = _advice(swept if _SWEPT[key] and isinstance(swept, Mapping) else {})
            raise InputError(f"{path}: hydra.sweeper.{key}: sweep has no sweeper. {advice}")
    if block or choices:
        log.warning("%s: hydra: %s", path, NO_EFFECT)


def _nest(content: dict[str, Any], parts: list[str], value: Any) -> None:
    first, *rest = parts
    if not rest:
        content[first] = value
    elif isinstance(inner := content.setdefault(first, {}), dict):
        _nest(inner, rest, value)


def _advice(swept: Mapping[str, Any]) -> str:
    advice = "A list in `params` is an axis of the one run"
    settings: dict[str, Any] = {}
    overrides = []
    for key, value in swept.items():
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        overrides.append(shlex.quote(f"{key}={text}"))
        items = [item.strip() for item in text.split(",")]
        _nest(settings, key.lstrip("+").split("."), f"[{', '.join(items)}]")
    if not swept:
        return f"{advice}, as in `params: {{hidden_dim: [4, 8, 16]}}`."
    by_command = f"add {' '.join(overrides)} to the command"
    if "(" in by_command:  # Only a command line has range() and choice().
        return f"{advice}. Remove the block, and {by_command}."
    lines = "\n".join(_lines(settings))
    return f"{advice}. Remove the block, and {by_command}, or write:\n\n{lines}"


def _lines(settings: Mapping[str, Any]) -> list[str]:
    lines = []
    for key, value in settings.items():
        is_leaf = isinstance(value, str)
        lines += [f"{key}: {value}"] if is_leaf else [f"{key}:", *(f"  {x}" for x in _lines(value))]
    return lines
