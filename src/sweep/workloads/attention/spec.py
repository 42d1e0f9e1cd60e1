"""Attention's parameters and least work."""

from sweep.backends.attention import cache_bytes, head_size, kv_heads, scores, weights
from sweep.backends.shared.costs import Work, item_bytes, tokens
from sweep.core.point import Params
from sweep.workloads.shared import mixer_spec as mixer
from sweep.workloads.shared.decode_spec import CAUSAL, DECODE
from sweep.workloads.spec import Parameter, Spec


def _work(p: Params) -> Work:
    core = 4 * scores(p) * head_size(p)
    if p["decode"]:
        read = cache_bytes(p) + weights(p) * item_bytes(p)
        return Work(core + 2 * p["batch_size"] * weights(p), read)
    return mixer.layer_work(p, core + 2 * tokens(p) * weights(p))


def _conflict(p: Params) -> tuple[str, str] | None:
    if p["hidden_dim"] % p["num_heads"]:
        return "num_heads", f"{p['num_heads']} heads do not divide hidden_dim {p['hidden_dim']}"
    if p["num_heads"] % kv_heads(p):
        return "num_kv_heads", f"{kv_heads(p)} heads do not divide num_heads {p['num_heads']}"
    return None


SPEC = Spec(
    "attention",
    "softmax attention over all tokens or a window, with rotary embedding",
    (
        *mixer.PARAMETERS,
        DECODE,
        CAUSAL,
        Parameter("num_heads", int, 2, "attention heads"),
        Parameter(
            "num_kv_heads",
            int,
            lambda p: int(p["num_heads"]),
            "heads of keys and values (default: num_heads)",
        ),
        Parameter(
            "window",
            int,
            0,
            "see tokens less than this far on each axis (0: all)",
            least=0,
            zero_is_amount=False,
        ),
    ),
    _work,
    mixer.DERIVED,
    _conflict,
    mixer="attention",
    weights=weights,
)
