"""The SuperARV almost-parsing language model (Wang and Harper 2002)."""
