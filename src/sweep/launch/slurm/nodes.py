"""What Slurm can tell of a node's hardware, and whether that is what the settings state."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sweep.core.cluster import Cluster
from sweep.core.device import CARDS, card_names
from sweep.core.errors import InputError

USUAL_MACHINE = "x86_64"


@dataclass(frozen=True)
class Node:
    name: str
    partitions: Sequence[str] = ()
    machine: str | None = None  # as `uname -m` gives it. None until the node has been up
    cpus: int = 0  # those that jobs can have
    gpus: int = 0  # those that Slurm counts
    models: Sequence[str] = ()  # the types of its GPU resources, or else the cards among features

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


def other_cards(
    card: str, partition: str, nodes: Sequence[Node], all_nodes: Sequence[Node]
) -> str | None:
    """Says so, if some of the nodes that jobs can get do not have the stated card."""
    others = [node for node in nodes if not node.may_have(card)]
    if not others:
        return None
    telling = (node for node in all_nodes if node.models or (node.machine and CARDS[card].machine))
    fitting = {name for node in telling if node.may_have(card) for name in node.partitions}
    if len(others) < len(nodes):
        advice = "choose nodes with --constraint in cluster.sbatch_args"
    else:
        advice = f"set cluster.partition={' or '.join(sorted(fitting - {''})) or 'NAME'}"
    return (
        f"cluster.device is {card}, but {len(others)} of the {len(nodes)} nodes that jobs can get "
        f"in the partition {partition} are {', or '.join(sorted(set(map(str, others))))}. Rows "
        f"name the real card. To measure a {card.upper()}, {advice}."
    )
