"""Small layers for `[B, L, 8]`, for tests that every layer must pass."""

from sweep.layers import Attention, Hyena, Mamba

LAYERS = {
    "hyena": lambda: Hyena(8, 1),
    "gated_hyena": lambda: Hyena(8, 1, form="gated", grid="double", cache_filter=True),
    "attention": lambda: Attention(8, 1, 2, causal=True),
    "windowed_attention": lambda: Attention(8, 1, 2, num_kv_heads=1, window=5, causal=True),
    "mamba": lambda: Mamba(8, headdim=8, state_size=8),
    "causal_mamba": lambda: Mamba(8, headdim=8, state_size=8, causal=True),
}
DECODERS = [name for name, build in LAYERS.items() if build().causal and hasattr(build(), "step")]


def with_weights(layer):
    """The paths of the submodules that have weights of their own."""
    return [path for path, module in layer.named_modules() if path and [*module.parameters(False)]]
