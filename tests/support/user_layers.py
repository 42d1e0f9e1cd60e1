"""Modules as a user might write them, sound and otherwise."""

import time
from collections import UserDict
from dataclasses import dataclass

import torch
from torch import nn


class Scale(nn.Module):
    def __init__(self, width, factor=1.0):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(width))
        self.factor = factor

    def forward(self, x):
        return x.roll(1, 1) * self.weight * self.factor


class Slow(Scale):
    calls = 0

    def __init__(self, width, seconds):
        super().__init__(width)
        self.seconds = seconds

    def forward(self, x):
        Slow.calls += 1
        time.sleep(self.seconds)
        return super().forward(x)


class SlowAtFirst(Slow):
    def forward(self, x):
        return super().forward(x) if Slow.calls == 0 else Scale.forward(self, x)


class Hungry(Scale):
    """Holds a buffer of that size for a moment, and never touches it."""

    def __init__(self, width, gib):
        super().__init__(width)
        self.size = int(gib * 2**30)

    def forward(self, x):
        torch.empty(self.size, dtype=torch.uint8, device=x.device)
        return super().forward(x)


class Broken(Scale):
    def forward(self, x):
        raise KeyError("broken on purpose")


class ReadsAValue(Scale):
    def forward(self, x):
        return super().forward(x) * float(x.abs().max() > 0)


class WaitsForTheDevice(Scale):
    def forward(self, x):
        y = super().forward(x)
        torch.cuda.synchronize()
        return y


def config(name, **arguments):
    return {"_target_": f"support.user_layers.{name}", "width": 8, **arguments}


def qkv(batch, length):
    return tuple(torch.randn(batch, 2, length, 4) for _ in range(3))


def plain_attention(query, key, value):
    return (query @ key.mT / query.shape[-1] ** 0.5).softmax(-1) @ value


def unscaled_attention(query, key, value):
    return (query @ key.mT).softmax(-1) @ value


def attention_that_holds_its_keys(query, key, value):
    return plain_attention(query, key.detach(), value)


def rotary(length, size):
    angles = torch.arange(length).view(1, -1, 1) * torch.ones(size)
    return angles.cos(), angles.sin()


def with_noise_of_its_own(x):
    return x.cumsum(1) + 50 * torch.randn(
        x.shape, generator=torch.Generator().manual_seed(time.time_ns())
    )


@dataclass(frozen=True)
class Batch:
    fields: UserDict


def batch():
    return Batch(UserDict(features=torch.randn(2, 5, 3)))


def running_sum(batch):
    return batch.fields["features"].cumsum(1)
