"""Mamba2 from its definition, at any length, in the precision of the weights that it is given.

For each head, with `step = softplus(dt + dt_bias)`:

    state[t] = exp(-exp(A_log) * step[t]) * state[t-1] + step[t] * outer(x[t], b[t])
    y[t] = state[t] @ c[t] + D * x[t]

The recurrence is unrolled over short runs of tokens. The run's length is odd, so that its edges,
and those of the pieces, fall elsewhere than a backend's.
"""

from collections.abc import Iterable, Iterator, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from sweep.backends.mamba import CONV_WIDTH
from sweep.workloads.shared.pieces import piece_elements, transient

RUN = 47
# exp of this vanishes in any sum, yet is not subnormal, which a CPU is very slow with.
NEGLIGIBLE = -45.0


def mamba(weights: Mapping[str, Tensor], x: Tensor, causal: bool) -> Iterator[Tensor]:
    """The output for `x` of [B, *R, C], as consecutive pieces [B, T, C] of the tokens."""
    tokens = x.flatten(1, -2)
    forwards = _block(_named(weights, "core_layer."), tokens)
    if causal:
        yield from forwards
        return
    backwards = torch.cat(list(_block(_named(weights, "core_layer_rev."), tokens.flip(1))), dim=1)
    end = tokens.shape[1]
    for piece in forwards:
        yield piece + backwards[:, end - piece.shape[1] : end].flip(1)
        end -= piece.shape[1]


def last_token(
    weights: Mapping[str, Tensor], pieces: Iterable[Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    """The causal output [B, 1, C] at the end of the pieces, the conv's last inputs, and the state.

    No other output is needed, so a piece's gain to the state is one sum over its tokens.
    """
    w = _named(weights, "core_layer.")
    earlier, state = _start(w, 1)
    for piece in pieces:
        piece = piece.to(state.dtype)
        x, b, c, step, earlier = _operands(w, piece, earlier)
        since_start = (-step * w["A_log"].exp()).double().cumsum(1)
        until_end = _decay(since_start[:, -1:] - since_start).to(state.dtype)
        added = torch.einsum("bshp,bsn->bhpn", x * (step * until_end)[..., None], b)
        state = state * _decay(since_start[:, -1, :, None, None]).to(state.dtype) + added
    scanned = torch.einsum("bhpn,btn->bthp", state, c[:, -1:])
    return _output(w, piece[:, -1:], x[:, -1:], scanned), earlier, state


def _named(weights: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}


def _start(w: Mapping[str, Tensor], batch: int) -> tuple[Tensor, Tensor]:
    """The conv's inputs and the state before the first token."""
    heads, inner, convolved = len(w["D"]), len(w["norm.weight"]), len(w["conv1d.bias"])
    earlier = w["D"].new_zeros(batch, CONV_WIDTH - 1, convolved)
    return earlier, w["D"].new_zeros(batch, heads, inner // heads, (convolved - inner) // 2)


def _block(w: Mapping[str, Tensor], tokens: Tensor) -> Iterator[Tensor]:
    earlier, state = _start(w, len(tokens))
    per_run = max(RUN * len(w["in_proj.weight"]), len(w["D"]) * RUN**2, state[0].numel())
    runs = max(1, piece_elements(tokens.device) // (len(tokens) * per_run))
    for piece in tokens.split(runs * RUN, dim=1):
        y, earlier, state = transient(_piece, w, piece, earlier, state)
        yield y


def _piece(
    w: Mapping[str, Tensor], tokens: Tensor, earlier: Tensor, state: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The output, and what the next piece needs: the conv's latest inputs, and the state."""
    length = tokens.shape[1]
    # Only the last piece is filled up to whole runs, so nothing follows the filling.
    tokens = F.pad(tokens.to(state.dtype), (0, 0, 0, -length % RUN))
    x, b, c, step, earlier = _operands(w, tokens, earlier)
    scanned, state = _scan(x * step[..., None], -step * w["A_log"].exp(), b, c, state)
    return _output(w, tokens, x, scanned)[:, :length], earlier, state


def _operands(w: Mapping[str, Tensor], tokens: Tensor, earlier: Tensor) -> tuple[Tensor, ...]:
    """The scan's x, b, c and step, and the conv's latest inputs."""
    heads, inner = len(w["D"]), len(w["norm.weight"])
    signal, dt = (tokens @ w["in_proj.weight"][inner:].T).tensor_split([-heads], -1)
    signal = torch.cat([earlier, signal], dim=1)
    convolved = w["conv1d.bias"].expand(*tokens.shape[:2], -1).clone()
    for offset, tap in enumerate(w["conv1d.weight"][:, 0].T.contiguous()):
        convolved.addcmul_(signal[:, offset : offset + tokens.shape[1]], tap)
    x, b_and_c = F.silu(convolved).tensor_split([inner], -1)
    step, latest = F.softplus(dt + w["dt_bias"]), signal[:, 1 - CONV_WIDTH :].clone()
    return x.unflatten(-1, (heads, -1)), *b_and_c.chunk(2, -1), step, latest


def _output(w: Mapping[str, Tensor], tokens: Tensor, x: Tensor, scanned: Tensor) -> Tensor:
    gate = tokens @ w["in_proj.weight"][: len(w["norm.weight"])].T
    y = (scanned + x * w["D"][:, None]).flatten(2) * F.silu(gate)
    y = y * w["norm.weight"] / (y.square().mean(-1, keepdim=True) + 1e-5).sqrt()
    return y @ w["out_proj.weight"].T


def _scan(x: Tensor, rate: Tensor, b: Tensor, c: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    """Indices: b batch, r and q runs, t and s tokens in a run, h head, p channel, n state."""
    x, rate, b, c = (part.unflatten(1, (-1, RUN)) for part in (x, rate, b, c))
    since_start = rate.cumsum(2)
    among_tokens = _decays(since_start.mT) * torch.einsum("brtn,brsn->brts", c, b).unsqueeze(2)
    from_run = torch.einsum("brhts,brshp->brthp", among_tokens, x)

    until_end = _decay(since_start[:, :, -1:] - since_start)
    added = torch.einsum("brshp,brsn->brhpn", x * until_end[..., None], b)
    at_edges = F.pad(since_start[:, :, -1].mT.double().cumsum(-1), (1, 0))
    sources = torch.cat([state.unsqueeze(1), added], dim=1)
    states = torch.einsum("bhrq,bqhpn->brhpn", _decays(at_edges).to(x.dtype), sources)
    from_before = torch.einsum("brhpn,brtn->brthp", states[:, :-1], c)
    y = from_run + from_before * _decay(since_start)[..., None]
    return y.flatten(1, 2), states[:, -1].clone()


def _decays(totals: Tensor) -> Tensor:
    """[..., t, s]: what is left at t of a value from s, given the running sums of the rates."""
    return _decay(totals[..., :, None] - totals[..., None, :]).tril()


def _decay(exponent: Tensor) -> Tensor:
    return exponent.clamp(NEGLIGIBLE, 0).exp()
