"""The CTC network itself. This is the only part of the first pass that needs torch."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bbos_asr.decode.pretrained.checkpoint import Checkpoint
from bbos_asr.decode.pretrained.loading import load_network, load_part, used_as
from bbos_asr.errors import require

_ROLE = "a CTC model"
_MIN_SECONDS = 0.25  # the convolutions fail on less than they span
_PROBE_SECONDS = 0.96  # a whole number of frames at 10, 20, 30, 40, 60, 80, 120 or 160 ms


class Outputs(NamedTuple):
    """What the rows and the columns of a network's posteriors stand for."""

    tokens: list[str]
    blank: int
    word_separator: str | None
    frame_shift: float


class Network:
    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        self._network = load_network(checkpoint, "AutoModelForCTC", _ROLE, device)
        self._features = load_part(checkpoint, "AutoFeatureExtractor", _ROLE)
        self._tokenizer = load_part(checkpoint, "AutoTokenizer", _ROLE)
        with used_as(_ROLE, checkpoint):
            self._rate = self._features.sampling_rate
            self.outputs = self._probed_outputs()

    def log_posteriors(self, samples: NDArray[np.float32], rate: int) -> NDArray[np.float32]:
        """Frames × tokens for one window. A batch's padding would change some models' output."""
        torch = require("torch", "neural")
        if rate != self._rate:
            from scipy.signal import resample_poly

            samples = resample_poly(samples, self._rate, rate)
        samples = np.pad(samples, (0, max(round(_MIN_SECONDS * self._rate) - len(samples), 0)))
        inputs = self._features(samples, sampling_rate=self._rate, return_tensors="pt")
        with torch.no_grad():
            logits = self._network(**inputs.to(self._network.device)).logits[0]
            return logits.log_softmax(-1).cpu().numpy()

    def _probed_outputs(self) -> Outputs:
        """Found by running on silence, since each architecture states its stride differently."""
        silence = np.zeros(round(_PROBE_SECONDS * self._rate), np.float32)
        short, long = (self.log_posteriors(np.tile(silence, n), self._rate) for n in (1, 2))
        spelt = {column: token for token, column in self._tokenizer.get_vocab().items()}
        tokens = [spelt.get(column, f"<unused{column}>") for column in range(long.shape[1])]
        separator = getattr(self._tokenizer, "word_delimiter_token", None)
        return Outputs(
            tokens,
            self._blank(long),
            str(separator) if str(separator) in tokens else None,
            _PROBE_SECONDS / (len(long) - len(short)),
        )

    def _blank(self, of_silence: NDArray[np.float32]) -> int:
        """transformers trains with the padding token as the blank, and fairseq with `<s>`."""
        commonest = int(np.bincount(of_silence.argmax(axis=1)).argmax())
        if commonest in (self._tokenizer.bos_token_id, self._tokenizer.pad_token_id):
            return commonest
        return self._network.config.pad_token_id
