"""Lattice and N-best files: one module a format."""
