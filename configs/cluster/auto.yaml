# Slurm where it is configured, in a container where srun has pyxis; else this machine.
launcher: auto
