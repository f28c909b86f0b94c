"""The scripts in local/, in an egs folder with speech and Kaldi's own programs.

The recogniser is trained and tested on the same few recordings, and the new LM has seen their
words. So this shows that the pieces fit, and says nothing of how good a model is.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bbos_asr.io.symbols import read_symbols, write_symbols
from bbos_asr.text.transcripts import read_transcripts
from tests.conftest import lacking
from tests.oracles import SEARCH_PATH, find_program

HERE = Path(__file__).parent
RESCORE = "local/bbos_lmrescore.sh {} data/lang_test_old data/lang_test_new data/speech {}"


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def write_lang(lang, words):
    """A lang folder in which letters are the phones, with optional silence between words."""
    spellings = {word: list(word) for word in words} | {"<UNK>": ["SPN"], "!SIL": ["SIL"]}
    phones = sorted({phone for spelling in spellings.values() for phone in spelling})
    symbols = {w: i for i, w in enumerate(["<eps>", *sorted(spellings), "#0", "<s>", "</s>"])}
    write_symbols(symbols, lang / "words.txt")
    write_symbols({p: i for i, p in enumerate(["<eps>", *phones, "#0", "#1"])}, lang / "phones.txt")
    write_lines(lang / "phones/disambig.int", [len(phones) + 1, len(phones) + 2])

    arcs = ["0 1 <eps> <eps> 0.7", "0 1 SIL <eps> 0.7", "1 1 #0 #0"]
    for word, spelling in spellings.items():
        states = [1, *range(len(arcs), len(arcs) + len(spelling)), 0]
        for i, phone in enumerate([*spelling, "#1"]):
            arcs.append(f"{states[i]} {states[i + 1]} {phone} {'<eps>' if i else word}")
    write_lines(lang / "lexicon.fst.txt", [*arcs, "1"])
    hmm = [
        f"<State> {s} <PdfClass> {s} <Transition> {s} 0.7 <Transition> {s + 1} 0.3 </State>"
        for s in range(3)
    ]
    header = "<Topology> <TopologyEntry> <ForPhones>", *range(1, len(phones) + 1), "</ForPhones>"
    write_lines(lang / "topo", [*header, *hmm, "<State> 3 </State> </TopologyEntry> </Topology>"])
    return symbols


class Egs:
    def __init__(self, folder):
        self.folder = folder

    def __truediv__(self, name):
        return self.folder / name

    def run(self, line, fails=False):
        command = ["bash", "-o", "pipefail", "-ec", line]
        environment = os.environ | {"PATH": SEARCH_PATH}
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True)
        assert bool(done.returncode) == fails, done.stderr.decode()
        return (done.stderr if fails else done.stdout).decode()

    def best_paths(self, lattices, weight, penalty):
        """What Kaldi's scoring loop finds in the lattices that a command prints."""
        words = list(read_symbols(self / "data/lang/words.txt"))
        text = self.run(
            f"{lattices} | lattice-scale --inv-acoustic-scale={weight} ark:- ark:- | "
            f"lattice-add-penalty --word-ins-penalty={penalty} ark:- ark:- | "
            "lattice-best-path ark:- ark,t:-"
        )
        lines = map(str.split, text.splitlines())
        return {key: [words[int(label)] for label in labels] for key, *labels in lines}


@pytest.fixture(scope="module")
def egs(any_data, library, tmp_path_factory):
    """An egs folder after a first pass with our bigram, and rescoring with our trigram."""
    find_program("gmm-init-mono") or lacking("Kaldi")
    egs, soundfile = Egs(tmp_path_factory.mktemp("s5")), library("soundfile")
    shutil.copytree(HERE.parents[1] / "local", egs / "local")
    write_lines(egs / "path.sh", [f'export PATH="$PATH:{HERE}:{Path(sys.executable).parent}"'])
    write_lines(egs / "local/wer_output_filter", ["#!/bin/sh", "sed 's/<UNK>//g'"])
    (egs / "local/wer_output_filter").chmod(0o755)

    text = read_transcripts(any_data / "speech/text")
    labels = write_lang(egs / "data/lang", {word for words in text.values() for word in words})
    tables = {
        "text": lambda key: text[key],
        "text.int": lambda key: [str(labels[word]) for word in text[key]],
        "utt2spk": lambda key: [f"reader{key.split('-')[0]}"],
        "wav.scp": lambda key: [f"{key}.wav"],
    }
    for name, fields in tables.items():
        write_lines(egs / "data/speech" / name, (" ".join([key, *fields(key)]) for key in text))
    for key in text:
        audio = any_data / f"speech/audio/{key}.flac"
        soundfile.write(egs / f"{key}.wav", *soundfile.read(audio))
    shutil.copy(any_data / "novels/dev.txt", egs / "novels.txt")

    egs.run(f"""
        local/bbos_train_lm.sh --model wb --order 2 novels.txt data/lang data/lm_old
        local/bbos_format_lm.sh data/lang data/lm_old/lm.bbos data/lang_test_old
        '{HERE}/first_pass.sh'
        local/bbos_train_lm.sh data/speech data/lang data/lm_new
        local/bbos_format_lm.sh data/lang_test_old data/lm_new/lm.bbos data/lang_test_new
        {RESCORE.format("--cmd 'run.pl --mem 1G' --mode 4", "exp/decode exp/rescored")}
    """)
    return egs


@pytest.mark.parametrize(("weight", "penalty"), [(7, 0.0), (12, 0.5), (17, 1.0)])
def test_the_best_paths_are_kaldis(egs, weight, penalty):
    phi = read_symbols(egs / "data/lang/words.txt")["#0"]
    old = "'fstproject --project_type=output data/lang_test_old/G.fst |'"
    exact = (
        f"zcat exp/decode/lat.*.gz | lattice-lmrescore --lm-scale=-1 ark:- {old} ark:- | "
        f"lattice-compose --phi-label={phi} ark:- data/lang_test_new/G.fst ark:-"
    )
    expected = egs.best_paths(exact, weight, penalty)
    assert expected.keys() == read_transcripts(egs / "data/speech/text").keys()
    assert egs.best_paths("zcat exp/rescored/lat.*.gz", weight, penalty) == expected
    hypotheses = f"exp/rescored/scoring_kaldi/penalty_{penalty}/{weight}.txt"
    filtered = {key: [w for w in words if w != "<UNK>"] for key, words in expected.items()}
    assert read_transcripts(egs / hypotheses) == filtered
    wer = egs.run(f"compute-wer --mode=present ark:data/speech/text ark:{hypotheses}")
    assert (egs / f"exp/rescored/wer_{weight}_{penalty}").read_text() == wer


def test_words_that_the_new_grammar_lacks_lose_their_paths_as_in_mode_3(egs):
    phi = read_symbols(egs / "data/lang/words.txt")["#0"]
    old = "'fstproject --project_type=output data/lang_test_old/G.fst |'"
    warnings = egs.run("""
        . ./path.sh
        most_words=$(($(wc -l <data/lang/words.txt) * 9 / 10))
        bbos-asr train kn data/speech --vocab-size $most_words -o few.arpa
        local/bbos_format_lm.sh data/lang few.arpa data/lang_few
        local/bbos_lmrescore.sh --skip-scoring true data/lang_{test_old,few} data/speech \\
            exp/decode exp/few 2>&1
    """)
    expected = egs.best_paths(
        f"zcat exp/decode/lat.*.gz | lattice-lmrescore --lm-scale=-1 ark:- {old} ark:- | "
        f"lattice-compose --phi-label={phi} ark:- data/lang_few/G.fst ark:-",
        *(10, 0),
    )
    assert expected and expected.items() <= egs.best_paths("zcat exp/few/lat.*", 10, 0).items()
    assert "that the LM lacks are dropped" in warnings


@pytest.mark.usefixtures("shared")  # the demo's lattices are too thin to tell
def test_a_pruned_copy_of_the_old_grammar_is_refused(egs):
    """These graph costs also hold pauses and HMM transitions."""
    egs.run("""
        local/bbos_format_lm.sh --max-ngrams 1500 data/lang data/lm_old/lm.bbos data/lang_pruned
    """)
    line = "local/bbos_lmrescore.sh {} data/lang_{{pruned,test_new}} data/speech exp/decode exp/x"
    assert "--trust-old-lm" in egs.run(line.format(""), fails=True)
    egs.run(line.format("--trust-old-lm true --keep-oov true --skip-scoring true"))


def test_best_wer_is_the_grids_lowest_and_beats_the_first_pass(egs):
    lines = {path: path.read_text().split("\n")[0] for path in (egs / "exp/rescored").glob("wer_*")}
    errors = [int(line.split()[3]) for line in lines.values()]
    line, name = (egs / "exp/rescored/scoring_kaldi/best_wer").read_text().strip().rsplit(" ", 1)
    assert (len(lines), lines[egs / name], int(line.split()[3])) == (33, line, min(errors))
    details = egs / "exp/rescored/scoring_kaldi/wer_details"
    weight, penalty = ((details / name).read_text().strip() for name in ("lmwt", "wip"))
    assert name.endswith(f"wer_{weight}_{penalty}")
    speaker = (egs / "data/speech/utt2spk").read_text().split()[1]
    assert speaker in (details / "per_spk").read_text()
    first_pass = egs.run(
        "zcat exp/decode/lat.*.gz | lattice-best-path --acoustic-scale=0.1 ark:- ark,t:- | "
        "compute-wer ark:data/speech/text.int ark:-"
    )
    assert min(errors) < int(first_pass.split()[3])


def test_kaldi_can_go_on_with_the_alignments(egs):
    frames = egs.run(
        "zcat exp/rescored/lat.{1,2}.gz | lattice-best-path ark:- ark:/dev/null ark:- | "
        "ali-to-phones --per-frame exp/final.mdl ark:- ark,t:- | awk '{print $1, NF - 1}' | sort"
    )
    assert frames.split() == egs.run("feat-to-len scp:exp/feats.scp ark,t:- | sort").split()
    assert (egs / "exp/rescored/num_jobs").read_text() == "2\n"


def test_every_job_goes_through_cmd(egs):
    submitted = (egs / "submitted").read_text()
    assert "--mem 1G JOB=1:2 exp/rescored/log/rescorelm.JOB.log bbos-asr rescore" in submitted
    assert all(f"bbos-asr {name}" in submitted for name in ("train", "compile", "score"))


def test_a_whole_model_and_another_grid_replace_an_earlier_result(egs):
    shutil.copytree(egs / "exp/rescored", egs / "exp/again")
    grid = "--scoring-opts '--min-lmwt 12 --max-lmwt 12 --word-ins-penalty 0.5'"
    egs.run(RESCORE.format(f"--lm data/lm_new/lm.bbos {grid}", "exp/decode exp/again"))
    (wer,) = (egs / "exp/again").glob("wer_*")
    assert wer.read_text() == (egs / "exp/rescored/wer_12_0.5").read_text()


def test_the_grammar_beside_a_const_arpa_is_not_taken_for_it(egs):
    egs.run("""
        cp -r data/lang_test_old data/lang_big
        touch data/lang_big/G.carpa
        cp -r exp/decode exp/big
        . ./path.sh
        run.pl JOB=1:2 exp/big/log/rescorelm.JOB.log true lattice-lmrescore-const-arpa
    """)
    rescore = "local/bbos_lmrescore.sh data/{} data/{} data/speech exp/{} exp/wrong".format
    assert "as --lm" in egs.run(rescore("lang_test_old", "lang_big", "decode"), fails=True)
    assert "first pass's" in egs.run(rescore("lang_big", "lang_test_new", "big"), fails=True)


def test_skip_scoring_writes_only_lattices(egs):
    egs.run(RESCORE.format("--skip-scoring true", "exp/decode exp/bare"))
    names = sorted(path.name for path in (egs / "exp/bare").iterdir())
    assert names == ["lat.1.gz", "lat.2.gz", "log", "num_jobs"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (RESCORE.format("", "exp/decode"), "Usage:"),
        (RESCORE.format("", "exp/decode exp/decode/"), "holds the input"),
        (RESCORE.format("", "exp/decode 'exp/$(date>ran)'"), "would misread"),
        (RESCORE.format("", "exp/decode 'exp/a b'"), "would misread"),
        (RESCORE.format("", "exp/absent exp/rescored"), "exp/absent/num_jobs is missing"),
        (RESCORE.format("--PATH x", "exp/decode exp/rescored"), "no option --PATH"),
        (RESCORE.format("--min-lmwt x", "exp/decode exp/rescored"), "whole numbers"),
        (RESCORE.format("--cmd absent.pl", "exp/decode exp/rescored"), "not on PATH"),
        (RESCORE.format("--lm novels.txt", "exp/decode exp/rescored"), "Error: novels.txt"),
        ("local/bbos_format_lm.sh data/lang data/lm_new/lm.bbos data/lang/", "Name a new folder"),
        ("local/bbos_format_lm.sh data/lang data/lm_new/lm.bbos .", "is no lang folder"),
        (RESCORE.format("", "exp/rescored exp/decode"), "no rescoring wrote"),
        ("local/bbos_train_lm.sh absent.txt data/lang data/lm_new", "absent.txt is missing"),
    ],
)
def test_bad_arguments_are_named_and_lose_nothing(egs, line, message):
    def results():
        paths = [path for path in egs.folder.glob("*/*/**/*") if "log" not in path.parts]
        return {path: path.stat().st_mtime_ns for path in paths}

    before = results()
    assert message in egs.run(line, fails=True)
    assert results() == before and not (egs / "ran").exists()
