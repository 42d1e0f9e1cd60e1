"""Attention's parameters and costs."""

from sweep.core.device import Card
from sweep.core.point import Params
from sweep.workloads import mixer_spec as mixer
from sweep.workloads.spec import Costs, Estimate, Parameter, Spec, Work

# A flash kernel overlaps its products with its softmax, so the slower of the two sets its time.
# Small heads wait for the exponentials, whose rate hardly grew from Hopper to Blackwell. By compute
# capability: 9 is from an H200, 10 from NVIDIA's GB200 results, and 8 is 9 scaled by SMs and clock.
SCORES_PER_S = {8: 0.9e12, 9: 1.56e12, 10: 2.1e12}
# The share of the card's nominal rate that the products reach, from the same sources.
TENSOR_SHARE = 0.6
FLEX_TENSOR_SHARE = {8: 0.48, 9: 0.48, 10: 0.12}
FP32_SLOWDOWN = 8
# On a CPU the two take turns, and a score's softmax costs as much as this many channels.
CPU_SOFTMAX_CHANNELS = 128


def _scores(p: Params) -> float:
    return mixer.tokens(p) * float(p["seq_len"] * p["num_heads"]) * (0.5 if p["causal"] else 1)


def _work(p: Params) -> Work:
    core = 4 * _scores(p) * (p["hidden_dim"] // p["num_heads"])
    return mixer.layer_work(p, core + mixer.projection_flops(p))


def _core_seconds(p: Params, backend: str, card: Card) -> float:
    head_size = int(p["hidden_dim"] // p["num_heads"])
    channel_s = 4 / (card.tflops * 1e12)
    if card.device.capability is None:
        return _scores(p) * channel_s * (head_size + CPU_SOFTMAX_CHANNELS)
    generation = card.device.capability[0]
    share = FLEX_TENSOR_SHARE[generation] if backend == "flex" else TENSOR_SHARE
    if p["dtype"] == "fp32":
        # The kernels for fp32 pad a head to a tile of 64 channels.
        head_size, share = max(head_size, 64), share / FP32_SLOWDOWN
    return _scores(p) * max(1 / SCORES_PER_S[generation], channel_s * head_size / share)


def _estimate(p: Params, backend: str, card: Card) -> Estimate:
    off_tensor_cores = p["dtype"] == "fp32" and card.device.kind == "cuda"
    flops = mixer.projection_flops(p) * (FP32_SLOWDOWN if off_tensor_cores else 1)
    around = mixer.layer_estimate(p, card, flops, 200 * mixer.elements(p), 28 * mixer.elements(p))
    core_ms = 1e3 * _core_seconds(p, backend, card) * mixer.passes(p)
    return Estimate(around.ms + core_ms, around.mem_gb)


def _conflict(p: Params) -> tuple[str, str] | None:
    if p["hidden_dim"] % p["num_heads"]:
        return "num_heads", f"{p['num_heads']} heads do not divide hidden_dim {p['hidden_dim']}"
    return None


SPEC = Spec(
    "attention",
    "softmax attention over all tokens, with rotary embedding",
    (*mixer.PARAMETERS, mixer.CAUSAL, Parameter("num_heads", int, 2, "attention heads")),
    Costs(_work, _estimate),
    mixer.DERIVED,
    _conflict,
    mixer=lambda backend: backend if backend in ("flex", "fa4") else "attention",
)
