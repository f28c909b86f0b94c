"""The strongest model that the package can build from a text: a network times n-gram counts."""

from bbos_asr.lm.best.training import Best, train_best

__all__ = ["Best", "train_best"]
