"""The transcripts that `compare` takes, under the name that the manual gives them."""

from bbos_asr.text.transcripts import Transcripts, read_transcripts

__all__ = ["Transcripts", "read_transcripts"]
