"""What happens in the measuring child for one point: timing, memory and accuracy."""
