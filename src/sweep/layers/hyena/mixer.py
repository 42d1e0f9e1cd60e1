"""All that lies between the two projections, as PyTorch around the two convolutions."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from sweep.layers.hyena.call import Call
from sweep.layers.hyena.filter import GlobalConv
from sweep.layers.hyena.options import ACTIVATIONS, NONE, Options
from sweep.layers.hyena.wide import holds, make_norm, normed, widened
from sweep.layers.submodules import is_depthwise
from sweep.ops.hyena.pytorch import SHORT_TAPS, short_conv

CONVS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)


class Mixer(nn.Module):
    """From the projections `[B, *R, 3C]` to `[B, *R, C]`."""

    def __init__(self, hidden_dim: int, data_dim: int, options: Options) -> None:
        super().__init__()
        self.options = options
        channels = 3 * hidden_dim
        self.global_conv = GlobalConv(hidden_dim, data_dim, options)
        self.short_conv: nn.Module = CONVS[data_dim - 1](
            channels, channels, SHORT_TAPS, groups=channels, bias=options.short_conv_bias
        )
        self.pixelhyena_norm = make_norm(options.inner_norm, hidden_dim, options)
        self.output_norm = make_norm(options.output_norm, hidden_dim, options)
        self.q_norm = make_norm(options.qk_norm, hidden_dim, options)
        gated = options.key_gate != NONE
        self.k_norm = None if gated else make_norm(options.qk_norm, hidden_dim, options)

    def forward(self, qkv: Tensor, call: Call) -> Tensor:
        u, v = self.signal(qkv, call)
        return self.output(self.global_conv(u, call), v)

    def signal(self, qkv: Tensor, call: Call) -> tuple[Tensor, Tensor]:
        """The long convolution's input in at least fp32, and v. Both are `[B, C, *R]`."""
        reach = 0
        if (carry := call.carry) is not None:
            reach = carry.recent.shape[1] if carry.length else self._reach_in_decoding()
            qkv = carry.after_recent(qkv, reach)
        mixed = self._convolve(qkv.movedim(-1, 1), call.causal, call.short_conv_backend)
        q, k, v = (mixed[:, :, reach:] if reach else mixed).chunk(3, dim=1)
        key = ACTIVATIONS[self.options.key_gate](normed(self.k_norm, k))
        return normed(self.pixelhyena_norm, normed(self.q_norm, widened(q)) * key), v

    def output(self, y: Tensor, v: Tensor) -> Tensor:
        """What `out_proj` takes, from the long convolution's result."""
        gated = normed(self.output_norm, y * ACTIVATIONS[self.options.value_gate](v))
        return gated.to(v.dtype).movedim(1, -1).contiguous()

    def _convolve(self, qkv: Tensor, causal: bool, backend: str) -> Tensor:
        """The short conv of `[B, 3C, *R]`, padded with zeros."""
        conv: Any = self.short_conv
        kind = CONVS[qkv.ndim - 3]
        if is_depthwise(conv, kind, SHORT_TAPS, bias=self.options.short_conv_bias):
            return short_conv(backend, qkv, conv.weight, conv.bias, causal)
        margins = [(n, 0) if causal else (n // 2, n - n // 2) for n in _lost_tokens(conv)]
        y: Tensor = conv(F.pad(qkv, [side for margin in reversed(margins) for side in margin]))
        if y.shape != qkv.shape:
            raise ValueError(
                f"Hyena: mixer.short_conv turns {list(qkv.shape)} into {list(y.shape)}. "
                "Give it a stride of 1, and leave the padding to the layer."
            )
        return y

    def _reach_in_decoding(self) -> int:
        """How many earlier tokens `signal` needs."""
        if holds(self, nn.GroupNorm):
            raise ValueError("Hyena: a group norm sees later tokens, so the layer cannot decode")
        conv = _first_conv(self.short_conv)
        if not (conv.padding in ((0,), "valid") if conv else holds(self.short_conv, nn.Identity)):
            raise ValueError(
                "Hyena: to decode, mixer.short_conv must be or wrap a Conv1d with no padding"
            )
        return sum(_lost_tokens(self.short_conv))


def _first_conv(module: nn.Module) -> Any:
    """The conv that it is or wraps, or None."""
    return next((part for part in module.modules() if isinstance(part, CONVS)), None)


def _lost_tokens(module: nn.Module) -> list[int]:
    """By how much each axis shrinks in it, for want of padding of its own."""
    conv = _first_conv(module)
    if conv is None or conv.padding == "same":
        return []
    padding = [0] * len(conv.kernel_size) if conv.padding == "valid" else conv.padding
    axes = zip(conv.kernel_size, conv.dilation, padding, strict=True)
    return [max(0, (taps - 1) * gap - 2 * own) for taps, gap, own in axes]
