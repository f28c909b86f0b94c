"""Every format keeps what it is given, however the file was saved, and no damage crashes it."""

import gzip
import math
import pickle
import struct
import zipfile

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bbos_asr.decode import convert, list_entries, read_lattices, write_lattices
from bbos_asr.decode.formats.columns import TextColumn, numbered_words
from bbos_asr.errors import InputError
from bbos_asr.io.torch_files import read_tensors
from tests.decode import toys
from tests.decode.toys import SYMBOLS, all_paths, assert_same_paths, batches, load, read_all

KALDI = "u1\n0 1 café 1,2,5_5\n0 1 B 3,1,6_6\n1 0.5,0,\n\nu2\n0 1 B 1,1,7\n1\n\n"
SLF = (
    "VERSION=1.0\nN=3 L=3\nI=0 t=0\nI=1 t=0.02\nI=2 t=0.02\n"
    "J=0 S=0 E=1 W=café a=-2 l=-1\nJ=1 S=0 E=1 W=B a=-1 l=-3\nJ=2 S=1 E=2 W=</s> l=-0.5\n"
)
TABLE = "utterance\tacoustic_cost\tgraph_cost\ttext\nu1\t2\t1.5\tcafé\nu1\t1\t3.5\tB\nu2\t1\t1\t\n"
FIRST = [(("café",), 1.5, 2, ()), (("B",), 3.5, 1, ())]


def first_paths(path):
    return [(*each[:3], ()) for each in all_paths(read_all(path, None), 0)]


@pytest.mark.parametrize(
    ("to", "name", "options"),
    [
        ("kaldi", "out.gz", {}),
        ("kaldi", "out", {"compact": False}),
        ("kaldi-text", "out", {}),
        ("kaldi-text", "out", {"compact": False}),
        ("k2", "out.pt", {}),
        ("slf", "folder", {}),
    ],
)
@given(graphs=batches)
def test_a_round_trip_keeps_paths_costs_and_alignments(scratch, graphs, to, name, options):
    write_lattices([load(graphs, scratch)], scratch / name, to, **options)
    again = read_all(f"ark:{scratch / name}" if to == "kaldi-text" else scratch / name)
    assert again.ids == [f"utt{i}" for i in range(len(graphs))]
    for i, graph in enumerate(graphs):
        assert_same_paths(all_paths(again, i), toys.toy_paths(graph), len if to == "slf" else tuple)


@given(st.lists(st.floats(-1e9, 1e9), min_size=1))
def test_numbers_are_written_and_read(values):
    written = TextColumn.of_numbers(np.array(values), 5)
    assert [float(written.piece(i)) for i in range(len(values))] == pytest.approx(values, abs=1e-5)
    assert TextColumn.of(list(map(repr, values))).numbers() == pytest.approx(values, rel=1e-14)


@given(st.lists(st.text("a é\0", max_size=11)))
def test_distinct_pieces_may_be_empty_or_hold_blanks(pieces):
    index, distinct = TextColumn.of(pieces).distinct(None)
    assert distinct == list(dict.fromkeys(pieces)) and [distinct[i] for i in index] == pieces


@given(st.lists(st.text("ab é\t", max_size=20)))
@example([" ".join(map(str, range(20_000)))])
def test_numbered_words_spell_their_lines(lines):
    index, words = numbered_words("".join(line + "\n" for line in lines).encode(), line_end=-1)
    assert words == list(dict.fromkeys(" ".join(lines).split()))
    expected = [word for line in lines for word in (*line.split(), "\n")]
    assert [words[i] if i >= 0 else "\n" for i in index] == expected


SAVED_AS = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "no final newline": lambda text: text.rstrip("\n"),
    "blank lines": lambda text: "\n\n" + text.replace("\n", "\n\n", 2) + "\n \n",
    "trailing blanks": lambda text: text.replace("\n", " \n"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "spaces": lambda text: text.replace("\t", "  "),
}


@pytest.mark.parametrize("how", SAVED_AS)
@pytest.mark.parametrize("text", [KALDI, SLF, TABLE], ids=["kaldi", "slf", "table"])
def test_files_read_the_same_however_they_are_saved(tmp_path, text, how):
    (path := tmp_path / "my lattices").write_bytes(SAVED_AS[how](text).encode())
    assert_same_paths(first_paths(path), FIRST)
    assert len(read_all(path, None)) == (1 if text is SLF else 2)


@pytest.mark.parametrize(
    "text",
    [
        "# from my script\nText,Utterance,graph_score,acoustic_cost\n"
        'café,u1,-1.5,2\n"B",u1,-3.5,1\n,,,\n',
        "base=10\nNODES=3 LINKS=2\nI=0\nI=7 WORD=café\nI=3 WORD=B\n"
        f"J=0 START=0 END=7 acoustic={-2 / math.log(10)} language={-1.5 / math.log(10)}\n"
        f"J=1 START=0 END=3 acoustic={-1 / math.log(10)} language={-3.5 / math.log(10)}\n",
        'U="a b" base=0\nN=2 L=2\nI=0\nI=1\n'
        f"J=0 S=0 E=1 W=caf\\303\\251 a={math.exp(-2)} l={math.exp(-1)} r={math.exp(-0.5)}\n"
        f'J=1 S=0 E=1 W="B" a={math.exp(-1)} l={math.exp(-3.5)}\n',
        "u1\n5 1 3 café 1,2\n5 1 0 B 3,1\n1 2 0 <eps>\n2 0.5,0\n5 9 4 B Infinity,Infinity\n9\n",
    ],
    ids=["csv", "slf-nodes-base-10", "slf-probabilities", "kaldi-not-compact"],
)
def test_dialects(tmp_path, text):
    (tmp_path / "input").write_text(text)
    assert_same_paths(first_paths(tmp_path / "input"), FIRST)


@pytest.mark.parametrize("from_pocketsphinx", [False, True])
def test_a_node_holds_its_words_end_but_pocketsphinx_its_start(tmp_path, from_pocketsphinx):
    (path := tmp_path / "a.b.lat").write_text(
        "# Lattice generated by PocketSphinx\n"
        * from_pocketsphinx
        + "VERSION=1.0\nstart=2\nend=0\nN=3 L=2\nI=0 t=0.30 W=C\nI=1 t=0.10 W=B\nI=2 t=0.00 W=A\n"
        "J=0 S=1 E=0 a=-2 p=1\nJ=1 S=2 E=1 a=-1 p=1\n"
    )
    lattice = read_all(path)
    assert lattice.ids == ["a.b"]
    assert all_paths(lattice, 0)[0][:3] == (("A", "B", "C"), 0, 3)
    assert lattice.arcs.frames[:3].tolist() == ([10, 20, 0] if from_pocketsphinx else [0, 10, 20])


def test_double_precision_lattices_are_read(tmp_path):
    names = b"".join(struct.pack("<i", len(n)) + n for n in (b"vector", b"compactlattice84"))
    header = b"u \xd6\xfd\xb2\x7e" + names + struct.pack("<iiQqqq", 2, 0, 3, 0, 2, 0)
    first = struct.pack("<ddiq", math.inf, math.inf, 0, 1) + struct.pack(
        "<iiddiii", 10, 10, 1, 2, 1, 9, 1
    )
    (tmp_path / "ark").write_bytes(header + first + struct.pack("<ddiq", 0.5, 0, 0, 0))
    assert all_paths(read_all(tmp_path / "ark"), 0) == [(("A",), 1.5, 2, (9,))]


@pytest.mark.parametrize("to", ["kaldi", "kaldi-text", "slf", "k2", "nbest", "espnet"])
def test_ids_and_words_stay_text(tmp_path, to):
    odd = [
        "../x",
        "$(x)",
        "<script>",
        "=1+1",
        "50%_&",
        ".hidden",
        "a.lat",
        "'em",
        'a"b',
        "c\\d",
        "é",
    ]
    (tmp_path / "in").write_text("".join(f"{text}\n0 1 {text} 1,1,1\n1\n\n" for text in odd))
    convert(tmp_path / "in", tmp_path / "deep" / "out", to)
    again = read_all(tmp_path / "deep" / "out", None)
    ids = [name.removesuffix("-1") for name in again.ids]
    assert {name: all_paths(again, i)[0][0] for i, name in enumerate(ids)} == {t: (t,) for t in odd}
    assert {path.name for path in (tmp_path / "deep").iterdir()} <= {"out", "out.words.txt"}


def test_espnet_lists_survive_conversion(shared, tmp_path):
    source = shared / "nbest/dev_other"
    lists = read_all(source, None)
    assert (len(lists), len(list_entries(lists).owner)) == (2864, 28640)
    assert all_paths(lists, 0)[1][2] == 5.7241
    for to in ("nbest", "espnet", "kaldi"):  # long enough for lists to straddle batches
        convert(source, tmp_path / to, to)
        again = read_all(tmp_path / to, None)
        assert again.ids == lists.ids and again.are_lists
        assert list_entries(again).sentences() == list_entries(lists).sentences()
        assert again.arcs.costs["acoustic"] == pytest.approx(lists.arcs.costs["acoustic"], abs=1e-4)


def write_espnet_job(folder, scores, **texts):
    for rank, score in enumerate(scores, 1):
        (best := folder / f"logdir/output.1/{rank}best_recog").mkdir(parents=True)
        for name, value in (texts | {"score": score}).items():
            (best / name).write_text(f"u1 {value}\n")


def test_espnet_scores_in_every_spelling(tmp_path):
    scores = ["tensor(-1.)", "tensor(-2.5, device='cuda:0')", "-3.0", "tensor([-4.])"]
    scores += ["tensor(-5., dtype=torch.float64)", "tensor(-3.0000e+09)"]
    write_espnet_job(tmp_path, scores, text="<eng><asr><0.00> A B", text_nospecial="A B")
    lists = read_all(tmp_path, None)
    assert sorted(path[:3] for path in all_paths(lists, 0)) == [
        (("A", "B"), 0, cost) for cost in (1, 2.5, 3, 4, 5, 3e9)
    ]
    assert lists.origin.lm_weight == 0.3


def test_an_espnet_job_that_stopped_early_is_refused(tmp_path):
    write_espnet_job(tmp_path, ["0.0"], text="")
    (keys := tmp_path / "logdir/keys.1.scp").write_text("u1 a.flac\n")
    assert read_all(tmp_path, None).ids == ["u1"]
    keys.write_text("u1 a.flac\nu2 b.flac\n")
    with pytest.raises(InputError, match=r"u2 is in keys\.1\.scp, but has no hypothesis"):
        read_all(tmp_path, None)


def test_digits_in_kaldis_words_text_are_words(tmp_path):
    for name, value in {"words_text": "10 7", "acwt": "1", "lmwt.withlm": "2"}.items():
        (tmp_path / name).write_text(f"u-1 {value} \n")
    assert first_paths(tmp_path) == [(("10", "7"), 2, 1, ())]


def test_single_paths_of_unequal_length_are_not_lists(tmp_path):
    (tmp_path / "ark").write_text("spk-1\n0 1 A 0,0,1\n1\n\nspk-2\n0 1 B 0,0,1_1\n1\n\n")
    assert read_all(tmp_path / "ark").ids == ["spk-1", "spk-2"]


def test_a_folder_is_read_in_job_order_without_its_other_files(tmp_path):
    for job in (10, 2):
        (tmp_path / f"lat.{job}.gz").write_bytes(gzip.compress(f"{job}\n0 1 10\n1\n\n".encode()))
    for name in ("run.sh", "ref.txt", "decode.log"):
        (tmp_path / name).write_text("u1 A B\n")
    assert read_all(tmp_path).ids == ["2", "10"]
    for path in tmp_path.glob("lat.*"):
        path.unlink()
    (tmp_path / "only.slf").write_text(SLF)
    assert read_all(tmp_path).ids == ["only"]


def test_an_archive_is_read_only_as_far_as_it_is_used(tmp_path):
    body = "".join(f"{i} {i + 1} 10 0,0,1\n" for i in range(1000)) + "1000\n\n"
    (tmp_path / "ark").write_text("".join(f"u{i}\n{body}" for i in range(200)) + "u0\n" + body)
    stream = read_lattices(tmp_path / "ark", SYMBOLS)
    assert len(next(stream)) < 50
    with pytest.raises(InputError, match="duplicate utterance id u0"):
        list(stream)


def test_a_k2_file_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with zipfile.ZipFile(tmp_path / "lat.pt", "w") as archive:
        archive.writestr("lat/data.pkl", pickle.dumps({"arcs": Payload()}, 2))
    with pytest.raises(InputError, match=r"would run \w*io.open"):
        read_tensors(tmp_path / "lat.pt")
    assert not (tmp_path / "ran").exists()


def damaged(content, random):
    content = bytearray(content)
    for _ in range(random.integers(1, 4)):
        at, kind = random.integers(len(content) + 1), random.integers(6)
        if kind == 0:
            del content[at:]
        elif kind == 1:
            del content[at : at + random.integers(1, 9)]
        elif kind == 2:
            content[at : at + 4] = struct.pack("<i", random.choice([-1, -(2**31), 2**31 - 1, 7]))
        elif kind == 3:
            pieces = [
                b"\n",
                b" ",
                b"=",
                b",",
                b"-",
                b"nan",
                b"1e999",
                b"9" * 20,
                b'"',
                b"\\",
                b"\t",
            ]
            content[at:at] = pieces[random.integers(len(pieces))]
        else:
            content[at : at + 1] = bytes(
                [random.integers(48, 58) if kind == 4 else random.integers(256)]
            )
    return bytes(content)


@pytest.mark.parametrize("to", ["kaldi", "kaldi-plain", "kaldi-text", "slf", "k2", "nbest"])
def test_damaged_files_are_refused_or_give_sound_lattices(tmp_path, to):
    graphs = [toys.random_lattice(seed) for seed in ([3] if to == "slf" else [3, 4])]
    load(graphs, tmp_path)
    path, random = tmp_path / "sample.slf", np.random.default_rng(0)
    options = {"words": SYMBOLS, "compact": to != "kaldi-plain"}
    convert(tmp_path / "toy.txt", path, to.removesuffix("-plain"), **options)
    if to == "k2":  # past the archive's checksums
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
    sound, refused = path.read_bytes(), 0
    for _ in range(300):
        if to == "k2":
            hit = random.choice(list(members))
            with zipfile.ZipFile(path, "w") as archive:
                for name, content in members.items():
                    archive.writestr(name, damaged(content, random) if name == hit else content)
        else:
            path.write_bytes(damaged(sound, random))
        try:
            lattices = read_all(path)
        except InputError:
            refused += 1
            continue
        arcs = lattices.arcs
        assert (lattices.target > lattices.source).all() and np.isfinite(arcs.graph_cost).all()
        assert (arcs.frames >= 0).all() and len(lattices.frame_ids()) == arcs.frames.sum()
    assert refused > 50
