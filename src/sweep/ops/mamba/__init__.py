"""Mamba2 as functions of its weights."""
