"""Hugging Face models: finding and loading them, and scoring with a pretrained LM."""
