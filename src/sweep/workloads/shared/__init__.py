"""What several workloads have in common."""
