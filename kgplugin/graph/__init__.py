"""The snapshot: vocabulary, links, adjacency, types, names, properties and splits."""
