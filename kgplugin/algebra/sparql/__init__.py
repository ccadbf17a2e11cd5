"""Lowers SPARQL to the algebra."""
