"""Filtered ranks and their metrics."""
