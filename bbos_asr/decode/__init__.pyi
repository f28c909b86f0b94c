from bbos_asr.decode.combination import combine
from bbos_asr.decode.first_pass.acoustic import Recognizer
from bbos_asr.decode.first_pass.ctc import Decoder
from bbos_asr.decode.formats.conversion import convert, write_lattices
from bbos_asr.decode.formats.reading import read_lattices
from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.lattice.origin import Origin, System
from bbos_asr.decode.lattice.weights import Grid, Weights
from bbos_asr.decode.rescoring.development import Development
from bbos_asr.decode.rescoring.icefall import rescore_fsas
from bbos_asr.decode.rescoring.neural_lm import NeuralLm
from bbos_asr.decode.rescoring.outputs import Outputs
from bbos_asr.decode.rescoring.rescorer import Rescorer
from bbos_asr.decode.rescoring.run import rescore
from bbos_asr.decode.rescoring.stage import Stage
from bbos_asr.decode.search.mbr import timed_words
from bbos_asr.decode.search.nbest import nbest_paths
from bbos_asr.decode.search.paths import best_paths, list_entries, oracle_paths
from bbos_asr.decode.search.splicing import splice

__all__ = [
    "Decoder",
    "Development",
    "Grid",
    "Lattices",
    "NeuralLm",
    "Origin",
    "Outputs",
    "Recognizer",
    "Rescorer",
    "Stage",
    "System",
    "Weights",
    "best_paths",
    "combine",
    "convert",
    "list_entries",
    "nbest_paths",
    "oracle_paths",
    "read_lattices",
    "rescore",
    "rescore_fsas",
    "splice",
    "timed_words",
    "write_lattices",
]
