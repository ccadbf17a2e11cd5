"""Finds the entities of two graphs that are the same."""
