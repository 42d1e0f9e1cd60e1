"""Hyena as functions of its weights."""
