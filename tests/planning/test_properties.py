"""What must hold for any experiment, tried on seeded random ones."""

import json
import random

import pytest

from support.planning import experiment, points
from sweep.planning.axes import axis
from sweep.planning.forecast import forecast
from sweep.planning.shard import shard

pytestmark = [pytest.mark.usefixtures("workdir"), pytest.mark.parametrize("seed", range(4))]


def spelt(number, rng):
    forms = [number, str(number), f"{number:_}", f"{number:.15e}"]
    if number % 1024 == 0:
        forms += [f"{number // 1024}K", f"{number // 1024}k"]
    if number.bit_count() == 1:
        forms += [f"2**{number.bit_length() - 1}", f"2^{number.bit_length() - 1}"]
    return rng.choice(forms)


def random_axes(rng):
    return {
        "resolution": rng.sample([3, 16, 100, 1024, 3072, 2**16, 2**20, 2**24], rng.randint(2, 6)),
        "hidden_dim": rng.sample([32, 64, 512, 1024], rng.randint(1, 3)),
        "batch_size": rng.sample([1, 2, 7], rng.randint(1, 2)),
    }


def document(axes, workloads=("hyena", "attention", "mamba")):
    return json.dumps({"workloads": dict.fromkeys(workloads, "auto"), "params": axes})


def test_a_range_doubles_from_its_start_as_far_as_its_end_allows(seed):
    rng = random.Random(seed)
    for _ in range(200):
        first, last = sorted(rng.choice([1, 3, 5, 1000]) << rng.randrange(30) for _ in range(2))
        values = axis("key", f"{spelt(first, rng)}..{spelt(last, rng)}", None)
        assert values == [first << shift for shift in range(len(values))]
        assert values[-1] <= last < 2 * values[-1]


def test_ids_are_distinct_and_outlast_order_spelling_and_stated_defaults(seed):
    rng = random.Random(seed)
    axes = random_axes(rng)
    plain = points(yaml=document(axes))
    respelt = [
        *((k, [spelt(n, rng) for n in rng.sample(v, len(v))]) for k, v in axes.items()),
        ("dtype", rng.choice(["BF16", "bfloat16"])),
        ("backward", "no"),
    ]
    rng.shuffle(respelt)
    other = points(yaml=document(dict(respelt), ("mamba", "hyena", "attention")))

    count = 3 * len(axes["resolution"]) * len(axes["hidden_dim"]) * len(axes["batch_size"])
    assert len({point.id for point in plain}) == count
    assert {p.id: p.params for p in other} == {p.id: p.params for p in plain}


def test_each_point_is_in_exactly_one_shard(seed):
    rng = random.Random(seed)
    plan = experiment(yaml=document(random_axes(rng))).plan
    for slots in (1, 2, 5, 1000):
        chosen = rng.sample(plan.points, rng.randint(1, len(plan.points)))
        attempts = {point.id: rng.randint(1, 3) for point in chosen}
        shards = shard(forecast(plan, chosen, look_for_packages=False), attempts, slots, ())
        dealt = [pair for one in shards for pair in one.attempts.items()]
        assert sorted(dealt) == sorted(attempts.items())
        assert len(shards) <= slots and all(one.attempts for one in shards)
