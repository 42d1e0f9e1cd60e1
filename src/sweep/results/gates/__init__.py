"""Evaluates a run's gates. A gate with no point to judge never passes."""

from sweep.results.gates.verdicts import Verdict, evaluate

__all__ = ["Verdict", "evaluate"]
