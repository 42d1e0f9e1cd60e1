"""Attention's core, and its rotary embedding."""
