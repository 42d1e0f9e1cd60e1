"""A copy of today's code that has gained parameters and columns, as a later release will.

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
# A column's kind, and what fills it in every row.
OF_THE_WORKER = {
    "extents": ("TEXTS", ["16"]),
    "tokens_per_s": ("FLOAT", 1234.5),
    "parameters": ("INT", 99),
    "state_gb": ("FLOAT", 0.25),
    "module": ("TEXT", "{}"),
    "derived": ("TEXTS", ["batch_size"]),
    "tag": ("TEXT", "tagged"),
    "commit": ("TEXT", "c0ffee"),
    "reused_from": ("TEXT", "elsewhere"),
}
OF_THE_READER = {"run_name": ("TEXT", "named")}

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
_ROW = f"""
ADDED = {{n: v for n, (_, v) in {OF_THE_WORKER | OF_THE_READER}.items() if n not in COLUMNS}}
COLUMNS |= {{n: Kind[k] for n, (k, _) in {OF_THE_WORKER | OF_THE_READER}.items() if n in ADDED}}
"""
_WORKER = f"""
from sweep.core.row import ADDED
def _measure_more(self, *args, earlier=Measurer.measure, **kwargs):
    more = {{n: v for n, v in ADDED.items() if n in {list(OF_THE_WORKER)}}}
    return earlier(self, *args, **kwargs) | more
Measurer.measure = _measure_more
"""
_READER = """
from sweep.core.row import ADDED
def read(path, earlier=read):
    table = earlier(path)
    if "run_name" not in ADDED:
        return table
    named = pa.repeat(ADDED["run_name"], len(table))
    return table.set_column(table.schema.get_field_index("run_name"), "run_name", named)
"""


def copy_with_later_names(folder):
    for name in FOLDERS:
        shutil.copytree(REPOSITORY / name, folder / name)
    endings = {
        f"workloads/{workload}/spec.py": _SPEC.format(added=added, choices=CHOICES)
        for workload, added in PARAMETERS.items()
    }
    endings["workloads/module/spec.py"] += _MODULE
    endings["core/row.py"] = _ROW
    endings["worker/measuring/measurer.py"] = _WORKER
    endings["results/reading/sources.py"] = _READER
    for name, ending in endings.items():
        path = folder / "src/sweep" / name
        path.write_text(path.read_text() + ending)
