"""ARPA files, read leniently and written strictly."""
