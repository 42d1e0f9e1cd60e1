"""A copy of today's code that has gained parameters, as a later release will.

Those that sweep really has by now are left as they are.
"""

import shutil

from support.releases import FOLDERS, REPOSITORY

# For each workload: a parameter's name and its default.
PARAMETERS = {
    "attention": {"num_kv_heads": 2, "window": 0, "decode": False},
    "mamba": {"expand": 2, "state_size": 128, "decode": False},
    "hyena": {"form": "plain", "boundary": "zero", "filter_width": 32, "decode": False},
    "module": {"decode": False},
}
CHOICES = {"form": ("plain", "gated"), "boundary": ("zero", "circular")}

_SPEC = """
from dataclasses import replace
from sweep.workloads.spec import Parameter
SPEC = replace(SPEC, parameters=(*SPEC.parameters, *(
    Parameter(name, type(default), default, "", {choices}.get(name, ()), least=0)
    for name, default in {added}.items()
    if name not in [known.name for known in SPEC.parameters]
)))
"""
_MODULE = """
SPEC = replace(SPEC, derived={**SPEC.derived, "tokens": lambda p: p["batch_size"] * 16})
"""


def copy_with_later_names(folder):
    for name in FOLDERS:
        shutil.copytree(REPOSITORY / name, folder / name)
    endings = {
        f"workloads/{workload}/spec.py": _SPEC.format(added=added, choices=CHOICES)
        for workload, added in PARAMETERS.items()
    }
    endings["workloads/module/spec.py"] += _MODULE
    for name, ending in endings.items():
        path = folder / "src/sweep" / name
        path.write_text(path.read_text() + ending)
