"""Products and convolutions of fp8 and NVFP4 operands."""
