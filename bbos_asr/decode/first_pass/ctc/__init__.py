"""Decoding a CTC model's posteriors with a language model."""

from bbos_asr.decode.first_pass.ctc.decoder import Decoder, Stream, Transcript, Word
from bbos_asr.decode.first_pass.ctc.engine import Beams
from bbos_asr.decode.first_pass.ctc.posteriors import read_posteriors
from bbos_asr.decode.first_pass.ctc.run import decode
from bbos_asr.decode.first_pass.ctc.tokens import Tokens

__all__ = [
    "Beams",
    "Decoder",
    "Stream",
    "Tokens",
    "Transcript",
    "Word",
    "decode",
    "read_posteriors",
]
