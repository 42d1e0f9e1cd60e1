"""The one backend of a user's own layer."""

from sweep.backends.shared.backend import Backend, Family

FAMILY = Family(
    "sweep.workloads.module.bench:ModuleBench", (Backend("module", "the user's own layer"),), {}
)
