"""Hyena's backend `native_tiled`: every step of the layer on csrc/hyena."""

from sweep.ops.hyena import inference, training
from sweep.ops.hyena.op import WholeLayer

LAYER = WholeLayer(inference.forward, inference.filter_spectrum, training.train)
