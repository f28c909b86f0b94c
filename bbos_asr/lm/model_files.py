"""Opening a model of any format, and saving one in the format that a file name asks for."""

from __future__ import annotations

import os
import re

from bbos_asr.errors import InputError
from bbos_asr.io import openfst
from bbos_asr.io.files import StrPath, open_bytes
from bbos_asr.io.symbols import Symbols
from bbos_asr.lm.fst.arpa2fst import arpa2fst
from bbos_asr.lm.fst.grammar import Grammar
from bbos_asr.lm.fst.tables import kaldi_symbols
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.store import native as store

_ZIP_MAGIC = b"PK\x03\x04"
_FROM_ARPA = "Give the ARPA file that it was built from."
_FROM_IRSTLM = "Convert it with: compile-lm --text=yes MODEL lm.arpa"
_FROM_SPHINX = "Convert it with: pocketsphinx_lm_convert -i MODEL -o lm.arpa -ofmt arpa"
_FOREIGN_MODELS = {  # by how the file starts
    rb"mmap lm ": f"a KenLM binary. {_FROM_ARPA}",
    rb"\0B<Const": f"Kaldi's G.carpa. {_FROM_ARPA}",
    rb"Q?blmtI? ": f"an IRSTLM binary model. {_FROM_IRSTLM}",
    rb"\s*qARPA\s": f"a model that IRSTLM has quantised. {_FROM_ARPA}",
    rb"Trie Language Model": f"a Sphinx binary model. {_FROM_SPHINX}",
    rb"(\x11\0\0\0|\0\0\0\x11)Darpa Trigram LM": f"a Sphinx DMP model. {_FROM_SPHINX}",
    rb"SRILM_BINARY_NGRAM": "an SRILM binary model. Convert it with `ngram -write-lm`.",
}
_FORMAT_OF_NAME = re.compile(r"\.(arpa|fst|pt)(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)


def load_model(path: StrPath, symbols: Symbols | None = None) -> LanguageModel:
    """Open a native model, an ARPA file, or a grammar whose labels `symbols` spell out."""
    with open_bytes(path) as stream:
        start = stream.peek(len(store.MAGIC))
        if start.startswith(store.MAGIC):
            return store.read_store(stream, path)
        if start.startswith((openfst.MAGIC, _ZIP_MAGIC)):
            from bbos_asr.lm.fst.reader import read_grammar

            return read_grammar(stream, path, symbols)
        for magic, explanation in _FOREIGN_MODELS.items():
            if re.match(magic, start):
                raise InputError(f"this is {explanation}", path)
        from bbos_asr.lm.arpa.reader import read_arpa

        return read_arpa(stream, path)


def load_grammar(path: StrPath, symbols: Symbols | None = None) -> Grammar:
    """Open a back-off model as the automaton that a decoder used."""
    model = load_model(path, symbols)
    if isinstance(model, NgramModel):
        return arpa2fst(model)
    if isinstance(model, Grammar):
        return model
    raise InputError("this is no back-off n-gram. Give the first pass's ARPA file or G.fst.", path)


def output_format(path: StrPath) -> str:
    """`arpa`, `fst`, `pt` or `native`. Standard output gets ARPA."""
    found = _FORMAT_OF_NAME.search(os.fspath(path))
    if found and found[1].lower() == "pt" and found[2]:
        raise InputError("torch cannot load a compressed FSA. End the name in .pt.", path)
    return found[1].lower() if found else "arpa" if os.fspath(path) == "-" else "native"


def save_model(
    model: LanguageModel,
    path: StrPath,
    symbols: Symbols | None = None,
    *,
    keep_backoff_symbol: bool = False,
) -> None:
    """Write `*.arpa[.gz]`, `*.fst` (OpenFst), `*.pt` (k2), or else the native store.

    The first three hold back-off n-grams, so any other model goes through `compile_ngrams`.
    A grammar without `symbols` gets a table of its own beside it: `G.words.txt` for `G.fst`.
    """
    kind = output_format(path)
    if keep_backoff_symbol and kind not in ("fst", "pt"):
        raise InputError("only a grammar has a back-off symbol. End the name in .pt.", path)
    if kind == "native":
        store.write_store(model, path)
        return
    from bbos_asr.lm.compile.compiler import compile_grammar, compile_ngrams

    if kind == "arpa":
        from bbos_asr.lm.arpa.writer import write_arpa

        write_arpa(compile_ngrams(model), path)
        return
    from bbos_asr.lm.fst.files import save_grammar

    grammar = compile_grammar(model, symbols or kaldi_symbols(model.vocabulary))
    save_grammar(grammar, path, symbols, for_k2=kind == "pt", keep_backoff=keep_backoff_symbol)
