"""Hyena in one to three dimensions. Its modules have the names of nvSubquadratic's checkpoints."""
