"""Smoothing along any back-off chain, and tuning its discounts."""
