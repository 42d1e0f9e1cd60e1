"""The user's own layer. It also takes each parameter that its arguments name, and has no costs."""

from sweep.workloads.shared import mixer_spec as mixer
from sweep.workloads.spec import Spec

SPEC = Spec(
    "module",
    "your own layer, named by `module:` or `function:`",
    mixer.PARAMETERS,
    None,
    mixer.DERIVED,
)
