"""One folder for each workload: `spec.py` (no torch), `bench.py` and `reference.py`."""
