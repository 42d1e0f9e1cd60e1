"""Modules as a user might write them, sound and otherwise."""

import time

import torch
from torch import nn


class Scale(nn.Module):
    def __init__(self, width, factor=1.0):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(width))
        self.factor = factor

    def forward(self, x):
        return x * self.weight * self.factor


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
        return super().forward(x) if Slow.calls == 0 else x * self.weight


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
