"""Language models for speech recognition: train, compile, rescore and score."""

__version__ = "0.2.0"
