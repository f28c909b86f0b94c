"""From speech to lattices."""
