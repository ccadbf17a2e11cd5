"""An example graph of countries, and the whole job run on it."""
