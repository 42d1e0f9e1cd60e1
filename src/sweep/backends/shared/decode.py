"""The limits and costs that decoding has in any layer."""

from sweep.backends.shared.backend import Limit
from sweep.backends.shared.costs import LAYER_OVERHEAD_MS, Estimate, Work, busy_ms
from sweep.core.device import GIB, Card
from sweep.core.point import Params

# A batch repeats this many contexts. Its time is the same, and its set-up and check far shorter.
DISTINCT_SAMPLES = 2

DECODE_LIMITS = (
    Limit("decodes in 1D only", lambda p, _: not p.get("decode") or p["data_dim"] == 1),
    Limit("decodes only when causal", lambda p, _: not p.get("decode") or p["causal"]),
    Limit(
        "does not decode with backward", lambda p, _: not (p.get("decode") and p.get("backward"))
    ),
)
ONLY_DECODES = Limit("is only for decoding", lambda p, _: bool(p.get("decode")))
NO_STEP = Limit("has no step for decoding", lambda p, _: not p.get("decode"))


def one_context(p: Params) -> Params:
    """The parameters of a forward pass over one sample's context."""
    return {**p, "batch_size": 1, "decode": False}


def step_estimate(
    p: Params, work: Work, card: Card, *, slowdown: float, held: float, context_ms: float
) -> Estimate:
    """A step that takes `slowdown` times its least time, with `held` bytes at the point's peak.

    `context_ms` is for reading the context of one sample.
    """
    ms = LAYER_OVERHEAD_MS + slowdown * busy_ms(card, work.flops, work.bytes)
    return Estimate(ms, held / GIB, min(p["batch_size"], DISTINCT_SAMPLES) * context_ms)
