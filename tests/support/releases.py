"""Other versions of sweep: the released one from the history, and a stand-in for a later one."""

import ast
import copy
import shutil
import subprocess
from dataclasses import is_dataclass
from importlib import import_module
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

from sweep.core.launch import Launch
from sweep.core.plan import Plan

RELEASED = "0af024f2a084401628c905539507020f739a4c50"
REPOSITORY = Path(__file__).parents[2]
FOLDERS = ("src", "configs", "sweeps", "containers", "jobs", "csrc")
ADDED_FLAG = """
def add_arguments(parser, earlier=add_arguments):
    earlier(parser)
    parser.add_argument("--added-later", action="store_true")
"""


def check_out_release(folder):
    git = ["git", "-C", REPOSITORY]
    if subprocess.run([*git, "cat-file", "-e", RELEASED], capture_output=True).returncode != 0:
        pytest.skip(f"this clone lacks the released commit {RELEASED[:7]}: git fetch --unshallow")
    archive = subprocess.check_output([*git, "archive", RELEASED, *FOLDERS])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)


def copy_with_additions(folder):
    """Today's code, where every record has gained a field and `resume` a flag."""
    for name in FOLDERS:
        shutil.copytree(REPOSITORY / name, folder / name)
    for record in record_types(Plan, Launch):
        path = folder / Path(import_module(record.__module__).__file__).relative_to(REPOSITORY)
        lines = path.read_text().split("\n")
        [end] = [
            node.end_lineno
            for node in ast.parse("\n".join(lines)).body
            if isinstance(node, ast.ClassDef) and node.name == record.__name__
        ]
        path.write_text("\n".join([*lines[:end], "    added_later: int = 0", *lines[end:]]))
    with (folder / "src/sweep/cli/resume.py").open("a") as file:
        file.write(ADDED_FLAG)


def record_types(*hints):
    """The dataclasses among these types, and all those that they hold."""
    found = set()
    for hint in hints:
        if is_dataclass(hint):
            found |= {hint} | record_types(*get_type_hints(hint).values())
        else:
            found |= record_types(*get_args(hint))
    return found


def from_checkout(sweep, folder):
    """The same user in the same place, with that checkout's command."""
    other = copy.copy(sweep)
    other.env = sweep.env | {"PYTHONPATH": str(folder / "src")}
    return other
