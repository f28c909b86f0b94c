"""Small lattices and models in plain Python, and their answers by brute force."""

import math
import zlib

import numpy as np
from hypothesis import strategies as st

from bbos_asr.decode import Lattices, read_lattices
from bbos_asr.lm.model import LanguageModel, Scorer
from bbos_asr.lm.vocabulary import Vocabulary

WORDS = ["A", "B", "C", "D"]
SYMBOLS = {"<eps>": 0} | {word: 10 * (i + 1) for i, word in enumerate(WORDS)}

WORDS_TXT = "<eps> 0\nA 1\nB 2\nX 3\n#0 4\n"
LATTICE = "u1\n0 1 1 1,5,1_1\n0 1 2 1,4,2_2\n1 0,0,\n\n"
SLF = "N=2 L=2\nI=0\nI=1\nJ=0 S=0 E=1 W=A a=-5 l=-9 r=-1\nJ=1 S=0 E=1 W=B a=-4 l=-1\n"
TABLE = "utterance score text\nu1 -4 B\nu1 -5 A\n"


def unigram(**log10_probs):
    entries = {"<s>": -99, "</s>": -1} | {
        w.replace("unk", "<unk>"): p for w, p in log10_probs.items()
    }
    lines = "".join(f"{prob}\t{word}\n" for word, prob in entries.items())
    return f"\\data\\\nngram 1={len(entries)}\n\n\\1-grams:\n{lines}\n\\end\\\n"


def random_lattice(seed, max_nodes=7):
    """Arcs (source, target, word, graph, acoustic, ids), with target None for a final weight.

    Nodes are numbered out of order, some lead nowhere, and epsilons and parallel arcs are common.
    """
    random = np.random.default_rng(seed)
    size = random.integers(1, max_nodes + 1)
    name = random.permutation(size + 3).tolist()
    time = np.cumsum(random.integers(0, 3, size + 1))

    def arc(low, high, end):
        word = "<eps>" if end is None else str(random.choice(["<eps>", *WORDS]))
        costs = random.integers(-2000, 8000, 2) / 1024
        ids = tuple(random.integers(1, 99, time[high] - time[low]).tolist())
        return name[low], end, word, *costs.tolist(), ids

    pairs = [(i, i + 1) for i in range(size - 1)]
    pairs += [sorted(random.choice(size, 2, False)) for _ in range(2 * (size - 1))]
    arcs = [arc(low, high, name[high]) for low, high in pairs]
    arcs += [arc(i, size, None) for i in range(size) if i == size - 1 or random.random() < 0.2]
    return [*arcs, arc(0, 0, name[size + 1])]


batches = st.lists(st.integers(0, 1 << 30).map(random_lattice), min_size=1, max_size=4)


def kaldi_text(graphs):
    lines = []
    for i, arcs in enumerate(graphs):
        lines.append(f"utt{i}")
        for source, target, word, graph, acoustic, ids in arcs:
            head = source if target is None else f"{source} {target} {SYMBOLS[word]}"
            lines.append(f"{head} {graph},{acoustic},{'_'.join(map(str, ids))}")
        lines.append("")
    return "\n".join(lines) + "\n"


def read_all(source, words=SYMBOLS, **stated):
    return Lattices.concatenate(list(read_lattices(source, words, **stated)))


def load(graphs, folder):
    (folder / "toy.txt").write_text(kaldi_text(graphs))
    return read_all(f"ark:{folder}/toy.txt", frame_shift=0.01)


def toy_paths(arcs, node=None):
    """Every complete path, as (words, graph, acoustic, ids)."""
    for source, target, word, graph, acoustic, ids in arcs:
        if source == (arcs[0][0] if node is None else node):
            for rest in [((), 0, 0, ())] if target is None else toy_paths(arcs, target):
                words = () if word == "<eps>" else (word,)
                yield words + rest[0], graph + rest[1], acoustic + rest[2], ids + rest[3]


def all_paths(lattices, index, graph=None):
    """The same for one of our lattices."""
    arcs, final = lattices.arcs, lattices.first_node[index + 1] - 1
    graph = arcs.graph_cost if graph is None else graph
    rows = [
        (
            lattices.source[arc],
            None if lattices.target[arc] == final else lattices.target[arc],
            lattices.words[max(arcs.word[arc], 0)],
            graph[arc],
            arcs.costs["acoustic"][arc],
            tuple(lattices.alignment[arcs.first_frame[arc] :][: arcs.frames[arc]].tolist()),
        )
        for arc in range(*lattices.arc_offsets[index : index + 2])
    ]
    return list(toy_paths(rows))


def assert_same_paths(found, expected, ids=lambda ids: ids):
    def ordered(paths):
        return sorted((w, ids(each), round(a * 1024), g, a) for w, g, a, each in paths)

    found, expected = ordered(found), ordered(expected)
    assert [path[:2] for path in found] == [path[:2] for path in expected]
    assert np.allclose([p[3:] for p in found], [p[3:] for p in expected], atol=1e-3)


def edit_distance(first, second):
    row = list(range(len(second) + 1))
    for i, a in enumerate(first, 1):
        above, row = row, [i]
        for j, b in enumerate(second, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (a != b)))
    return row[-1]


class ToyModel(LanguageModel):
    """Scores by a hash of the last `memory` words."""

    def __init__(self, memory, has_few_states=True, words=WORDS, seed=0):
        self.vocabulary, self.memory, self.seed = Vocabulary(words), memory, seed
        self.history_words, self.has_few_states = memory, has_few_states
        self.queries = []

    def log10_prob(self, history, word):
        return -zlib.crc32(repr((self.seed, history[-self.memory :], word)).encode()) / 2**31

    def cost(self, words):
        ids = (*self.vocabulary.ids(words).tolist(), 2)
        return -math.log(10) * sum(self.log10_prob(ids[:i], ids[i]) for i in range(len(ids)))

    def scorer(self):
        return _ToyScorer(self)


class _ToyScorer(Scorer):
    start = no_history = 0

    def __init__(self, model):
        self.model, self.handles = model, {(): 0}

    def advance(self, states, words):
        histories = list(self.handles)
        pairs = [(histories[s], w) for s, w in zip(states, words.tolist(), strict=True)]
        self.model.queries += pairs
        following = [(*history, word)[-self.model.memory :] for history, word in pairs]
        handles = [self.handles.setdefault(history, len(self.handles)) for history in following]
        return np.array([self.model.log10_prob(*pair) for pair in pairs]), np.array(handles)


def read_hypotheses(path):
    return {line.split()[0]: line.split()[1:] for line in path.read_text().splitlines()}


def count_errors(hypotheses, references):
    said, heard = read_hypotheses(references), read_hypotheses(hypotheses)
    assert said.keys() == heard.keys()
    return sum(edit_distance(said[name], heard[name]) for name in said)


def graph_costs(folder):
    lattices = read_all(folder, None)
    return {" ".join(path[0]): path[1] for path in all_paths(lattices, 0)}
