"""Compiles the libraries of csrc/, and loads them."""
