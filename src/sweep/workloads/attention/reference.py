"""Attention from its definition, for any chosen queries, in the precision of the weights.

Queries and keys have unit length, so a logit lies in [-1, 1] and the softmax needs no maximum
taken out: its two sums simply add up over blocks of keys.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import torch
from torch import Tensor

from sweep.workloads.shared.pieces import piece_elements, transient

QUERY_BLOCK = 1024


def attention(
    weights: Mapping[str, Tensor],
    x: Tensor,
    heads: int,
    causal: bool,
    positions: Tensor,
    window: int = 0,
) -> Iterator[Tensor]:
    """The output at the ascending raster `positions` of `x`, as consecutive pieces [B, T, C]."""
    extents, tokens = x.shape[1:-1], x.flatten(1, -2)
    layer = Layer(weights, heads, extents)

    def sums(q: Tensor, rows: Tensor, part: Tensor, start: int) -> tuple[Tensor, Tensor]:
        columns = torch.arange(start, start + part.shape[1], device=x.device)
        seen = columns <= rows[:, None] if causal else None
        if window:
            here, there = _coordinates(rows, extents), _coordinates(columns, extents)
            near = ((here[:, None] - there).abs() < window).all(-1)
            seen = near if seen is None else seen & near
        return _sums(q, *layer.keys_and_values(part, columns), seen)

    block = max(1, piece_elements(x.device) // (len(x) * heads * QUERY_BLOCK))
    parts, reach = tokens.split(block, dim=1), raster_reach(extents, window)
    for rows in positions.split(QUERY_BLOCK):
        q = layer.queries(tokens[:, rows], rows)
        first, last = max(int(rows[0]) - reach, 0), int(rows[-1]) + (0 if causal else reach)
        mixed = total = q.new_zeros(())
        for index in range(first // block, min(last // block + 1, len(parts))):
            more_mixed, more_total = transient(sums, q, rows, parts[index], index * block)
            mixed, total = mixed + more_mixed, total + more_total
        yield layer.output(mixed / total)


def raster_reach(extents: Sequence[int], window: int) -> int:
    """No token sees one that is further from it than this in raster order."""
    length = math.prod(extents)
    return min(window * (length // extents[0]), length) if window else length


class Layer:
    """The steps that take one token at a time. Heads are [B, H, T, D]."""

    def __init__(self, weights: Mapping[str, Tensor], heads: int, extents: Sequence[int]) -> None:
        self.extents, self.out = extents, weights["out_proj.weight"]
        self.size = len(self.out) // heads
        self.to_q, to_kv = weights["qkv_proj.weight"].tensor_split([len(self.out)])
        self.to_k, self.to_v = to_kv.chunk(2)

    def queries(self, tokens: Tensor, positions: Tensor) -> Tensor:
        return _unit(_rotated(self._heads(tokens, self.to_q), positions, self.extents))

    def keys_and_values(self, tokens: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        k = _unit(_rotated(self._heads(tokens, self.to_k), positions, self.extents))
        return k, self._heads(tokens, self.to_v)

    def output(self, mixed: Tensor) -> Tensor:
        return mixed.transpose(1, 2).flatten(2) @ self.out.T

    def cache(self, pieces: Iterable[Tensor], first: int) -> Iterator[tuple[Tensor, Tensor]]:
        """The keys and values of a 1D sequence's tokens from `first` on, piece by piece."""
        stop = 0
        for piece in pieces:
            start, stop = max(stop, first), stop + piece.shape[1]
            if start < stop:
                positions = torch.arange(start, stop, device=piece.device)
                yield self.keys_and_values(piece[:, start - stop :], positions)

    def last_output(self, token: Tensor, cache: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
        """[B, 1, C] for a 1D sequence's last token, which sees all of `cache`."""
        q = self.queries(token, torch.tensor([self.extents[0] - 1], device=token.device))
        sums = zip(*(_sums(q, k, v, None) for k, v in cache), strict=True)
        mixed, total = (torch.stack(terms).sum(0) for terms in sums)
        return self.output(mixed / total)

    def _heads(self, tokens: Tensor, weight: Tensor) -> Tensor:
        projected = tokens.to(weight.dtype) @ weight.T
        return projected.view(*tokens.shape[:2], -1, self.size).transpose(1, 2)


def _sums(q: Tensor, k: Tensor, v: Tensor, seen: Tensor | None) -> tuple[Tensor, Tensor]:
    """The softmax's numerator and denominator. Consecutive heads of q share one of k and v."""
    grouped = q.reshape(*k.shape[:2], -1, q.shape[-1])
    scores = (grouped @ k.mT).exp_().view(*q.shape[:3], -1)
    if seen is not None:
        scores = scores * seen
    return (scores.view(*grouped.shape[:3], -1) @ v).view(q.shape), scores.sum(-1, keepdim=True)


def _coordinates(positions: Tensor, extents: Sequence[int]) -> Tensor:
    """[T, axes]."""
    coordinates = []
    for extent in reversed(extents):
        coordinates.append(positions % extent)
        positions = positions // extent
    return torch.stack(coordinates[::-1], dim=-1)


def _rotated(heads: Tensor, positions: Tensor, extents: Sequence[int]) -> Tensor:
    """[B, H, T, D], each pair of channels turned as one complex number."""
    axes = len(extents)
    if heads.shape[-1] % (2 * axes):
        return heads
    blocks = heads.unflatten(-1, (axes, 2, -1))
    pairs = blocks.shape[-1]
    rates = 10_000.0 ** (-torch.arange(pairs, dtype=torch.float64, device=heads.device) / pairs)
    angles = _coordinates(positions, extents).unsqueeze(-1) * rates
    numbers = torch.complex(*blocks.unbind(-2))
    turned = numbers * torch.polar(torch.ones_like(angles), angles).to(numbers.dtype)
    return torch.stack([turned.real, turned.imag], dim=-2).flatten(-3)


def _unit(vectors: Tensor) -> Tensor:
    return vectors / vectors.square().sum(-1, keepdim=True).sqrt()
