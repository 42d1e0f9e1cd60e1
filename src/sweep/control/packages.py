"""The versions of what is installed where a run's workers will run, as far as they can be seen."""

import re
from contextlib import suppress
from importlib import metadata

import pynvml

from sweep.core.plan import Plan

DRIVER = "driver"


def installed_for(plan: Plan) -> dict[str, str]:
    """Empty for an image, which is known by its name or its file, and for another Python."""
    if plan.image or plan.cluster.python:
        return {}
    versions: dict[str, str] = {}
    for about in (package.metadata for package in metadata.distributions()):
        if "Name" in about:  # An interrupted install can leave a folder without one.
            versions.setdefault(canonical(about["Name"]), about["Version"])
    if plan.cluster.launcher == "local" and plan.device.kind == "cuda":
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            versions[DRIVER] = pynvml.nvmlSystemGetDriverVersion()
            pynvml.nvmlShutdown()
    return versions


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.strip()).lower()
