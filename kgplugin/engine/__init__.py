"""Answers the query algebra: exact joins for stored rows, search for predicted ones."""
