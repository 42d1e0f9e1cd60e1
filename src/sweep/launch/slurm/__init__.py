"""Runs workers as Slurm jobs, on the bare node or in a pyxis container."""
