"""Choosing weights on a development set."""
