"""References and hypotheses, in the formats that recognisers and corpora keep them in."""

from bbos_asr.text.transcripts.collection import Transcripts
from bbos_asr.text.transcripts.formats import marked_format, sentences_in
from bbos_asr.text.transcripts.matching import references_under
from bbos_asr.text.transcripts.reading import (
    Source,
    read_manifest,
    read_test_set,
    read_transcripts,
    references_for,
)
from bbos_asr.text.transcripts.utterance import Utterance, id_from_name

__all__ = [
    "Source",
    "Transcripts",
    "Utterance",
    "id_from_name",
    "marked_format",
    "read_manifest",
    "read_test_set",
    "read_transcripts",
    "references_for",
    "references_under",
    "sentences_in",
]
