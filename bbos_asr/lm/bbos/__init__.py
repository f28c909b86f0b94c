"""Bin-Based Ontological Smoothing: as published, and with classes in the history."""

from bbos_asr.lm.bbos.classes import WordClasses, word_classes
from bbos_asr.lm.bbos.explanation import explain
from bbos_asr.lm.bbos.links import CoverageError, OntologyLinks, link
from bbos_asr.lm.bbos.ontology import Ontology
from bbos_asr.lm.bbos.ontology_files import load_ontology, ontology_of
from bbos_asr.lm.bbos.plus import train_bbos_plus
from bbos_asr.lm.bbos.published import train_bbos

__all__ = [
    "CoverageError",
    "Ontology",
    "OntologyLinks",
    "WordClasses",
    "explain",
    "link",
    "load_ontology",
    "ontology_of",
    "train_bbos",
    "train_bbos_plus",
    "word_classes",
]
