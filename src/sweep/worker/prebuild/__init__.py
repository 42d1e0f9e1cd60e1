"""Finds the binaries that a launch needs, and builds them before anything is timed."""
