"""Turns a question in words into a query, after LEGO (Ren et al., 2021)."""
