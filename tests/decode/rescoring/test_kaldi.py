"""Real lattices, against Kaldi's own programs."""

import io
import subprocess

import numpy as np
import pytest

from bbos_asr.decode import Weights, best_paths, list_entries, nbest_paths, timed_words
from bbos_asr.io.symbols import read_symbols
from tests.decode.toys import count_errors, edit_distance, read_all, read_hypotheses, unigram
from tests.oracles import SEARCH_PATH

TEN = Weights(10)


@pytest.fixture(scope="session")
def kaldi(oracle):
    oracle("lattice-copy", "--help")

    def run(line):
        command = ["bash", "-o", "pipefail", "-ec", line]
        done = subprocess.run(command, env={"PATH": SEARCH_PATH}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def spelt(text, words):
    spelling = {str(label): word for word, label in read_symbols(words).items()}
    rows = [line.split() for line in text.splitlines()]
    return {row[0]: [spelling[label] for label in row[1:]] for row in rows}


def ranked_costs(lattices, weights=TEN, n=5):
    cost = weights.cost(lattices.arcs)
    return nbest_paths(lattices, cost, n).total(cost)


def rescored_by_kaldi(kaldi, folder, archive, words, old, new):
    ids = read_symbols(words)
    (folder / "new.int").write_text(
        "".join(
            "\t".join([f[0], " ".join(str(ids[w]) for w in f[1].split()), *f[2:]]) + "\n"
            if len(f := line.rstrip("\n").split("\t")) > 1
            else line
            for line in io.StringIO(new.read_text())
        )
    )
    kaldi(
        f"cd {folder}; gzip -cdf {old} |"
        f" arpa2fst --disambig-symbol=#0 --read-symbol-table={words} - G.fst;"
        " fstproject --project_type=output G.fst old.fst;"
        f" arpa-to-const-arpa --bos-symbol={ids['<s>']} --eos-symbol={ids['</s>']}"
        f" --unk-symbol={ids['<UNK>']} new.int new.carpa;"
        f" lattice-lmrescore --lm-scale=-1 ark:{archive} old.fst ark:- |"
        " lattice-lmrescore-const-arpa ark:- new.carpa ark:rescored.ark"
    )
    return folder / "rescored.ark"


@pytest.fixture(scope="session")
def expected(kaldi, speech, archive, trigram, tmp_path_factory):
    old, words = speech / "first-pass.arpa.gz", speech / "words.txt"
    return rescored_by_kaldi(kaldi, tmp_path_factory.mktemp("kaldi"), archive, words, old, trigram)


def test_rescoring_equals_kaldis(bbos, kaldi, speech, archive, trigram, expected, engine, tmp_path):
    words = speech / "words.txt"
    old = speech / "first-pass.arpa.gz" if engine == "native" else expected.with_name("G.fst")
    models = "--words", words, "--old-lm", old, "--lm", trigram, "--engine", engine
    bbos("rescore", archive, *models, "--grid", "-o", tmp_path)
    ours = f"'ark:gunzip -c {tmp_path}/lat.1.gz|'"
    for weight, penalty, name in [(10, 0, "hyp.txt"), (14, 0.5, "penalty_0.5/14.txt")]:
        for lattices in (f"ark:{expected}", ours):
            best = kaldi(
                f"lattice-scale --inv-acoustic-scale={weight} {lattices} ark:- |"
                f" lattice-add-penalty --word-ins-penalty={penalty} ark:- ark:- |"
                " lattice-best-path ark:- ark,t:-"
            )
            assert read_hypotheses(tmp_path / name) == spelt(best, words)
    assert len(list(tmp_path.glob("penalty_*/*.txt"))) == 33
    found, wanted = (ranked_costs(read_all(each, words)) for each in (tmp_path, expected))
    assert found == pytest.approx(wanted, abs=0.1)

    alignments = "lattice-best-path --acoustic-scale=0.1 {} ark:/dev/null ark,t:-"
    assert kaldi(alignments.format(ours)) == kaldi(alignments.format(f"ark:{expected}"))


def test_a_trigram_is_removed_by_its_cheapest_path(bbos, kaldi, speech, trigram, tmp_path):
    """Witten-Bell's back-off often beats its own n-grams, so G's paths must be determinised."""
    words, dev, old = speech / "words.txt", tmp_path / "dev.ark", tmp_path / "old.arpa"
    kaldi(f"lattice-prune --beam=40 'ark:gunzip -c {speech}/dev/lat.1.gz|' ark:{dev}")
    random = np.random.default_rng(0)
    old.write_text(
        "".join(
            "\t".join([f"{float(f[0]) - 2 * random.random():.4f}", *f[1:]]) if len(f) > 1 else f[0]
            for f in (line.split("\t") for line in io.StringIO(trigram.read_text()))
        )
    )
    wanted = read_all(rescored_by_kaldi(kaldi, tmp_path, dev, words, old, trigram), words)
    models = "--old-lm", old, "--trust-old-lm", "--lm", trigram
    bbos("rescore", dev, "--words", words, *models, "-o", tmp_path / "o")
    assert ranked_costs(read_all(tmp_path / "o", words)) == pytest.approx(
        ranked_costs(wanted), abs=0.1
    )


@pytest.fixture(scope="session")
def small_vocabulary(bbos, shared, scratch):
    """A trigram that lacks many of the lattices' words."""
    text, path = shared / "novels/small.txt.gz", scratch / "5k.arpa"
    bbos("train", "kn", text, "--vocab-size", 5000, "-o", path)
    path.write_text(path.read_text().replace("<unk>", "<UNK>"))
    return path


def test_words_that_the_lm_lacks_do_not_get_its_whole_unknown_word(
    bbos, kaldi, speech, small_vocabulary, tmp_path
):
    """Composing with G, as steps/lmrescore.sh does in mode 3, drops their paths."""
    words, dev, old = speech / "words.txt", speech / "dev", speech / "first-pass.arpa.gz"
    to_fst = f"arpa2fst --disambig-symbol=#0 --read-symbol-table={words}"
    composed = kaldi(
        f"cd {tmp_path}; gzip -cd {old} | {to_fst} - - | fstproject --project_type=output >old.fst;"
        f" {to_fst} {small_vocabulary} new.fst; gzip -cd {dev}/lat.1.gz |"
        " lattice-lmrescore --lm-scale=-1 ark:- old.fst ark:- |"
        f" lattice-compose --phi-label={read_symbols(words)['#0']} ark:- new.fst ark:- |"
        " lattice-best-path --acoustic-scale=0.1 ark:- ark,t:-"
    )
    common, errors = (dev, "--words", words, "--old-lm", old, "--lm", small_vocabulary), []
    for options in (["--weight", "oov=0"], [], ["--refuse-oov"]):
        result = bbos("rescore", *common, *options, "--no-lattices", "-o", tmp_path / "out")
        errors.append(count_errors(tmp_path / "out/hyp.txt", dev / "ref.txt"))
    ours, theirs = read_hypotheses(tmp_path / "out/hyp.txt"), spelt(composed, words)
    assert len(theirs) == 17 and theirs.items() <= ours.items()
    assert "Warning: The paths through" in result.stderr
    whole_share, default, refused = errors
    assert default < refused < whole_share


def test_const_arpa_forgets_the_history_at_a_word_that_it_lacks(bbos, kaldi, here):
    """We go on from the unknown word, as KenLM does, and as Kaldi does after `<UNK>` itself."""
    bigram = unigram(A=-1, unk=-2).replace("\n\n\\1", "\nngram 2=1\n\n\\1")
    bigram = bigram.replace("\\end", "\\2-grams:\n-0.25\t<unk> A\n\n\\end")
    labels = ["<eps>", "A", "X", "<UNK>", "#0", "<s>", "</s>"]
    paths = "".join(f"{labels[i]}\n0 1 {i} 1,0,\n1 2 1 1,0,\n2\n\n" for i in (2, 3))
    folder = here({"new": bigram.replace("<unk>", "<UNK>"), "ark": paths})
    here({"words.txt": "".join(f"{word} {i}\n" for i, word in enumerate(labels))})
    here({"old": unigram(**{"A": -1, "X": -1, "<UNK>": -1})})
    models = (folder / name for name in ("ark", "words.txt", "old", "new"))
    theirs = ranked_costs(read_all(rescored_by_kaldi(kaldi, folder, *models), "words.txt"))
    options = "--old-lm", "old", "--lm", "new", "--weight", "oov=0"
    bbos("rescore", "ark", "--words", "words.txt", *options, "-o", "out")
    ours = ranked_costs(read_all("out", None))
    assert ours == pytest.approx([theirs[1], theirs[1]], abs=1e-3)
    assert theirs[0] - theirs[1] == pytest.approx(10 * 0.75 * np.log(10), abs=1e-3)


@pytest.mark.usefixtures("shared")  # the counts are those of its lattices
def test_a_trigram_corrects_the_first_pass(bbos, speech, trigram, engine, tmp_path):
    test, common = speech / "test", ["--words", speech / "words.txt", "--engine", engine]
    bbos("rescore", test, *common, "--lm-weight", 10, "--word-penalty", 0, "-o", tmp_path)
    assert count_errors(tmp_path / "hyp.txt", test / "ref.txt") == 992
    models = "--old-lm", speech / "first-pass.arpa.gz", "--lm", trigram
    bbos("rescore", test, *common, *models, "--lm-weight", 10, "-o", tmp_path)
    assert count_errors(tmp_path / "hyp.txt", test / "ref.txt") == pytest.approx(965, abs=3)


def test_every_kind_of_archive_reads_and_writes(bbos, kaldi, speech, tmp_path):
    words, source = speech / "words.txt", tmp_path / "source.ark"
    kaldi(f"lattice-prune --beam=30 'ark:gunzip -c {speech}/dev/lat.1.gz|' ark:{source}")
    original = read_all(source, words)

    def assert_unchanged(lattices):
        assert lattices.ids == original.ids
        assert ranked_costs(lattices) == pytest.approx(ranked_costs(original), rel=1e-5)
        paths = [best_paths(each, TEN.cost(each.arcs)) for each in (lattices, original)]
        assert paths[0].sentences() == paths[1].sentences()
        assert np.array_equal(*(each.as_lists().frame_ids() for each in paths))

    for text in ("", ",t"):
        for compact in (True, False):
            theirs, ours = tmp_path / "theirs", tmp_path / "ours"
            flag = f"--write-compact={str(compact).lower()}"
            kaldi(f"lattice-copy {flag} ark:{source} ark{text},scp:{theirs},{theirs}.scp")
            for name in (theirs, f"scp:{theirs}.scp", f"{theirs}.scp", f"ark:cat {theirs} |"):
                assert_unchanged(read_all(name, words))
            form = [
                "--to",
                "kaldi-text" if text else "kaldi",
                "--compact" if compact else "--no-compact",
            ]
            bbos("convert", source, *form, "-o", f"ark,scp:{ours},{ours}.scp")
            for name in (f"ark:{ours}", f"scp:{ours}.scp"):
                kaldi(f"lattice-copy {name} ark:{tmp_path}/copy")
                assert_unchanged(read_all(tmp_path / "copy", words))


@pytest.fixture(scope="session")
def determinised(kaldi, speech, tmp_path_factory):
    """As Kaldi's decoders leave lattices: one path a word sequence, with words not aligned."""
    folder = tmp_path_factory.mktemp("determinised")
    kaldi(
        f"gzip -cd {speech}/dev/lat.1.gz |"
        " lattice-determinize-pruned --acoustic-scale=0.1 --beam=100 ark:- ark:- |"
        f" gzip >{folder}/lat.1.gz"
    )
    return folder


def test_nbest_lists_equal_kaldis_and_both_of_its_forms_are_read(
    bbos, kaldi, speech, determinised, tmp_path
):
    words, dev = speech / "words.txt", determinised
    kaldi(
        f"cd {tmp_path}; mkdir linear;"
        f" lattice-to-nbest --acoustic-scale=0.1 --n=100 'ark:gunzip -c {dev}/lat.1.gz|' ark:lists;"
        " cd linear; nbest-to-linear ark:../lists ark:ali ark,t:words ark,t:lmwt ark,t:acwt"
    )
    for to, name in (("nbest", "ours.tsv"), ("kaldi", "ours.ark")):
        bbos("convert", dev, "--words", words, "--to", to, "-n", 100, "-o", tmp_path / name)
    ours = read_all(tmp_path / "ours.tsv")
    entries = list_entries(ours)
    assert len({*zip(entries.owner, map(tuple, entries.sentences()), strict=True)}) == len(
        entries.owner
    )
    for name in ("lists", "linear", "ours.ark"):
        theirs = read_all(tmp_path / name, words)
        assert theirs.are_lists and theirs.ids == ours.ids and theirs.origin.lm_weight == 10
        costs = list_entries(theirs).total(TEN.cost(theirs.arcs))
        assert costs == pytest.approx(entries.total(TEN.cost(ours.arcs)), rel=1e-5)


def test_oracle_mbr_and_ctm_equal_kaldis(bbos, kaldi, speech, determinised, tmp_path):
    words, dev = speech / "words.txt", speech / "dev"
    options = "--mbr", "--oracle", dev / "ref.txt", "--no-lattices"
    bbos("rescore", dev, "--words", words, *options, "-o", tmp_path)
    ids, said = read_symbols(words), read_hypotheses(dev / "ref.txt")
    numbered = {name: [str(ids.get(word, ids["#0"])) for word in said[name]] for name in said}
    (tmp_path / "ref").write_text("".join(f"{n} {' '.join(w)}\n" for n, w in numbered.items()))
    lattices = f"'ark:gunzip -c {dev}/lat.1.gz|'"
    oracle = spelt(kaldi(f"lattice-oracle {lattices} ark:{tmp_path}/ref ark,t:-"), words)
    errors = sum(edit_distance(said[name], oracle[name]) for name in said)
    assert count_errors(tmp_path / "oracle.txt", dev / "ref.txt") == errors

    least_risk = kaldi(f"lattice-mbr-decode --acoustic-scale=0.1 {lattices} ark,t:-")
    ours, theirs = read_hypotheses(tmp_path / "hyp.txt"), spelt(least_risk, words)
    same = {name for name in theirs if ours[name] == theirs[name]}
    assert len(same) >= len(theirs) - 1  # rounding settles ties in the alignment
    read = read_all(dev, words)
    timed = timed_words(read, TEN.nats(read))
    ctm = kaldi(f"lattice-to-ctm-conf --acoustic-scale=0.1 {lattices} -")
    confidences = (
        [word.confidence for name in timed if name in same for word in timed[name]],
        [float(row[5]) for row in map(str.split, ctm.splitlines()) if row[0] in same],
    )
    assert np.isclose(*confidences, atol=0.02).mean() > 0.98
    options = "--words", words, "--ctm", "--frame-shift", 0.01, "-o", tmp_path
    assert "lattice-align-words" in bbos("rescore", determinised, *options, fails=True).stderr


@pytest.mark.parametrize(
    ("slf", "archive", "words"),
    [
        ("ami/*.lat.gz", "ami/kaldi-words.txt.gz", None),
        ("theanolm/lattice.slf", "theanolm/lattice.lat", "theanolm/words.txt"),
    ],
)
def test_slf_and_kaldi_text_give_the_same_best_paths(bbos, shared, slf, archive, words, tmp_path):
    root, weights = shared / "lattices", ["--lm-weight", 1, "--word-penalty", 0]
    (tmp_path / "slf").mkdir()
    for path in root.glob(slf):
        (tmp_path / "slf" / path.name).symlink_to(path)
    bbos("rescore", tmp_path / "slf", *weights, "-o", tmp_path / "a")
    table = ["--words", root / words] if words else []
    bbos("rescore", root / archive, *table, *weights, "-o", tmp_path / "b")
    first, second = (read_hypotheses(tmp_path / name / "hyp.txt") for name in "ab")
    assert list(first.values()) == list(second.values()) and any(first.values())
    assert words or first.keys() == second.keys()
