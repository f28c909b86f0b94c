"""A batch of lattices: its arrays, topology, words and weights."""
