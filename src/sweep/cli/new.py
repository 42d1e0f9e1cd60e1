"""`sweep new`"""

import argparse
import os
import re
from collections.abc import Mapping
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from string import Template

from sweep.core.errors import InputError
from sweep.planning import search

TEMPLATES = Path(__file__).with_name("templates")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="writes sweeps/NAME.yaml and NAME_layer.py")


def run(args: argparse.Namespace) -> int:
    name = args.name
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_-]*", name):
        raise InputError(
            f"{name!r} cannot name an experiment and a Python module. "
            "Start with a letter, and go on with letters, digits, _ or -."
        )
    # With the ending, a name such as `test` or `mamba_ssm` hides no package.
    module = f"{name.replace('-', '_').removesuffix('_layer')}_layer"
    experiment, layer = Path("sweeps", f"{name}.yaml"), Path(f"{module}.py")
    if taken := _taken(name, module, layer):
        raise InputError(f"{taken} exists, so nothing was written. Choose another name.")
    template = Template((TEMPLATES / "experiment.yaml").read_text())
    _create(
        {
            experiment: template.safe_substitute(module=module),
            layer: (TEMPLATES / "layer.py").read_text(),
        }
    )
    print(
        f"Wrote {layer}: a small layer, to replace with yours.\n"
        f"Wrote {experiment}: times that layer against Hyena, attention and Mamba.\n"
        f"Run it from this folder with: sweep +experiment={name}"
    )
    return 0


def _taken(name: str, module: str, layer: Path) -> Path | str | None:
    """What the new files would overwrite, hide or be hidden by."""
    if experiment := search.options("experiment").get(name):
        return experiment
    for path in (layer, Path(module)):
        if os.path.lexists(path):
            return path
    return f"The module {module}" if find_spec(module) else None


def _create(files: Mapping[Path, str]) -> None:
    """All or none."""
    with ExitStack() as undo:
        for path, content in files.items():
            path.parent.mkdir(exist_ok=True)
            path.touch(exist_ok=False)
            undo.callback(path.unlink)
            path.write_text(content)
        undo.pop_all()
