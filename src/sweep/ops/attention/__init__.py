"""Attention's core, and its rotary embedding.

A backend's core is a function `(q, k, v, mask)` of `[B, L, H, D]`, where k and v may have fewer
heads. It returns the layout of q, and scales the logits by 1.
"""
