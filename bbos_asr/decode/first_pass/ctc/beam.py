"""The frame-synchronous Viterbi beam search.

A hypothesis is a state of the grammar, a node of the lexicon tree and the last frame's token.
Those that agree in all three recombine. Each frame has three steps: words end where the next token
may begin one, every hypothesis takes the tokens that keep it within the beam, and the beam is cut
to size.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from bbos_asr.decode.first_pass.ctc.graph import Graph, take_word
from bbos_asr.decode.first_pass.ctc.lexicon import ROOT
from bbos_asr.decode.first_pass.ctc.records import BOUNDARY, JOIN, NO_WORD, NONE, Buffers, Settings
from bbos_asr.decode.first_pass.ctc.steps import Step, key_of, step_by_token, whole_spelling_cost
from bbos_asr.decode.first_pass.ctc.tokens import ALWAYS, NEVER
from bbos_asr.kernel import Floats, inline, tight_kernel
from bbos_asr.lm.vocabulary import EOS, UNK

Record = Any

_THRESHOLD_SLACK = 0.5  # lets the threshold widen again after a crowded frame


@tight_kernel
def advance(graph: Graph, settings: Settings, buffers: Buffers, frames: Floats) -> int:
    """Search rows of token costs until they, or the room for traces, run out. Return how many."""
    status = buffers.status[0]
    for index in range(len(frames)):
        needed = 3 * len(buffers.following)
        if len(buffers.traces) - status["traces"] < needed:
            return index
        if len(buffers.prefixes) - status["prefixes"] < needed:
            return index
        token_count = _list_tokens(graph, buffers, frames[index])
        inside_words = status["current"]
        _end_words(graph, settings, buffers, token_count)
        _expand(graph, settings, buffers, token_count, inside_words)
        _cut_to_size(settings, buffers)
        status["frame"] += 1
    return len(frames)


@tight_kernel
def finish(graph: Graph, settings: Settings, buffers: Buffers) -> int:
    """End the sentence in every hypothesis, and return the trace where they all meet."""
    status = buffers.status[0]
    _start_round(buffers, np.inf)
    for hypothesis in buffers.current[: status["current"]]:
        if hypothesis["node"] == ROOT:
            _end_word(graph, settings, buffers, hypothesis, NO_WORD, hypothesis["state"], 0.0, True)
        else:
            _end_any_word(graph, settings, buffers, hypothesis, True)
    if status["following"] == 0:  # the speech breaks off inside a word
        for hypothesis in buffers.current[: status["current"]]:
            _end_word(graph, settings, buffers, hypothesis, NO_WORD, hypothesis["state"], 0.0, True)
    return _add_boundary(buffers, buffers.following[0]["trace"])


@inline
def _list_tokens(graph: Graph, buffers: Buffers, costs: Floats) -> int:
    """List the blank, and then the tokens that can stay within the beam, the cheapest first."""
    tokens, token_costs = buffers.tokens, buffers.token_costs
    least = costs[0]
    for cost in costs:
        least = min(least, cost)
    limit, count = least + buffers.status[0]["threshold"], 1
    tokens[0], token_costs[0] = graph.blank, costs[graph.blank]
    for token in range(len(costs)):
        cost = costs[token]
        if cost <= limit and token != graph.blank:
            count = min(count + 1, len(tokens))
            place = count - 1
            while place > 1 and token_costs[place - 1] > cost:
                tokens[place], token_costs[place] = tokens[place - 1], token_costs[place - 1]
                place -= 1
            tokens[place], token_costs[place] = token, cost
            if count == len(tokens):  # the last place is a spare
                limit = min(limit, token_costs[count - 1])
    return min(count, len(tokens) - 1)


@inline
def _end_words(graph: Graph, settings: Settings, buffers: Buffers, token_count: int) -> None:
    """Add to the current hypotheses those that have just ended a word, and must begin another."""
    status = buffers.status[0]
    rank = 1
    while rank < token_count and graph.starts_word[buffers.tokens[rank]] == NEVER:
        rank += 1
    if rank == token_count:
        return
    cost_to_begin = buffers.token_costs[rank] - min(buffers.token_costs[0], buffers.token_costs[1])
    _start_round(buffers, status["best_cost"] + status["threshold"] - cost_to_begin)
    for hypothesis in buffers.current[: status["current"]]:
        if hypothesis["node"] != ROOT and hypothesis["cost"] <= status["cutoff"]:
            _end_any_word(graph, settings, buffers, hypothesis, False)
    for ended in buffers.following[: status["following"]]:
        ended["trace"] = _add_boundary(buffers, ended["trace"])
        buffers.current[status["current"]] = ended
        status["current"] += 1


@inline
def _end_any_word(
    graph: Graph, settings: Settings, buffers: Buffers, hypothesis: Record, is_final: bool
) -> None:
    """End each word that the hypothesis has spelt, or if there is none an unknown word."""
    node = hypothesis["node"]
    first_entry = graph.nodes[node]["first_entry"] if node >= 0 else 0
    stop_entry = graph.nodes[node]["first_longer_entry"] if node >= 0 else 0
    if first_entry == stop_entry and graph.is_open:
        first_entry, stop_entry = UNK, UNK + 1
    for entry in range(first_entry, stop_entry):
        state, cost = take_word(graph.grammar, hypothesis["state"], entry)
        if entry == UNK:
            cost += whole_spelling_cost(graph, settings, buffers, node)
        _end_word(graph, settings, buffers, hypothesis, entry, state, cost, is_final)


@inline
def _end_word(
    graph: Graph,
    settings: Settings,
    buffers: Buffers,
    hypothesis: Record,
    entry: int,
    state: int,
    lm_cost: float,
    is_final: bool,
) -> None:
    """Record the word, and recombine with the other words that have led to `state`."""
    status, token = buffers.status[0], hypothesis["token"]
    if is_final:
        lm_cost += take_word(graph.grammar, state, EOS)[1]
        state = graph.unigram_state
    if is_final or graph.starts_word[token] == NEVER:  # the next word cannot repeat it
        token = graph.blank
    cost = hypothesis["cost"] - hypothesis["look_ahead"] + settings.lm_weight * lm_cost
    if not (cost <= status["cutoff"] and lm_cost < np.inf):
        return
    place = _place_of(buffers, state, ROOT, token) if _has_room(buffers) else NONE
    if place == NONE or cost > buffers.following[place]["cost"] + settings.lattice_beam:
        return
    trace = _add_trace(buffers, entry, hypothesis["trace"])
    word, ended = buffers.traces[trace], buffers.following[place]
    word["acoustic"], word["node"] = hypothesis["acoustic"], hypothesis["node"]
    word["first_frame"], word["stop_frame"] = hypothesis["first_frame"], hypothesis["stop_frame"]
    if cost >= ended["cost"]:
        ended["trace"] = _join(
            settings, buffers, ended["trace"], trace, cost - ended["cost"], 0.0, 0
        )
        return
    ended["trace"] = _join(settings, buffers, trace, ended["trace"], ended["cost"] - cost, 0.0, 0)
    ended["cost"], ended["acoustic"], ended["look_ahead"] = cost, 0.0, 0.0
    ended["history"] = key_of(state, hypothesis["node"], entry) >> np.uint64(33)


@inline
def _expand(
    graph: Graph, settings: Settings, buffers: Buffers, token_count: int, first_ended: int
) -> None:
    """Take every token within the beam. Hypotheses from `first_ended` on must begin a word."""
    status = buffers.status[0]
    _start_round(buffers, status["best_cost"] + buffers.token_costs[0] + status["threshold"])
    for index in range(status["current"]):
        source, has_ended = buffers.current[index], index >= first_ended
        for rank in range(has_ended, token_count):
            token, acoustic = buffers.tokens[rank], buffers.token_costs[rank]
            if source["cost"] + acoustic > status["cutoff"]:
                if rank == 0:
                    continue
                break
            is_new = rank > 0 and token != source["token"]
            if has_ended and (not is_new or graph.starts_word[token] == NEVER):
                continue
            if is_new and graph.starts_word[token] == ALWAYS and source["node"] != ROOT:
                continue
            has_letters = graph.first_unit[token] < graph.first_unit[token + 1]
            step = Step(source["state"], source["node"], np.float32(0), source["look_ahead"])
            if is_new and has_letters:
                allowed = status["cutoff"] - source["cost"] - acoustic
                step = step_by_token(graph, settings, buffers, step, token, allowed)
            _pass_on(settings, buffers, source, step, token, acoustic, has_letters)


@inline
def _pass_on(
    settings: Settings,
    buffers: Buffers,
    source: Record,
    step: Step,
    token: int,
    acoustic: float,
    has_letters: bool,
) -> None:
    """Put the hypothesis that `source` becomes into the next frame's beam, if it is good enough."""
    status = buffers.status[0]
    cost = source["cost"] + acoustic + step.cost + step.look_ahead - source["look_ahead"]
    if not cost <= status["cutoff"]:
        return
    place = _place_of(buffers, step.state, step.node, token)
    if place == NONE:
        return
    held, frame = buffers.following[place], status["frame"]
    acoustic += source["acoustic"]
    first_frame = frame if source["node"] == ROOT else source["first_frame"]
    # A path that loses to one of the same history only aligns the same words differently.
    is_rival = held["history"] != source["history"]
    if cost >= held["cost"]:
        if is_rival:
            held["trace"] = _join(
                settings,
                buffers,
                held["trace"],
                source["trace"],
                cost - held["cost"],
                acoustic - held["acoustic"],
                first_frame,
            )
        return
    trace = source["trace"]
    if is_rival:
        trace = _join(
            settings,
            buffers,
            trace,
            held["trace"],
            held["cost"] - cost,
            held["acoustic"] - acoustic,
            held["first_frame"],
        )
    held["cost"], held["acoustic"], held["look_ahead"] = cost, acoustic, step.look_ahead
    held["trace"], held["history"] = trace, source["history"]
    held["first_frame"] = first_frame
    held["stop_frame"] = frame + 1 if has_letters else source["stop_frame"]
    status["cutoff"] = min(status["cutoff"], cost + status["threshold"])


@inline
def _cut_to_size(settings: Settings, buffers: Buffers) -> None:
    """Make the best `beam` of the following hypotheses the current ones, by a histogram."""
    status, histogram = buffers.status[0], buffers.histogram
    following = buffers.following[: status["following"]]
    best = 0
    for index in range(len(following)):
        if following[index]["cost"] < following[best]["cost"]:
            best = index
    best_cost, threshold = following[best]["cost"], settings.threshold
    if len(following) > settings.beam:
        histogram[:] = 0
        bin_width = status["threshold"] / (len(histogram) - 1)
        for hypothesis in following:
            histogram[
                int(min((hypothesis["cost"] - best_cost) / bin_width, len(histogram) - 1))
            ] += 1
        bins, kept = 0, 0
        while kept < settings.beam:
            kept += histogram[bins]
            bins += 1
        threshold = min(bins * bin_width, threshold)
    # The best goes first, so that it tightens the next frame's cutoff at once.
    buffers.current[0], count = following[best], 1
    for index in range(len(following)):
        if following[index]["cost"] <= best_cost + threshold and index != best:
            buffers.current[count] = following[index]
            count += 1
    status["current"], status["best_cost"] = count, best_cost
    status["threshold"] = min(threshold + _THRESHOLD_SLACK, settings.threshold)


@inline
def _start_round(buffers: Buffers, cutoff: float) -> None:
    """Empty the following hypotheses and their table."""
    status = buffers.status[0]
    status["round"] += 1
    status["following"] = 0
    status["cutoff"] = cutoff


@inline
def _place_of(buffers: Buffers, state: int, node: int, token: int) -> int:
    """Find a following hypothesis, or add it with an infinite cost. `NONE` if there is no room."""
    status, mask = buffers.status[0], np.uint64(len(buffers.slots) - 1)
    key = key_of(state, node, token)
    index = key & mask
    while buffers.slots[index]["round"] == status["round"]:
        if buffers.slots[index]["key"] == key:
            return buffers.slots[index]["hypothesis"]
        index = (index + np.uint64(1)) & mask
    place = status["following"]
    if place == len(buffers.following):
        return NONE
    status["following"] += 1
    slot, added = buffers.slots[index], buffers.following[place]
    slot["key"], slot["round"], slot["hypothesis"] = key, status["round"], place
    added["state"], added["node"], added["token"] = state, node, token
    added["cost"] = np.inf
    return place


@inline
def _has_room(buffers: Buffers) -> bool:
    """Whether a word and a join can be traced, leaving room for every boundary."""
    return buffers.status[0]["traces"] + 2 + len(buffers.following) <= len(buffers.traces)


@inline
def _add_trace(buffers: Buffers, kind: int, previous: int) -> int:
    status = buffers.status[0]
    index = status["traces"]
    status["traces"] += 1
    trace = buffers.traces[index]
    trace["kind"], trace["previous"], trace["other"] = kind, previous, NONE
    return index


@inline
def _add_boundary(buffers: Buffers, previous: int) -> int:
    index = _add_trace(buffers, BOUNDARY, previous)
    buffers.traces[index]["stop_frame"] = buffers.status[0]["frame"]
    return index


@inline
def _join(
    settings: Settings,
    buffers: Buffers,
    winner: int,
    loser: int,
    extra_cost: float,
    extra_acoustic: float,
    first_frame: int,
) -> int:
    """The trace that stands for both paths, or for the winner alone if the loser is far behind."""
    if not (extra_cost < settings.lattice_beam and _has_room(buffers)):
        return winner
    index = _add_trace(buffers, JOIN, winner)
    join = buffers.traces[index]
    join["other"], join["extra_cost"] = loser, extra_cost
    join["acoustic"], join["first_frame"] = extra_acoustic, first_frame
    return index
