"""How far a tensor is from its reference."""

import torch


def relative_error(y, reference):
    assert y.shape == reference.shape
    return ((y.double() - reference.double()).norm() / reference.double().norm()).item()


def worst_window_error(y, reference, window=64):
    """The largest relative error of any run of tokens of `[B, *R, C]`. NaN if any value is."""
    assert y.shape == reference.shape
    y, reference = (part.double().flatten(1, -2) for part in (y, reference))
    window = min(window, y.shape[1])

    def norms(part):
        energy = part.square().sum(-1)
        windows = torch.cat([energy.unfold(1, window, window), energy[:, None, -window:]], dim=1)
        return windows.sum(-1).sqrt()

    return (norms(y - reference) / norms(reference)).max().item()
