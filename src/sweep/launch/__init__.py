"""Where workers run: this machine or Slurm, behind one interface."""
