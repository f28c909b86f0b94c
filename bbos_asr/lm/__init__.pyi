from bbos_asr.io.symbols import read_symbols
from bbos_asr.lm.compile.compiler import compile_grammar, compile_ngrams
from bbos_asr.lm.compile.pruning import prune
from bbos_asr.lm.evaluation import Perplexity, perplexity, score_sentences, score_words
from bbos_asr.lm.mixture import Mixture, mix
from bbos_asr.lm.model import LanguageModel, Scorer
from bbos_asr.lm.model_files import load_grammar, load_model, save_model
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.ngram.training import train_ngram
from bbos_asr.lm.vocabulary import Vocabulary, read_vocabulary

__all__ = [
    "LanguageModel",
    "Mixture",
    "NgramModel",
    "Perplexity",
    "Scorer",
    "Vocabulary",
    "compile_grammar",
    "compile_ngrams",
    "load_grammar",
    "load_model",
    "mix",
    "perplexity",
    "prune",
    "read_symbols",
    "read_vocabulary",
    "save_model",
    "score_sentences",
    "score_words",
    "train_ngram",
]
