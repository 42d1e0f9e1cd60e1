"""The short causal convolution: `causal_conv1d` and its backends."""
