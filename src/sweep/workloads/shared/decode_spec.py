"""The parameters of a layer that can decode."""

from dataclasses import replace

from sweep.workloads.shared import mixer_spec
from sweep.workloads.spec import Parameter

DECODE = Parameter("decode", bool, False, "time one new token after `resolution` of context (1D)")
CAUSAL = replace(mixer_spec.CAUSAL, default=lambda p: bool(p["decode"]))
