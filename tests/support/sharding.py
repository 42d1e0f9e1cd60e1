"""Trains each layer for a step on two ranks over gloo, sharded in each way, beside a whole copy."""

import copy
import json
import sys
import traceback
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.nn.parallel import DistributedDataParallel

from support.layers import LAYERS, with_weights
from support.tensor_errors import relative_error

RANKS = 2


def each_submodule(layer):
    return [layer.get_submodule(path) for path in reversed(with_weights(layer))]


def by_fully_shard(layer, parts):
    mesh = init_device_mesh("cpu", (RANKS,))
    for module in [*parts, layer]:
        fully_shard(module, mesh=mesh)
    return layer


def by_fsdp1(layer, parts, **options):
    def policy(module, recurse, **_):
        return recurse or module in parts

    cpu = torch.device("cpu")
    return FullyShardedDataParallel(layer, auto_wrap_policy=policy, device_id=cpu, **options)


WAYS = {
    "DDP": DistributedDataParallel,
    "fully_shard whole": lambda layer: by_fully_shard(layer, []),
    "fully_shard by parts": lambda layer: by_fully_shard(layer, each_submodule(layer)),
    "FSDP1 whole": lambda layer: by_fsdp1(layer, []),
    "FSDP1 by parts": lambda layer: by_fsdp1(layer, each_submodule(layer)),
    "FSDP1 with its own parameters": lambda layer: by_fsdp1(layer, [], use_orig_params=True),
}


def errors(build, shard):
    """Of the output before the step and after it, and how far the step moved it."""
    torch.manual_seed(0)
    whole, x = build().double(), torch.randn(RANKS, 20, 8, dtype=torch.float64)
    sharded, own = shard(copy.deepcopy(whole)), x[dist.get_rank(), None]
    outputs = []
    for layer, batch in ((whole, x), (sharded, own)):
        before = layer(own).detach()
        layer(batch).square().mean().backward()
        torch.optim.SGD(layer.parameters(), lr=0.1).step()
        with torch.no_grad():
            outputs.append((before, layer(own)))
    return [*map(relative_error, *outputs), relative_error(*outputs[0])]


def on_rank(rank, folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=RANKS)
    found = {name: {} for name in LAYERS}
    for name, build in LAYERS.items():
        for way, shard in WAYS.items():
            try:
                found[name][way] = errors(build, shard)
            except Exception:
                found[name][way] = traceback.format_exc()
    Path(folder, f"{rank}.json").write_text(json.dumps(found))
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(on_rank, (sys.argv[1],), RANKS, start_method="fork")
