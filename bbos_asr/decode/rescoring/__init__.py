"""Swapping the language model in lattices and N-best lists."""
