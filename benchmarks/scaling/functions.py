"""The public functions that no command times alone, on the files that the commands wrote."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from bbos_asr import decode, lm
from bbos_asr.annotate import read_conllu, write_conllu
from bbos_asr.decode.rescoring.k2_engine import import_k2
from bbos_asr.score.comparison import compare
from bbos_asr.text.normalizing import normalize
from bbos_asr.text.transcripts import read_transcripts
from benchmarks.scaling.inputs import OLD_LM, TOKENS, WORDS, Inputs

Call = tuple[str, Callable[[], object]]


def on_text(given: Inputs) -> Iterator[Call]:
    work, sentences = given.work, given.text.read_text().splitlines()
    treebank = read_conllu(given.treebank)
    yield "read_conllu", lambda: read_conllu(given.treebank)
    yield "write_conllu", lambda: write_conllu(treebank, work / "copy.conllu")
    yield "normalize", lambda: normalize(given.prose, work / "spoken.txt")
    yield "train_ngram", lambda: lm.train_ngram(sentences)
    yield "load_model, ARPA", lambda: lm.load_model(work / "kn.arpa")
    yield "load_model, best", lambda: lm.load_model(work / "best.lm")
    yield "load_grammar", lambda: lm.load_grammar(work / "kn.fst")
    kn, best = lm.load_model(work / "kn.arpa"), lm.load_model(work / "best.lm")
    yield "save_model, ARPA", lambda: lm.save_model(kn, work / "copy.arpa")
    yield "perplexity", lambda: lm.perplexity(kn, sentences)
    yield "score_words", lambda: list(lm.score_words(kn, sentences))
    yield "score_sentences, trigram", lambda: lm.score_sentences(kn, sentences)
    yield "score_sentences, best", lambda: lm.score_sentences(best, sentences)
    yield "the same, one sentence", lambda: lm.score_sentences(best, sentences[:1])


def on_speech(given: Inputs, usual: Inputs) -> Iterator[Call]:
    decoder = decode.Decoder(TOKENS, usual.work / "kn.arpa")
    matrices = list(np.load(given.posteriors).values())
    yield "Decoder.decode, one at a time", lambda: list(map(decoder.decode, matrices))
    yield "Decoder.decode_batch", lambda: decoder.decode_batch(matrices)
    yield "Decoder.stream, all as one", lambda: _streamed(decoder, np.concatenate(matrices))
    yield "read_lattices", lambda: list(decode.read_lattices(given.lattices, WORDS))
    yield "the same, lists", lambda: list(decode.read_lattices(given.lists))
    lists = list(decode.read_lattices(given.work / "lists-kn"))
    yield "splice", lambda: [decode.splice(b, decode.Weights(0.3).cost(b.arcs)) for b in lists]
    whole = decode.Lattices.concatenate(list(decode.read_lattices(given.lattices, WORDS)))
    rescorer = decode.Rescorer([usual.work / "kn.arpa"], OLD_LM, WORDS)
    weights = rescorer.completed(decode.Weights(10))
    cost, said = weights.cost(whole.arcs), read_transcripts(given.lattice_references)
    yield "write_lattices", lambda: decode.write_lattices([whole], given.work / "copy.ark", "kaldi")
    yield "Rescorer", lambda: rescorer(whole, weights)
    yield "best_paths", lambda: decode.best_paths(whole, cost).transcripts()
    yield "nbest_paths, 100", lambda: decode.nbest_paths(whole, cost, 100).sentences()
    yield "oracle_paths", lambda: decode.oracle_paths(whole, said)
    yield "timed_words", lambda: decode.timed_words(whole, weights.nats(whole))
    k2, torch = import_k2()
    saved = torch.load(given.work / "converted-k2")
    fsas = k2.Fsa.from_dict({name: saved[name] for name in ("arcs", "aux_labels", "lm_scores")})
    yield "rescore_fsas", lambda: decode.rescore_fsas(fsas, rescorer, weights)
    heard = {name: given.work / f"lists-{name}/hyp.txt" for name in ("kn", "best")}
    yield "compare", lambda: compare(given.list_references, heard).table.render()


def _streamed(decoder: decode.Decoder, matrix: np.ndarray) -> list[str]:
    """Half a second at a time, with a partial result after each."""
    stream, last_words = decoder.stream(), []
    for first in range(0, len(matrix), 25):
        stream.feed(matrix[first : first + 25])
        last_words.append(stream.partial[-80:])
    return [*last_words, stream.finish().text]
