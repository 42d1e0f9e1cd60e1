"""The long convolution: `fftconv` and its backends."""
