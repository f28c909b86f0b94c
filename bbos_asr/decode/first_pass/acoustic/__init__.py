"""From audio to CTC posteriors and to text, with a Hugging Face model."""

from bbos_asr.decode.first_pass.acoustic.model import AcousticModel
from bbos_asr.decode.first_pass.acoustic.recognizer import AudioStream, Recognizer

__all__ = ["AcousticModel", "AudioStream", "Recognizer"]
