"""A causal LM's log probabilities of texts. Only this part of neural rescoring needs torch."""

from __future__ import annotations

import functools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bbos_asr.decode.pretrained.checkpoint import Checkpoint
from bbos_asr.decode.pretrained.loading import load_network, load_part, used_as
from bbos_asr.decode.pretrained.prefix_trees import Tokens, Tree, batches, prefix_trees
from bbos_asr.errors import InputError, is_out_of_memory, require
from bbos_asr.kernel import Floats
from bbos_asr.parallel import stop_if_abandoned
from bbos_asr.progress import track

log = logging.getLogger(__name__)

MAX_CONTEXT_TOKENS = 1024
_ROLE = "a causal LM"
# A tree's mask replaces the model's own, so no tree may outgrow a window of local attention.
_CONTEXT_SETTINGS = ("max_position_embeddings", "max_seq_len", "sliding_window", "window_size")
_LOGITS_A_BATCH = {"cpu": 1 << 25, "accelerator": 1 << 28}
_MAX_BATCH_NODES = 4096
_PROBE_NATS = 2e-3  # more than rounding makes of one token's log probability


class CausalNetwork:
    """Reads prefix trees, in which a token attends to its ancestors alone, if the model can."""

    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        self._network = load_network(checkpoint, "AutoModelForCausalLM", _ROLE, device)
        self._tokenizer = load_part(checkpoint, "AutoTokenizer", _ROLE)
        starts = self._tokenizer.bos_token_id, self._tokenizer.eos_token_id
        self._start = next((token for token in starts if token is not None), -1)
        self._tree_mask = None
        with used_as(_ROLE, checkpoint):
            is_causal = self._is_causal()
        if self._start < 0 or not is_causal:
            fault = "it has no start token, or its predictions see the words after them"
            raise InputError(f"this is not {_ROLE}: {fault}. Name one like GPT-2.", checkpoint.name)
        limits = (getattr(self._network.config, name, None) for name in _CONTEXT_SETTINGS)
        self.context_tokens = min([MAX_CONTEXT_TOKENS, *filter(None, limits)])
        for layer in self._network.modules():
            if type(layer).__name__.endswith("Attention"):
                layer.forward = functools.partial(self._attend, layer.forward)
        self.shares_prefixes = self._reads_trees()
        if not self.shares_prefixes:
            log.info("%s cannot share prefixes, so it reads each hypothesis whole", checkpoint.name)

    def log_probs(self, texts: Sequence[str]) -> Floats:
        """The natural log probability of each text's tokens, after the start token."""
        if not texts:
            return np.zeros(0)
        encoded = self._tokenizer(list(texts), add_special_tokens=False, verbose=False)["input_ids"]
        windows = [list(self._windows((self._start, *tokens))) for tokens in encoded]
        sequences = (tokens for of_text in windows for tokens, _ in of_text)
        trees = prefix_trees(sequences, self.context_tokens if self.shares_prefixes else 0)
        vocabulary_size = len(self._tokenizer)
        budget = _LOGITS_A_BATCH["cpu" if self._network.device.type == "cpu" else "accelerator"]
        batched = list(batches(trees, min(budget // vocabulary_size, _MAX_BATCH_NODES)))
        found: dict[Tokens, Floats] = {}
        for batch in track(batched, "Neural LM batches"):
            stop_if_abandoned()
            found |= self._token_log_probs(batch)
        return np.array(
            [sum(found[tokens][old:].sum() for tokens, old in of_text) for of_text in windows],
            np.float64,
        )

    def _windows(self, tokens: Tokens) -> Iterator[tuple[Tokens, int]]:
        """Pieces that fit the context, and how many of their predictions an earlier piece made."""
        first, predicted = 0, 0
        while predicted < len(tokens) - 1:
            window = tokens[first : first + self.context_tokens + 1]
            yield window, predicted - first
            predicted = first + len(window) - 1
            first += self.context_tokens // 2

    def _token_log_probs(self, trees: list[Tree]) -> dict[Tokens, Floats]:
        """For each sequence of the trees, the log probability of each token after its first."""
        torch = require("torch", "neural")
        paths = {tokens: path for tree in trees for tokens, path in tree.paths.items()}
        rows = [row for row, tree in enumerate(trees) for p in tree.paths.values() for _ in p]
        nodes = [node for path in paths.values() for node in path]
        predicted = [token for tokens in paths for token in tokens[1:]]
        with torch.no_grad():
            picked = self._logits(trees).log_softmax(-1)[rows, nodes, predicted]
        ends = np.cumsum([len(path) for path in paths.values()])
        return dict(zip(paths, np.split(picked.cpu().double().numpy(), ends[:-1]), strict=True))

    def _logits(self, trees: list[Tree]) -> Any:
        """Trees × nodes × vocabulary. Padding comes last, where no causal model looks."""
        torch, device = require("torch", "neural"), self._network.device
        size = max(map(len, trees))

        def padded(rows: list[list[int]]) -> Any:
            return torch.tensor([row + [0] * (size - len(row)) for row in rows], device=device)

        inputs = {"input_ids": padded([tree.tokens for tree in trees])}
        inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
        self._tree_mask = None
        if any(len(tree.paths) > 1 for tree in trees):
            inputs["position_ids"] = padded([tree.depths for tree in trees])
            visible = torch.from_numpy(np.stack([tree.ancestry(size) for tree in trees]))
            self._tree_mask = torch.where(visible[:, None].to(device), 0.0, -torch.inf)
        return self._network(**inputs, use_cache=False).logits

    def _attend(self, forward: Any, *arguments: Any, **named: Any) -> Any:
        """Give an attention layer the tree's mask. In transformers 4, GPT-2 would flatten it."""
        if self._tree_mask is not None and "attention_mask" in named:
            named["attention_mask"] = self._tree_mask
        return forward(*arguments, **named)

    def _one_by_one(self, sequences: list[Tokens]) -> dict[Tokens, Floats]:
        return self._token_log_probs(list(prefix_trees(sequences, max_nodes=0)))

    def _is_causal(self) -> bool:
        """transformers also loads BERT and its kin as causal LMs."""
        first, second = self._one_by_one([(1, 2, 3, 4, 5), (1, 2, 6, 7, 5)]).values()
        return abs(first[0] - second[0]) < _PROBE_NATS

    def _reads_trees(self) -> bool:
        """Whether a tree scores as its sequences do alone. Recurrent models and ALiBi fail this."""
        sequences: list[Tokens] = [(1, 2, 3, 4, 5, 6, 7), (1, 2, 8, 9, 3), (1, 9, 4, 2)]
        try:
            shared = self._token_log_probs(list(prefix_trees(sequences, self.context_tokens)))
        except Exception as error:  # a model may refuse positions or the mask in any way
            if is_out_of_memory(error):
                raise
            return False
        alone = self._one_by_one(sequences)
        return all(np.abs(shared[each] - alone[each]).max() < _PROBE_NATS for each in sequences)
