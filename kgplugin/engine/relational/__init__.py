"""Exact answers from the stored facts: joins, paths, grouping and ordering."""
