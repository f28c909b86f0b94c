"""The native store, which keeps a model of any kind."""
