"""Judges the gradient of every weight, also of one that has only a few values.

Each value is a sum of mixed signs, which can cancel where its rounding does not. Many values never
all cancel by chance, but a few may. So a small weight that is past the limit is a fault only if
its error is also far more than a slight change of the output's gradient makes it move. That
movement does not cancel with the sum, and it includes the layer's own rounding.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import torch
from torch import Tensor

from sweep.workloads.bench import ONE_MORE_CALL, Check, Comparison, Fault, Omission

# A relative error needs this many values to mean something by itself.
LEAST_GRADIENT_VALUES = 64
# Each value of the output's gradient is changed at random, by this share of the limit.
JITTER = 0.5
# In root mean squares of the movement. That is 5 limits of a gradient that does not cancel.
MOST_MOVEMENTS = 10
MOVEMENTS_TO_JUDGE = 12


def jittered_calls(
    call: Callable[[], Sequence[Tensor]], upstream: Tensor, limit: float
) -> Iterator[Sequence[Tensor]]:
    """The results of further calls, during each of which `upstream` is a little off."""
    generator = torch.Generator(upstream.device).manual_seed(1)  # Later checks keep their draws.
    kept = upstream.clone()
    while True:
        upstream.normal_(generator=generator).mul_(kept).mul_(JITTER * limit).add_(kept)
        try:
            results = call()
        finally:
            upstream.copy_(kept)
        yield results


def compare_weight_gradients(
    names: Iterable[str],
    gradients: Sequence[Tensor],
    exact: Sequence[Tensor],
    limit: float,
    calls: Iterator[Sequence[Tensor]] | None,
) -> Check:
    """`calls` are `jittered_calls` whose results end in these gradients, if any are affordable."""
    subjects = [f"the gradient of {name}" for name in names]
    small = []
    for index, (subject, actual, wanted) in enumerate(zip(subjects, gradients, exact, strict=True)):
        if actual.numel() >= LEAST_GRADIENT_VALUES:
            yield _together(subject, [actual], [wanted], limit)
        else:
            small.append(index)
    if not small:
        return
    errors = {index: _distance(gradients[index], exact[index]) for index in small}
    suspects = {i: error for i, error in errors.items() if error > limit * exact[i].norm()}
    if calls is None:
        yield from (Omission(subjects[index], ONE_MORE_CALL) for index in suspects)
    elif suspects:
        for index in _beyond_movement(suspects, (results[-len(exact) :] for results in calls)):
            share = errors[index] / exact[index].norm()
            yield Fault(
                f"{subjects[index]} has a relative error of {share:.3g}, past the limit of "
                f"{limit:g} and more than its cancelling explains"
            )
    own, theirs = ([side[index] for index in small] for side in (gradients, exact))
    # Too few values can also cancel together. A NaN is no suspect, so it must be found here.
    are_enough = sum(map(Tensor.numel, own)) >= LEAST_GRADIENT_VALUES
    if are_enough or not math.isfinite(sum(errors.values())):
        yield _together("the gradient of the small weights", own, theirs, limit)


def _beyond_movement(errors: dict[int, float], calls: Iterator[Sequence[Tensor]]) -> list[int]:
    """A movement can itself be small by chance, so only several can show a fault."""
    squares = dict.fromkeys(errors, 0.0)
    copies = ({index: gradients[index].clone() for index in errors} for gradients in calls)
    for count, (before, after) in enumerate(itertools.pairwise(copies), 1):
        for index in list(squares):
            squares[index] += _distance(before[index], after[index]) ** 2 / 2  # Both have moved.
            if errors[index] <= MOST_MOVEMENTS * math.sqrt(squares[index] / count):
                del squares[index]
        if not squares or count == MOVEMENTS_TO_JUDGE:
            break
    return list(squares)


def _distance(a: Tensor, b: Tensor) -> float:
    wide = torch.promote_types(b.dtype, torch.float64)
    return float((a.to(wide) - b.to(wide)).norm())


def _together(
    subject: str, gradients: Sequence[Tensor], exact: Sequence[Tensor], limit: float
) -> Comparison:
    actual, wanted = (
        torch.cat([each.flatten() for each in side]).view(1, 1, -1) for side in (gradients, exact)
    )
    return Comparison(subject, [(actual, wanted)], limit)
