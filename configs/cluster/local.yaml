# This machine's GPUs, or else its CPU.
launcher: local
