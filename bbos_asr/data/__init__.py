"""Corpora as lhotse manifests and Kaldi data folders: WSJ, the demo, and the user's own."""
