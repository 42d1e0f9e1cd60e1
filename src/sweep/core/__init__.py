"""The words that every other package shares. Standard library only."""
