"""Lowers Cypher to the algebra."""
