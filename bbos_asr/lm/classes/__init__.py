"""Class-based models, and classes induced from text."""
