"""Mines rules from a graph, within a budget."""
