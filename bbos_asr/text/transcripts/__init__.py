"""References and hypotheses, in the formats that recognisers and corpora keep them in."""

from bbos_asr.text.transcripts.reading import Transcripts, read_transcripts

__all__ = ["Transcripts", "read_transcripts"]
