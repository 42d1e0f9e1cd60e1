"""Trains a small model of gated Hyena layers beside nvSubquadratic's, and compares the losses.

    python benchmarks/hyena_loss.py [--steps N] [--batch-size N]

Both start from the same weights and see the same batches, in bf16 under autocast. The task is to
move a smooth image further than the short convs reach, so the long filters have to be learned.
It exits 1 if the losses part, if they do not fall, or if a GPU did not run the whole-layer kernels.
On a CPU our layers are plain PyTorch.
"""

import argparse
import copy
import sys
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sweep.layers import Hyena
from sweep.planning.compose import compose
from sweep.planning.experiment import read_experiment

# With the extents of hyena_vision's first case, it needs no other binaries than that case.
SIDE, HIDDEN, COLOURS, DEPTH = 14, 32, 4, 2
SHIFT = (4, -3)
LEARNING_RATE = 3e-3
STRETCHES = 6  # of steps, each with its mean loss
# Between those means, as a share of the peer's. A filter that learns nothing ends far higher.
MOST_GAP = 0.1
LEAST_FALL = 2  # from the first to the last


class Model(nn.Module):
    def __init__(self, mixers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.embed, self.head = nn.Linear(COLOURS, HIDDEN), nn.Linear(HIDDEN, COLOURS)
        self.norms = nn.ModuleList(nn.LayerNorm(HIDDEN) for _ in mixers)
        self.mixers = nn.ModuleList(mixers)

    def forward(self, images: Tensor) -> Tensor:
        x = self.embed(images).float()
        for norm, mixer in zip(self.norms, self.mixers, strict=True):
            x = x + mixer(norm(x))
        y: Tensor = self.head(x)
        return y


def models(device: torch.device) -> tuple[Model, Model]:
    """Ours and the peer's, with the peer's initial weights."""
    from sweep.workloads.hyena.peer import peer_layer

    points = read_experiment(compose(["+experiment=hyena_vision"])).plan.points
    params = next(p.params for p in points if p.requested == "nvsubq" and p.case_name == "side14")
    params = {**params, "hidden_dim": HIDDEN, "compile": False}
    theirs = Model([peer_layer(params, device) for _ in range(DEPTH)])
    ours = Model([Hyena(HIDDEN, 2, form="gated", grid="double") for _ in range(DEPTH)])
    ours.load_state_dict(theirs.state_dict())
    return ours.to(device), theirs.to(device)


def smooth_images(steps: int, batch_size: int, device: torch.device) -> Tensor:
    """`[steps, batch, SIDE, SIDE, COLOURS]`, each value with a variance of 1."""
    noise = torch.randn(steps * batch_size, COLOURS, SIDE + 2, SIDE + 2).to(device)
    return (3 * F.avg_pool2d(noise, 3, 1)).movedim(1, -1).unflatten(0, (steps, batch_size))


def train(model: Model, batches: Tensor) -> Tensor:
    """The loss of each step."""
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
    down, right = SHIFT
    losses = []
    for images in batches:
        with torch.autocast(images.device.type, torch.bfloat16):
            y = model(images)
        loss = F.mse_loss(y.float(), F.pad(images, (0, 0, right, -right, down, -down)))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def fused_layers(model: Model, images: Tensor) -> int:
    """How many go through the whole-layer kernels in a step: only those launch this op."""
    with torch.autograd.profiler.profile() as profile:
        train(copy.deepcopy(model), images[None])
    names = [event.name for event in profile.function_events]
    return sum(name.startswith("seqsweep::generate_filter_backward") for name in names)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--batch-size", type=int, default=16)
    options = parser.parse_args()
    if options.steps < STRETCHES or options.batch_size < 1:
        parser.error(f"it takes at least {STRETCHES} steps, and a batch of at least 1")
    on_gpu = torch.cuda.is_available()
    device = torch.device("cuda" if on_gpu else "cpu")
    torch.manual_seed(0)
    try:
        ours, theirs = models(device)
    except ImportError as error:
        parser.error(f"this needs nvsubquadratic: {error}")
    batches = smooth_images(options.steps, options.batch_size, device)

    fused = fused_layers(ours, batches[0])
    print(f"{torch.cuda.get_device_name() if on_gpu else 'CPU'}, torch {torch.__version__}")
    print(f"{fused} of our {DEPTH} layers run the whole-layer kernels, forwards and backwards")
    stretches = [train(model, batches).tensor_split(STRETCHES) for model in (ours, theirs)]
    own, peer = (torch.stack([each.mean() for each in losses]) for losses in stretches)
    gaps, done = own / peer - 1, 0
    print("to step  our loss  the peer's     gap")
    for stretch, a, b, gap in zip(stretches[0], own, peer, gaps, strict=True):
        done += len(stretch)
        print(f"{done:7}{a:10.4f}{b:12.4f}{gap:+8.1%}")
    required = {
        f"the losses stay within {MOST_GAP:.0%}": gaps.abs().max() <= MOST_GAP,
        f"ours falls by a factor of {LEAST_FALL}": own[0] >= LEAST_FALL * own[-1],
    }
    if on_gpu:
        required["all our layers run the whole-layer kernels"] = fused == DEPTH
    for claim, holds in required.items():
        print(f"{'pass' if holds else 'FAIL'}: {claim}")
    return 0 if all(required.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
