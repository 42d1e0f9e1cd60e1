"""The one backend of a user's own layer."""

from sweep.backends.backend import Backend, Family

FAMILY = Family((Backend("module", "the user's own nn.Module"),), {})
