"""Start, resume, cancel and finish a run, and tell its status."""
