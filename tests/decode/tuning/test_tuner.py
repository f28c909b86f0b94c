"""Ceilings on the weights that the tuner chooses."""

import numpy as np
import pytest

from bbos_asr.decode import Rescorer, Weights
from bbos_asr.decode.tuning.tuner import tune
from tests.decode.toys import unigram

START = Weights(1.0, 0.0, {"lm1": 1.0, "oov": 0.0})
FIXED = {"word_penalty", "lm1", "unigram", "spelling"}


@pytest.fixture
def tuned(tmp_path):
    """The LM likes A and the OOV word X alike. X is never right, and leads by 10 to 20 nats."""
    leads = np.linspace(10, 20, 30)
    rows = "".join(f"u{i} 0 A\nu{i} {lead} X\n" for i, lead in enumerate(leads))
    (tmp_path / "lists").write_text(f"utterance score text\n{rows}")
    (tmp_path / "lm.arpa").write_text(unigram(A=-1, unk=-1))
    rescorer = Rescorer(tmp_path / "lm.arpa")
    batches = [rescorer(batch, START)[0] for batch in rescorer.read(tmp_path / "lists")]
    references = {f"u{i}": ["A"] for i in range(len(leads))}
    return lambda fixed=(), **options: tune(
        batches, references, START, fixed={*FIXED, *fixed}, **options
    )


def test_a_weight_stops_at_its_ceiling_and_the_error_rate_is_that_at_the_ceiling(tuned):
    free = tuned(["lm_weight"])
    assert free.weights.columns["oov"] > 19 and free.wer == 0
    held = tuned(["lm_weight"], ceilings={"oov": 15.0})
    assert (held.weights.columns["oov"], held.wer) == (15, 50)


def test_the_other_weights_are_tuned_again_at_a_ceiling(tuned):
    assert tuned().weights.columns["oov"] > 0.01
    held = tuned(ceilings={"oov": 0.01})
    assert (held.weights.columns["oov"], held.wer) == (0.01, 0)


def test_a_fixed_weight_may_lie_above_its_ceiling(tuned):
    assert tuned(["oov"], ceilings={"oov": -1.0}).weights.columns["oov"] == 0
