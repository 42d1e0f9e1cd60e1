"""What Slurm can tell of a node's hardware, and whether that is what the settings state."""

import platform
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from sweep.core.cluster import OWN_IMAGE, Cluster
from sweep.core.device import CARDS, card_names
from sweep.core.errors import InputError

USUAL_MACHINE = "x86_64"
ASSUMED_CARD = "h100"  # where cluster.device is not set; rows name the real one


@dataclass(frozen=True)
class Node:
    name: str
    partitions: Sequence[str] = ()
    machine: str | None = None  # as `uname -m` gives it. None until the node has been up
    cpus: int = 0  # those that jobs can have
    gpus: int = 0  # those that Slurm counts
    models: Sequence[str] = ()  # the types of its GPU resources, or else the cards among features
    memory_mb: int = 0

    def may_have(self, card: str) -> bool:
        """Sites call the GPU of a GB200 `b200` as often as `gb200`."""
        if self.machine and CARDS[card].machine not in (None, self.machine):
            return False
        return not self.models or any(card.removeprefix("g") in model for model in self.models)

    def __str__(self) -> str:
        return " with ".join(filter(None, [self.machine, " and ".join(self.models)]))


def parse_nodes(text: str) -> list[Node]:
    """Reads `scontrol --oneliner show nodes`."""
    return [_node(line) for line in text.splitlines() if line.startswith("NodeName=")]


def _node(line: str) -> Node:
    facts = re.split(" (?:Reason|Comment|Extra)=", line)[0]  # The rest is anyone's text.
    fields = dict(re.findall(r"(?<!\S)(\w+)=(\S*)", facts))
    gpus = gpu_resources(fields.get("Gres", ""))
    # A type such as `tesla` tells no model.
    types = [kind.lower() for kind, _ in gpus if re.search("[0-9]", kind)]
    return Node(
        fields["NodeName"],
        fields.get("Partitions", "").split(","),
        fields.get("Arch"),
        int(fields.get("CPUEfctv") or fields.get("CPUTot") or 0),
        sum(count for _, count in gpus),
        types or card_names(fields.get("AvailableFeatures", "")),
        int(fields.get("RealMemory") or 0) - int(fields.get("MemSpecLimit") or 0),
    )


def gpu_resources(gres: str) -> list[tuple[str, int]]:
    """The type and the count of each, from a text such as `gpu:h100:8(S:0-1),shard:64`."""
    found = re.findall(r"(?:^|,)gpu(?::([^:,(]+))?:([0-9]+)", gres)
    return [(kind, int(count)) for kind, count in found]


def machine_of(cluster: Cluster, nodes: Sequence[Node]) -> str:
    """What an image for these nodes is built for. Where Slurm cannot tell, the build checks."""
    found = sorted({node.machine for node in nodes if node.machine})
    stated = CARDS[cluster.device].machine if cluster.device else None
    return found[0] if len(found) == 1 else stated or USUAL_MACHINE


def check_machine(machine: str, partition: str, nodes: Sequence[Node]) -> None:
    """For jobs in an image that was built for `machine`."""
    if others := sorted({node.machine or machine for node in nodes} - {machine}):
        raise InputError(
            f"cluster.partition: the image is for {machine}, and cannot start on the {others[0]} "
            f"nodes of the partition {partition}. Name another, or choose nodes of one kind with "
            "--constraint or --exclude in cluster.sbatch_args."
        )


def partitions_with(card: str, all_nodes: Sequence[Node]) -> list[str]:
    """Those that show signs of the card. Of these, those without other GPUs, if there are any."""
    telling = (node for node in all_nodes if node.models or (node.machine and CARDS[card].machine))
    fitting = {name for node in telling if node.may_have(card) for name in node.partitions if name}
    others = (node for node in all_nodes if node.gpus and not node.may_have(card))
    return sorted(fitting.difference(*(node.partitions for node in others)) or fitting)


def other_python(partition: str, nodes: Sequence[Node]) -> str | None:
    """For jobs that run this host's Python. Its path may yet lead to the nodes' own."""
    here = platform.machine()
    if not (others := sorted({node.machine or here for node in nodes} - {here})):
        return None
    return (
        f"The workers would run {sys.executable} of this {here} host, which is not likely to start "
        f"on the {others[0]} nodes of the partition {partition}. Set cluster.image={OWN_IMAGE}, "
        "or name a Python of theirs in cluster.python."
    )


def assumed_card(partition: str, nodes: Sequence[Node]) -> str | None:
    """For settings that state no card. Says so, if no node has the one that is then assumed."""
    if not nodes or any(node.may_have(ASSUMED_CARD) for node in nodes):
        return None
    cards = sorted({card for node in nodes for card in card_names(" ".join(node.models))})
    advice = f" For theirs, set cluster.device={' or '.join(cards)}." if cards else ""
    return (
        f"The nodes of the partition {partition} are {_kinds(nodes)}, but the plan's estimates "
        f"are for an {ASSUMED_CARD.upper()}.{advice} Measured times are not affected."
    )


def other_cards(
    card: str, partition: str, nodes: Sequence[Node], all_nodes: Sequence[Node]
) -> str | None:
    """Says so, if some of the nodes that jobs can get do not have the stated card."""
    others = [node for node in nodes if not node.may_have(card)]
    if not others:
        return None
    if len(others) < len(nodes):
        advice = "choose nodes with --constraint in cluster.sbatch_args"
    else:
        advice = f"set cluster.partition={' or '.join(partitions_with(card, all_nodes)) or 'NAME'}"
    return (
        f"cluster.device is {card}, but {len(others)} of the {len(nodes)} nodes that jobs can get "
        f"in the partition {partition} are {_kinds(others)}. Rows name the real card. To measure "
        f"a {card.upper()}, {advice}."
    )


def _kinds(nodes: Sequence[Node]) -> str:
    return ", or ".join(sorted(set(map(str, nodes))))
