"""Slow and literal language models, on dictionaries, that share no code with the product."""

import random
from collections import Counter, defaultdict

import numpy as np

from bbos_asr.lm.vocabulary import BOS

TOY_ARPA = """\\data\\
ngram 1=5
ngram 2=4
ngram 3=2

\\1-grams:
-1.5\t<unk>
-99\t<s>\t-0.4
-0.7\t</s>
-0.4\tA\t-0.3
-0.5\tÉTÉ\t-0.2

\\2-grams:
-0.2\t<s> A\t-0.1
-0.3\tA ÉTÉ\t-0.25
-0.6\tÉTÉ </s>
-0.45\tÉTÉ A

\\3-grams:
-0.15\t<s> A ÉTÉ
-0.05\tA ÉTÉ </s>

\\end\\
"""


def toy_text(sentences=200, words=30, seed=0, prefix="W"):
    """Sentences of Zipfian words, each of which leans on the one before."""
    draw = random.Random(seed)
    weights = [1 / rank for rank in range(1, words + 1)]
    lines = []
    for _ in range(sentences):
        ids = draw.choices(range(words), weights, k=draw.randint(1, 9))
        for at in range(1, len(ids)):
            ids[at] = (3 * ids[at - 1] + 1) % words if draw.random() < 0.3 else ids[at]
        lines.append(" ".join(f"{prefix}{word}" for word in ids))
    return lines


def save_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def ngram_counts(lines, order):
    """What `ngram-count -write` lists."""
    counts = Counter()
    for line in lines:
        words = ("<s>", *line.split(), "</s>")
        for length in range(1, order + 1):
            counts.update(words[at : at + length] for at in range(len(words) - length + 1))
    return counts


def distribution(model, history, from_start=True):
    """P(word | history) for each word of the vocabulary, through the scorer. `<s>` gets 0."""
    scorer, size = model.scorer(), len(model.vocabulary)
    states = np.array([scorer.start if from_start else scorer.no_history])
    for word in model.vocabulary.ids(history):
        states = scorer.advance(states, np.array([word]))[1]
    probs = 10 ** scorer.advance(states.repeat(size), np.arange(size))[0]
    probs[BOS] = 0
    return probs


def assert_sums_to_one(model, lines, tolerance=2e-5):
    """After the starts of some sentences, after random words, and after unknown ones."""
    draw, words = random.Random(0), [*model.vocabulary.words[3:], "UNHEARD"]
    seen = [line.split()[:length] for line in lines[:6] for length in range(7)]
    unseen = [draw.choices(words, k=length) for length in (1, 2, 3, 4, 5, 6) * 2]
    for history in [*seen, *unseen, ["UNHEARD"]]:
        for from_start in (True, False):
            assert abs(distribution(model, history, from_start).sum() - 1) < tolerance, history


class Arpa:
    """An ARPA file's n-grams, and the back-off rule."""

    def __init__(self, text):
        self.log10_probs, self.log10_backoffs, self.order = {}, {}, 0
        for line in text.split("\n\\data\\")[-1].split("\\end\\\n")[0].splitlines():
            fields = line.split()
            if line.startswith("\\") and "-grams:" in line:
                self.order = int(line[1])
            elif self.order and fields:
                ngram = tuple(fields[1 : 1 + self.order])
                self.log10_probs[ngram] = float(fields[0])
                if len(fields) > 1 + self.order:
                    self.log10_backoffs[ngram] = float(fields[-1])
        self.words = [ngram[0] for ngram in self.log10_probs if len(ngram) == 1]
        self.unknown = "<UNK>" if "<UNK>" in self.words and "<unk>" not in self.words else "<unk>"

    def log10_prob(self, history, word):
        history = tuple(history)[-self.order :]
        if (*history, word) in self.log10_probs:
            return self.log10_probs[*history, word]
        if not history:
            return -100.0
        return self.log10_backoffs.get(history, 0.0) + self.log10_prob(history[1:], word)

    def sentence(self, line):
        known = [w if (w,) in self.log10_probs else self.unknown for w in line.split()]
        words = ["<s>", *known, "</s>"]
        return sum(self.log10_prob(words[:at], words[at]) for at in range(1, len(words)))

    def wandering_sentences(self, count=60):
        """Listed n-grams strung together, with an unknown word now and then."""
        draw, pieces = random.Random(1), [*self.log10_probs, ("UNHEARD",)]
        return [
            " ".join(
                word
                for piece in draw.choices(pieces, k=draw.randint(1, 4))
                for word in piece
                if word not in ("<s>", "</s>", "<UNK>")
            )
            or "UNHEARD"
            for _ in range(count)
        ]


class Smoothed:
    """Witten-Bell, or Kneser-Ney on expected counts (Zhang and Chiang 2014), from the formulae.

    An occurrence is (context, target, probability that it is real). A level keeps the first
    `depth` items of a context, so a word n-gram's context has its latest word first.
    """

    def __init__(self, occurrences, depths, method, base_prob, interpolate=True):
        self.depths, self.base_prob, self.interpolate = depths, base_prob, interpolate
        self.own, self.leftover = defaultdict(dict), {}
        events = {depth: defaultdict(list) for depth in depths}
        for context, target, chance in occurrences:
            events[len(context)][context, target].append(chance)
        for depth, lower in zip(depths[::-1], [*depths[-2::-1], None], strict=True):
            chances = {event: count_chances(given) for event, given in events[depth].items()}
            discounts = _discounts(sum(chances.values(), np.zeros(5)))
            followers = defaultdict(dict)
            for (context, target), given in events[depth].items():
                p = chances[context, target]
                discount = np.dot(discounts, [p[1], p[2], 1 - p[:3].sum()])
                followers[context][target] = sum(given), discount
                if lower is not None:
                    events[lower][context[:lower], target] += (
                        [1 - p[0]] if method == "kn" else given
                    )
            for context, counts in followers.items():
                total = sum(count for count, _ in counts.values())
                for target, (count, discount) in counts.items():
                    self.own[context][target] = (
                        (count - discount) / total
                        if method == "kn"
                        else count / (total + len(counts))
                    )
                self.leftover[context] = 1 - sum(self.own[context].values())

    @classmethod
    def of_text(cls, lines, order, method, vocabulary, weights=None, interpolate=True):
        occurrences = []
        for line, weight in zip(lines, weights or [1.0] * len(lines), strict=True):
            words = ["<s>", *(w if w in vocabulary else "<unk>" for w in line.split()), "</s>"]
            for at in range(1, len(words)):
                occurrences.append((tuple(words[:at][::-1][: order - 1]), words[at], weight))
        return cls(occurrences, range(order), method, 1 / (len(vocabulary) - 1), interpolate)

    def probs(self, context, targets):
        probs = np.full(len(targets), self.base_prob)
        for known in (tuple(context[:depth]) for depth in self.depths if depth <= len(context)):
            if known in self.leftover:
                own = np.array([self.own[known].get(target, 0.0) for target in targets])
                if known and not self.interpolate and not own.all():
                    probs = probs * (own == 0) / probs[own == 0].sum()
                probs = own + self.leftover[known] * probs
        return probs


def count_chances(occurrences):
    """P(count = 0), ..., P(count = 4)."""
    chances = np.eye(5)[0]
    for real in occurrences:
        chances = np.convolve(chances, [1 - real, real])[:5]
    return chances


def _discounts(n):
    if n[1:4].min() > 0:
        y = n[1] / (n[1] + 2 * n[2])
        discounts = [r - (r + 1) * y * n[r + 1] / n[r] for r in (1, 2, 3)]
        if min(discounts) > 0:
            return discounts
    return [0.5, 1.0, 1.5]


def mutations(data, count, seed=0):
    """Copies with a few bytes or 32-bit numbers changed, or a stretch cut out or repeated."""
    draw = random.Random(seed)
    numbers = [0, 1, 2, 3, 7, -1, -2, 1 << 30, -(1 << 31), 0x7FC00000, 0x7F800000, 0x7F000000]
    for _ in range(count):
        copy = bytearray(data)
        for _ in range(draw.randint(1, 2)):
            at, kind = draw.randrange(len(copy)), draw.randrange(6)
            if kind == 0:
                copy[at] = draw.randrange(256)
            elif kind == 1:
                copy[at] = draw.choice(b"0123456789-e. \t\n\\")
            elif kind == 2:
                del copy[at + 1 : at + draw.choice([2, 5, 40, len(copy)])]
            elif kind == 3:
                copy[at:at] = copy[draw.randrange(len(copy)) :][: draw.choice([4, 16, 64])]
            else:
                at -= at % draw.choice([1, 4, 4])
                copy[at : at + 4] = draw.choice(numbers).to_bytes(4, "little", signed=True)
        yield bytes(copy)
