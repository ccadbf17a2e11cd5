"""The query algebra, and the SPARQL and Cypher front ends that lower to it."""
