"""A matrix product that is spelt as a sum over a broadcast product."""
