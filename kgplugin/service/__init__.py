"""The HTTP service: the JSON API, the SPARQL endpoint, the procedures' bridge and the console."""
