"""From a matrix of logits, probabilities or log probabilities to the costs of each frame."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bbos_asr.decode.first_pass.ctc.tokens import Tokens
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats

MAX_TOKEN_COST = 1000.0
"""What a token of no probability costs, so that some path is always left."""

# transformers appends these to a vocabulary that lacks them, whether or not the model has columns.
_ADDED_TOKENS = frozenset({"<s>", "</s>", "<unk>", "<pad>"})

_CELLS_A_CHUNK = 1 << 22
_SUM_TOLERANCE = 0.02  # of probabilities that were kept in half precision, or compressed
_FRAMES_TO_JUDGE_BLANK, _USUAL_BLANK_SHARE = 100, 0.3


def frame_costs(matrix: ArrayLike, tokens: Tokens, name: str) -> Iterator[Floats]:
    """Chunks of frames × tokens float32 negated log posteriors. `name` is for messages."""
    values = _frames_by_tokens(matrix, tokens, name)
    step = max(_CELLS_A_CHUNK // len(tokens), 1)
    for first in range(0, len(values), step):
        chunk = np.array(values[first : first + step], np.float32, order="C")
        highest = chunk.max(axis=1)
        if not np.isfinite(highest).all():
            frame = first + int(np.isfinite(highest).argmin())
            raise InputError(
                f"frame {frame} of {name} holds NaN or infinity. Run the acoustic model again, "
                "in single precision if it ran in half."
            )
        costs = _normalised(chunk)
        if lacking := len(tokens) - costs.shape[1]:
            costs = np.pad(costs, ((0, 0), (0, lacking)), constant_values=MAX_TOKEN_COST)
        _check_blank(costs, tokens, name)
        yield costs


def _frames_by_tokens(matrix: ArrayLike, tokens: Tokens, name: str) -> NDArray[Any]:
    if hasattr(matrix, "detach"):  # a torch tensor, on any device
        matrix = matrix.detach().cpu().float()
    values = np.asarray(matrix)
    if values.dtype.kind not in "fiu":
        raise InputError(f"{name} holds {values.dtype} values, and posteriors are numbers.")
    if values.size == 0:
        return np.zeros((0, len(tokens)), np.float32)
    if values.ndim == 3 and 1 in values.shape[:2]:  # a batch of one, before or after the frames
        values = values.reshape(-1, values.shape[2])
    if values.ndim != 2:
        raise InputError(
            f"{name} has the shape {values.shape}. Give each utterance a frames × tokens matrix."
        )
    rows, columns = values.shape
    if rows == len(tokens) and _holds_distributions(values.T) > _holds_distributions(values):
        return values.T
    if columns == len(tokens):
        return values
    if tokens.has_unlisted_blank and columns == len(tokens) - 1:
        raise InputError(
            "none of the tokens is named as a blank is, such as <blk> or <pad>. "
            "Say which it is with --blank."
        )
    if tokens.blank < columns < len(tokens) and _ADDED_TOKENS.issuperset(tokens.names[columns:]):
        return values
    if rows == len(tokens):
        raise InputError(
            f"{name} is {rows} × {columns}, and there are {len(tokens)} tokens, so it seems to be "
            "transposed. Give it a row for each frame."
        )
    remedy = "Give the tokens of the model that made these posteriors."
    if columns == len(tokens) + 1 and tokens.has_unlisted_blank:
        remedy += " For NeMo that is tokenizer.vocab, since its vocab.txt leaves out <unk>."
    elif columns == len(tokens) + 1:
        remedy += f" If the blank is one more column, as in NeMo, add --blank {len(tokens)}."
    raise InputError(
        f"{name} has {columns} columns, but there are {len(tokens)} tokens with the blank. {remedy}"
    )


def _holds_distributions(rows: NDArray[Any]) -> bool:
    values = np.asarray(rows[:64], np.float32)
    with np.errstate(over="ignore"):
        return bool(_are_probabilities(values).all() or _are_probabilities(np.exp(values)).all())


def _are_probabilities(rows: Floats) -> NDArray[np.bool_]:
    with np.errstate(invalid="ignore"):
        return (np.abs(rows.sum(axis=1) - 1) < _SUM_TOLERANCE) & (rows.min(axis=1) >= 0)


def _normalised(chunk: Floats) -> Floats:
    """Works in place. Log probabilities are logits too, so only probabilities are told apart."""
    if chunk[0].min() >= 0:
        is_padding = ~chunk.any(axis=1)
        if (_are_probabilities(chunk) | is_padding).all():
            np.log(np.maximum(chunk, np.finfo(np.float32).tiny), out=chunk)
    chunk -= chunk.max(axis=1, keepdims=True)
    log_total = np.log(np.exp(chunk).sum(axis=1, keepdims=True))
    return np.minimum(log_total - chunk, np.float32(MAX_TOKEN_COST))


def _check_blank(costs: Floats, tokens: Tokens, name: str) -> None:
    """With the blank in another column than the list says, every token would be misread."""
    if len(costs) < _FRAMES_TO_JUDGE_BLANK:
        return
    share = np.bincount(costs.argmin(axis=1), minlength=len(tokens)) / len(costs)
    commonest = int(share.argmax())
    # Some models fill a pause with separators, but none fills it with a letter.
    is_rare = share[tokens.blank] < (share[commonest] / 2 if tokens.letters[commonest] else 0.01)
    if is_rare and share[commonest] > _USUAL_BLANK_SHARE and commonest in (0, len(tokens) - 1):
        raise InputError(
            f"the blank {tokens.names[tokens.blank]!r} is seldom the likeliest token of "
            f"{name}, while column {commonest} is in {share[commonest]:.0%} of its frames. "
            "List the tokens in the order of the columns, or name the blank with --blank."
        )
