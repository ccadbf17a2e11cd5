"""Stores that speak SPARQL: endpoints over HTTP, and what they share with the embedded store."""
