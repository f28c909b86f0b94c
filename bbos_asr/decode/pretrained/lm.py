"""A pretrained LM's scores of sentences, computed once and then read from the cache."""

from __future__ import annotations

import functools
import logging
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bbos_asr.decode.pretrained.causal_network import CausalNetwork
from bbos_asr.decode.pretrained.checkpoint import Checkpoint
from bbos_asr.io.cache import digest, keep, recall
from bbos_asr.io.files import cache_dir
from bbos_asr.kernel import Floats

log = logging.getLogger(__name__)

_REVISION = 1  # of how a text is scored: a change outdates cached scores
_KEY_DIGITS = 16  # hexadecimal, so 64 bits

_loading = threading.Lock()


class PretrainedLm:
    """The network is loaded, and torch imported, only for a text that has not been scored before.

    Threads take turns, since torch uses every core by itself.
    """

    def __init__(self, checkpoint: Checkpoint, device: str, cache: Path) -> None:
        self._checkpoint, self._device, self._cache = checkpoint, device, cache
        self._lock = threading.Lock()
        self._scores: dict[int, float] = {}
        for stored in filter(None, map(recall, cache.glob("*.npz"))):
            self._scores.update(
                zip(stored["keys"].tolist(), stored["scores"].tolist(), strict=True)
            )

    def log_probs(self, texts: Sequence[str]) -> Floats:
        """The natural log probability of each text, as the start of a document."""
        keys = [int(digest(text)[:_KEY_DIGITS], 16) for text in texts]
        with self._lock:
            new = {k: text for k, text in zip(keys, texts, strict=True) if k not in self._scores}
            if new:
                self._score(new)
            return np.array([self._scores[key] for key in keys])

    def _score(self, texts: dict[int, str]) -> None:
        """Each batch gets a file of its own, so jobs that run at once lose none of their scores."""
        keys = np.array(list(texts), np.uint64)
        scores = self._network.log_probs(list(texts.values()))
        self._scores.update(zip(texts, scores.tolist(), strict=True))
        keep(self._cache / f"{digest(keys.tobytes())}.npz", {"keys": keys, "scores": scores})

    @functools.cached_property
    def _network(self) -> CausalNetwork:
        log.info("Loading %s", self._checkpoint.name)
        return CausalNetwork(self._checkpoint, self._device)


def shared_lm(checkpoint: Checkpoint, device: str) -> PretrainedLm:
    """This process's one copy. A worker gets a new job for each batch, and must not load anew."""
    with _loading:
        cache = cache_dir() / "lm-scores" / digest(checkpoint.version, _REVISION)
        return _last_lm(checkpoint, device, cache)


_last_lm = functools.lru_cache(maxsize=1)(PretrainedLm)
