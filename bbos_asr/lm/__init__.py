"""Language models: training, mixing, pruning, storing and compiling.

The names that it offers are listed in `__init__.pyi`.
"""

from bbos_asr.lazy import names_from_stub

__all__, __getattr__, __dir__ = names_from_stub(__name__, __file__)
