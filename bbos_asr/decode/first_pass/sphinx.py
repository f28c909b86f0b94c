"""A first pass that needs no set-up: pocketsphinx's English model, with one of our LMs."""

from __future__ import annotations

import functools
import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from bbos_asr.data.folders import Manifests, first_channel
from bbos_asr.data.kaldi import read_speech
from bbos_asr.data.text import write_lines
from bbos_asr.decode.first_pass import sphinx_worker
from bbos_asr.decode.formats.conversion import slf_files
from bbos_asr.decode.formats.slf import read_slf
from bbos_asr.decode.formats.slf_writer import slf_name
from bbos_asr.decode.lattice.lattices import ACOUSTIC, GRAPH, LM, Lattices
from bbos_asr.decode.lattice.symbol_table import SymbolTable
from bbos_asr.decode.lattice.weights import Weights
from bbos_asr.decode.rescoring.rescorer import Rescorer
from bbos_asr.decode.search.paths import best_paths, prune
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.io.result_folder import compressed, result_folder
from bbos_asr.io.scratch import scratch_folder
from bbos_asr.lm.compile.compiler import compile_ngrams
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.model_files import load_model, save_model
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.vocabulary import RESERVED
from bbos_asr.parallel import Workers
from bbos_asr.progress import track

log = logging.getLogger(__name__)

LM_WEIGHT, WORD_PENALTY = 9.5, 0.07  # what pocketsphinx's own lattice search uses
LATTICE_BEAM = 8.0
MAX_UTTERANCE_SECONDS = 300
_SHARD_UTTERANCES = _BATCH_UTTERANCES = 16


def decode(
    speech: StrPath,
    lm: StrPath | LanguageModel,
    output: StrPath,
    *,
    lattice_beam: float = LATTICE_BEAM,
    workers: Workers | None = None,
) -> dict[str, list[str]]:
    """Decode speech into a folder of SLF lattices with `hyp.txt`, and return the hypotheses.

    The lattices keep exact LM costs apart from the rest, so rescoring needs no `old_lm`.

    Args:
        speech: lhotse manifests, or a Kaldi data folder.
        lm: the model. One that is no back-off n-gram is compiled for the search.
        output: the folder to write. Workers on other machines must see it, and the audio.
        lattice_beam: paths that are less likely than the best by more nats than this are dropped.
    """
    if not lattice_beam > 0:
        raise InputError("the lattice beam must be above 0.")
    names, shards = _shards(read_speech(speech), speech)
    model = lm if isinstance(lm, LanguageModel) else load_model(lm)
    workers = workers or Workers()
    workers = replace(workers, jobs=min(workers.jobs, len(shards)))
    hypotheses: dict[str, list[str]] = {}
    with (
        result_folder(output) as folder,
        scratch_folder(Path(output).resolve(), "search", output) as scratch,
    ):
        _write_search_files(model, scratch)
        decoded = workers.map(functools.partial(sphinx_worker.decode_shard, scratch), shards)
        raw = zip(names, track(chain.from_iterable(decoded), "Decoding", len(names)), strict=True)
        for batch in _batches(raw, scratch / "raw.slf"):
            lattices, best = _with_lm_costs(batch, model, lattice_beam)
            hypotheses |= best
            for name, content in compressed(slf_files(lattices)).items():
                folder.append(name, content)
        hypotheses = dict(sorted(hypotheses.items()))
        write_lines(
            (" ".join([name, *words]) for name, words in hypotheses.items()), folder.path("hyp.txt")
        )
    if silent := [name for name, words in hypotheses.items() if not words]:
        log.warning("no word was heard in %d utterances, such as %s.", len(silent), silent[0])
    return hypotheses


def _shards(speech: Manifests, path: StrPath) -> tuple[list[str], list[sphinx_worker.Shard]]:
    """The utterances' ids in the order of decoding. A shard reads its recording once."""
    recordings = {recording.id: recording for recording in speech["recordings"]}
    by_source = defaultdict(list)
    for segment in speech["supervisions"]:
        slf_name(segment.id)  # refuses an id that is too long before any work is done
        if segment.duration > MAX_UTTERANCE_SECONDS:
            limit = f"{segment.id} is longer than the {MAX_UTTERANCE_SECONDS} s that are decoded"
            raise InputError(f"{limit} at once. Cut it with a `segments` file.", path)
        channel = first_channel(segment)
        source = next(s for s in recordings[segment.recording_id].sources if channel in s.channels)
        by_source[source.type, source.source, source.channels.index(channel)].append(segment)
    names, shards = [], []
    for place, segments in by_source.items():
        names += [segment.id for segment in segments]
        spans = [(segment.start, segment.duration) for segment in segments]
        for first in range(0, len(spans), _SHARD_UTTERANCES):
            shards.append(sphinx_worker.Shard(*place, spans[first : first + _SHARD_UTTERANCES]))
    return names, shards


def _write_search_files(model: LanguageModel, folder: Path) -> None:
    words = model.vocabulary.words[len(RESERVED) :]
    lexicon = sphinx_worker.pronunciations(words)
    if not lexicon:
        raise InputError(
            "pocketsphinx's English lexicon has none of the LM's words. "
            "Decode with your own recogniser, and give its lattices to `rescore`."
        )
    if mute := [word for word in words if word not in lexicon]:
        message = "%d of the LM's %d words have no pronunciation and cannot be heard, such as %s."
        log.warning(message, len(mute), len(words), ", ".join(mute[:: len(mute) // 3 + 1]))
    write_lines(sphinx_worker.lexicon_lines(lexicon), folder / sphinx_worker.LEXICON_FILE)
    if isinstance(model, NgramModel) and model.order > sphinx_worker.MAX_ORDER:
        model = compile_ngrams(model, sphinx_worker.MAX_ORDER)
    save_model(model, folder / sphinx_worker.LM_FILE)


def _batches(raw: Iterator[tuple[str, bytes]], scratch: Path) -> Iterator[Lattices]:
    table = SymbolTable()

    def read(name: str, text: bytes) -> Lattices:
        scratch.write_bytes(text)
        return replace(read_slf(str(scratch), table), ids=[name])

    while batch := [read(*pair) for pair in islice(raw, _BATCH_UTTERANCES)]:
        yield Lattices.concatenate(batch)


def _with_lm_costs(
    raw: Lattices, model: LanguageModel, beam: float
) -> tuple[Lattices, dict[str, list[str]]]:
    """Pruned lattices and their best paths. pocketsphinx leaves the LM's costs out of its own."""
    scored, _ = Rescorer([model], beam=2 * beam)(raw, Weights(LM_WEIGHT, WORD_PENALTY, {"lm1": 1}))
    costs, weights = scored.arcs.costs, Weights(LM_WEIGHT, WORD_PENALTY)
    scored = scored.with_costs({ACOUSTIC: costs[ACOUSTIC], GRAPH: costs[GRAPH], LM: costs["lm1"]})
    pruned = weights.attached_to(prune(scored, weights.nats(scored), beam))
    return pruned, best_paths(pruned, weights.cost(pruned.arcs)).transcripts()
