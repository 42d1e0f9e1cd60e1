"""Attention from its definition, for any chosen queries, in the precision of the weights.

Queries and keys have unit length, so a logit lies in [-1, 1] and the softmax needs no maximum
taken out: its two sums simply add up over blocks of keys.
"""

from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor

from sweep.workloads.shared.pieces import piece_elements, transient

QUERY_BLOCK = 1024


def attention(
    weights: Mapping[str, Tensor], x: Tensor, heads: int, causal: bool, positions: Tensor
) -> Iterator[Tensor]:
    """The output at the ascending raster `positions` of `x`, as consecutive pieces [B, T, C]."""
    extents, tokens = x.shape[1:-1], x.flatten(1, -2)
    to_q, to_k, to_v = weights["qkv_proj.weight"].chunk(3)

    def project(part: Tensor, weight: Tensor) -> Tensor:
        return (part.to(weight.dtype) @ weight.T).view(*part.shape[:2], heads, -1).transpose(1, 2)

    def sums(q: Tensor, rows: Tensor, part: Tensor, start: int) -> tuple[Tensor, Tensor]:
        columns = torch.arange(start, start + part.shape[1], device=x.device)
        k = _unit(_rotated(project(part, to_k), columns, extents))
        scores = (q @ k.mT).exp_()
        if causal:
            scores = scores * (columns <= rows[:, None])
        return scores @ project(part, to_v), scores.sum(-1, keepdim=True)

    block = max(1, piece_elements(x.device) // (len(x) * heads * QUERY_BLOCK))
    parts = tokens.split(block, dim=1)
    for rows in positions.split(QUERY_BLOCK):
        q = _unit(_rotated(project(tokens[:, rows], to_q), rows, extents))
        seen = parts[: int(rows[-1]) // block + 1] if causal else parts
        mixed = total = q.new_zeros(())
        for index, part in enumerate(seen):
            more_mixed, more_total = transient(sums, q, rows, part, index * block)
            mixed, total = mixed + more_mixed, total + more_total
        yield (mixed / total).transpose(1, 2).flatten(2) @ weights["out_proj.weight"].T


def _rotated(heads: Tensor, positions: Tensor, extents: Sequence[int]) -> Tensor:
    """[B, H, T, D], each pair of channels turned as one complex number."""
    axes = len(extents)
    if heads.shape[-1] % (2 * axes):
        return heads
    blocks = heads.unflatten(-1, (axes, 2, -1))
    pairs = blocks.shape[-1]
    rates = 10_000.0 ** (-torch.arange(pairs, dtype=torch.float64, device=heads.device) / pairs)
    coordinates = []
    for extent in reversed(extents):
        coordinates.append(positions % extent)
        positions = positions // extent
    angles = torch.stack(coordinates[::-1], dim=-1).unsqueeze(-1) * rates
    numbers = torch.complex(*blocks.unbind(-2))
    turned = numbers * torch.polar(torch.ones_like(angles), angles).to(numbers.dtype)
    return torch.stack([turned.real, turned.imag], dim=-2).flatten(-3)


def _unit(vectors: Tensor) -> Tensor:
    return vectors / vectors.square().sum(-1, keepdim=True).sqrt()
