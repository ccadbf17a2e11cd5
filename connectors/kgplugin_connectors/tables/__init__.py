"""Delimited text files, and folders of them."""
