from dataclasses import replace

import pytest

from support.checkout import bundled_experiments
from support.planning import experiment
from sweep.core.device import CARDS, Device, card_like, other_card, unknown_card
from sweep.planning.forecast import forecast


@pytest.mark.parametrize(
    ("name", "capability", "card", "is_known"),
    [
        ("NVIDIA GB300", (10, 3), "gb300", True),
        ("NVIDIA B300 SXM6 AC", (10, 3), "b300", True),
        ("NVIDIA GH200 480GB", (9, 0), "gh200", True),
        ("NVIDIA A100-SXM4-80GB", (8, 0), "a100", True),
        ("NVIDIA RTX A1000", (8, 6), "a100", False),
        ("NVIDIA H800", (9, 0), "h100", False),
        ("NVIDIA B100", (10, 0), "b200", False),
        ("NVIDIA GeForce RTX 5090", (12, 0), "a100", False),
    ],
)
def test_a_card_is_found_by_name_or_else_by_generation(name, capability, card, is_known):
    device = Device("cuda", name, 80, capability)
    assert card_like(device) == CARDS[card]
    assert (unknown_card(device) is None) == is_known


def test_only_a_stated_card_can_differ_from_the_real_one():
    assert "is gb200, but" in other_card("gb200", "NVIDIA B200")
    assert other_card("h100", "NVIDIA H100 80GB HBM3") is None
    assert other_card(None, "NVIDIA H200") is None
    assert other_card("gb200", "CPU (Neoverse-V2)") is None


@pytest.mark.parametrize("name", bundled_experiments())
def test_blackwell_ultra_is_costed_and_gets_the_backends_of_its_generation(workdir, name):
    plan = experiment(f"+experiment={name}", "cluster.device=gb300").plan
    found = [
        forecast(replace(plan, device=CARDS[card].device), plan.points, look_for_packages=False)
        for card in ("gb200", "gb300", "b300")
    ]
    outlines = [[(one.choice, one.estimate is None) for one in each] for each in found]
    assert outlines[0] == outlines[1] == outlines[2]
