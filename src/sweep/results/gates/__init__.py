"""Evaluates a run's gates. None passes on nothing."""

from sweep.results.gates.verdicts import Verdict, evaluate

__all__ = ["Verdict", "evaluate"]
