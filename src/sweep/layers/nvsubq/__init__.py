"""Turns nvSubquadratic's layers into ours, without importing that package."""
