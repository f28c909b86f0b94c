"""Grammars: building, reading and writing them, and the epsilon view of a first pass's."""
