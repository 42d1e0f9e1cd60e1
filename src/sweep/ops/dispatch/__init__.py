"""What every op needs between its caller and its backend."""
