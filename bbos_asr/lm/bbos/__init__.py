"""Bin-Based Ontological Smoothing: as published, and with classes in the history."""
