"""Choosing paths in lattices: best, N-best, least Bayes risk, spliced."""
