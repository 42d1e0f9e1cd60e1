"""Runs the CUDA sources of csrc/ on the CPU, so that tests can check them without a GPU.

Within the fixture `emulator`, the loader compiles libraries with g++, the CPU is described as a
card, and compiled ops take CPU tensors. An op raises a RuntimeError for an access out of bounds or
misaligned, a race in shared memory, a deadlock, or a launch past the hardware's limits. Shared
memory and `torch.empty` start as NaN. It says nothing about speed.

A header in `standins/` replaces the one at the same path in csrc/. That is for inline PTX.
"""

import pytest


@pytest.fixture
def emulator():
    from support.emulator.session import emulating, obstacle  # imports torch

    if reason := obstacle():
        pytest.skip(reason)
    with emulating() as session:
        yield session
