"""From audio to CTC posteriors, with a Hugging Face model."""

from bbos_asr.decode.first_pass.acoustic.model import AcousticModel

__all__ = ["AcousticModel"]
