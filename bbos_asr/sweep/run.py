"""From a text to a folder with the paper's tables."""

from __future__ import annotations

from bbos_asr.annotate import Treebank
from bbos_asr.errors import require
from bbos_asr.io.files import StrPath
from bbos_asr.io.result_folder import result_folder
from bbos_asr.lm.bbos.bins import MAX_BIN_NGRAMS
from bbos_asr.lm.bbos.metrics import METRICS
from bbos_asr.lm.bbos.ontology_files import OntologySource
from bbos_asr.lm.bbos.published import checked_distances, read_inputs
from bbos_asr.lm.corpus import Text, read_corpus, read_on
from bbos_asr.lm.mixture import Optimiser
from bbos_asr.lm.vocabulary import Vocabulary
from bbos_asr.parallel import Workers
from bbos_asr.sweep import report
from bbos_asr.sweep.mixtures import SHUFFLED, try_mixtures
from bbos_asr.sweep.word_errors import Recognition, recognise
from bbos_asr.tables import SUFFIXES, Table
from bbos_asr.text.normalizer import Normalize


def sweep(
    text: StrPath | Treebank,
    dev: Text | None,
    output: StrPath,
    order: int = 3,
    *,
    test: Text | None = None,
    recognition: Recognition | None = None,
    vocabulary: Vocabulary | None = None,
    normalize: Normalize = "auto",
    ontology: OntologySource = None,
    max_distance: int = 5,
    optimiser: Optimiser = "powell",
    max_bin_ngrams: int = MAX_BIN_NGRAMS,
    workers: Workers | None = None,
) -> list[Table]:
    """Try every subset of bins under every metric, and write and return the paper's tables.

    Perplexities are on `test`, or on `dev` if there is none. Table II needs `recognition`. The
    other arguments are as in `train_bbos`.
    """
    workers = workers or Workers()
    checked_distances(None, max_distance)
    require("matplotlib", "ontology")
    tests = [] if test is None else [read_corpus(test)]
    if recognition:
        recognition.check()
    lattices = [recognition.source, recognition.tune.source] if recognition else []
    with result_folder(output, last="table1.txt", inputs=lattices) as folder:
        _, links, held_out = read_inputs(
            text, dev, order, vocabulary, normalize, ontology, None, workers
        )
        texts = [held_out, *(read_on(corpus, links.vocabulary) for corpus in tests)]
        trials = try_mixtures(
            links,
            texts,
            order,
            max_distance,
            optimiser,
            max_bin_ngrams,
            workers,
            bool(recognition),
        )
        note = (
            f"Perplexity on {'test' if tests else 'dev'}, with OOVs scored; order {order}; "
            f"{len(links.vocabulary):,} words; weights by {optimiser} on dev."
        )
        tables = [report.table_one(trials, note)]
        if recognition:
            results = recognise(trials, recognition, workers)
            tables.append(report.table_two(results, note))
            for trial, *_, hypotheses in results:
                name = "-".join([trial.name.lower(), *map(str, trial.bins)])
                folder.path(f"hyp/{name}.txt").write_bytes(hypotheses)
        for number, table in enumerate(tables, 1):
            for suffix in SUFFIXES:
                table.save(folder.path(f"table{number}{suffix}"))
        real = [trial for metric in METRICS for trial in trials.mixtures[metric]]
        for name, listed in (("mixtures", real), (SHUFFLED, trials.mixtures[SHUFFLED])):
            for suffix in (".csv", ".json"):
                report.every_mixture(listed, note).save(folder.path(name + suffix))
        report.plot(trials, folder.path("sweep.png"))
    return tables
