"""Mamba2's selective scan as matrix products over chunks.

For each head, `state[t] = exp(log_decay[t]) * state[t-1] + outer(b[t], x[t])` and
`y[t] = c[t] @ state[t]`. Inside a chunk that is a masked attention. Between chunks only the states
at their ends are passed on, by the same kind of product one level up.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.ops.dispatch.selection import without_autocast

CHUNK = 64

# Anything smaller adds nothing to a sum, and subnormal numbers slow a CPU many times over.
_LEAST_EXPONENT = -50.0


def selective_scan(
    x: Tensor, log_decay: Tensor, b: Tensor, c: Tensor, state: Tensor
) -> tuple[Tensor, Tensor]:
    """Scan L tokens from `state`, and return `y` and the state after the last of them.

    `x` and `y` are `[B, L, H, P]`, `log_decay` is `[B, L, H]`, `b` and `c` are `[B, L, S]`, and
    `state` is `[B, S, H, P]`. Products over tokens run in the dtype of `b`; decays and states keep
    that of `state`.
    """
    length, heads, head_dim = x.shape[1:]
    if length == 1:
        return _one_token(x, log_decay, b, c, state)
    x, log_decay, b, c = (_in_chunks(part) for part in (x, log_decay, b, c))
    with without_autocast(x.device):
        elapsed = log_decay.transpose(2, 3).cumsum(-1)
        weights = (_decays_between(elapsed) * (c @ b.mT).tril().unsqueeze(2)).to(b.dtype)
        within = (weights @ x.to(b.dtype).transpose(2, 3)).transpose(2, 3)

        to_end = _decay(elapsed[..., -1:] - elapsed).mT.unsqueeze(-1)
        gains = (b.mT @ (x * to_end).to(b.dtype).flatten(3)).unflatten(3, (heads, head_dim))
        # The incoming state is the gain of one more chunk, placed first.
        gains = torch.cat([state.unsqueeze(1), gains], dim=1).permute(0, 3, 1, 2, 4)
        states = _accumulate(gains.flatten(3), F.pad(elapsed[..., -1].mT, (1, 0)))
        states = states.unflatten(3, (-1, head_dim)).permute(0, 2, 3, 1, 4)

        carried = (c @ states[:, :-1].to(b.dtype).flatten(3)).unflatten(3, (heads, head_dim))
        y = torch.addcmul(within, carried, _decay(elapsed).mT.unsqueeze(-1))
    return y.flatten(1, 2)[:, :length], states[:, -1].clone()


def _one_token(
    x: Tensor, log_decay: Tensor, b: Tensor, c: Tensor, state: Tensor
) -> tuple[Tensor, Tensor]:
    state = torch.addcmul(state * _decay(log_decay).unsqueeze(-1), b.mT.unsqueeze(-1), x)
    with without_autocast(x.device):
        return (c.to(state.dtype) @ state.flatten(2)).view(x.shape), state


def _in_chunks(tokens: Tensor) -> Tensor:
    """`[B, L, ...]` as `[B, chunks, CHUNK, ...]`. The zeros that fill it up change no state."""
    missing = -tokens.shape[1] % CHUNK
    if missing:
        tokens = F.pad(tokens, (0, 0) * (tokens.ndim - 2) + (0, missing))
    return torch.unflatten(tokens, 1, (-1, CHUNK))


def _accumulate(gains: Tensor, log_decay: Tensor) -> Tensor:
    """Every `s[t] = exp(log_decay[t]) * s[t-1] + gains[t]`, for `[..., T, D]` and `[..., T]`."""
    steps = log_decay.shape[-1]
    if steps <= CHUNK:
        return _decays_between(log_decay.cumsum(-1)).tril() @ gains
    missing = -steps % CHUNK
    gains = F.pad(gains, (0, 0, 0, missing)).unflatten(-2, (-1, CHUNK))
    log_decay = F.pad(log_decay, (0, missing)).unflatten(-1, (-1, CHUNK))
    within = _accumulate(gains, log_decay)
    elapsed = log_decay.cumsum(-1)
    ends = _accumulate(within[..., -1, :], elapsed[..., -1])
    starts = F.pad(ends[..., :-1, :], (0, 0, 1, 0))
    sums = torch.addcmul(within, starts.unsqueeze(-2), _decay(elapsed).unsqueeze(-1))
    return sums.flatten(-3, -2)[..., :steps, :]


def _decays_between(elapsed: Tensor) -> Tensor:
    """Entry (t, s) is the decay from step s to step t. Above the diagonal it means nothing."""
    return _decay(elapsed.unsqueeze(-1) - elapsed.unsqueeze(-2))


def _decay(exponent: Tensor) -> Tensor:
    return exponent.clamp(_LEAST_EXPONENT, 0.0).exp()
