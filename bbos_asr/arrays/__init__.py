"""Growing, ragged, sorted and disk-backed arrays."""
