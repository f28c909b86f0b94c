"""The BBOS paper's experiment: every subset of bins under every graph metric."""

from bbos_asr.sweep.run import sweep
from bbos_asr.sweep.word_errors import Recognition

__all__ = ["Recognition", "sweep"]
