"""RDF files and embedded Oxigraph stores."""
