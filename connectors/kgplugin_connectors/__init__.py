"""Reads facts from graph stores and files, and writes predicted links back."""
