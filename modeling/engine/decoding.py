"""Greedy and beam decoding of a batch. An example leaves the batch as soon as it is finished."""

import torch
from torch import Tensor

from modeling.engine.batching import TokenBatch
from modeling.engine.networks.base import DecoderState, Network
from modeling.engine.vocabulary import END, PAD, START


def _compute_next_logits(
    network: Network, tokens: Tensor, position: int, state: DecoderState
) -> tuple[Tensor, DecoderState]:
    features, state = network.decode_step(tokens, position, state)
    logits = network.output(features).float()
    logits[:, : END + (position == 0)] = -torch.inf  # no special token but END, and no empty reply
    return logits, state


def _strip_special_tokens(output_ids: Tensor) -> list[list[int]]:
    return [[token for token in row if token > END] for row in output_ids.tolist()]


def greedy_search(network: Network, source: TokenBatch, max_length: int) -> list[list[int]]:
    state = network.encode(source)
    output_ids = source.ids.new_full((len(source.ids), max_length), PAD)
    active_rows = torch.arange(len(output_ids), device=output_ids.device)
    tokens = torch.full_like(active_rows, START)
    for position in range(max_length):
        logits, state = _compute_next_logits(network, tokens, position, state)
        tokens = logits.max(1).indices
        output_ids[active_rows, position] = tokens
        unfinished = (tokens != END).nonzero()[:, 0]
        if not len(unfinished):
            break
        if len(unfinished) < len(tokens):
            state = state.select(unfinished, unfinished)
            tokens = tokens[unfinished]
            active_rows = active_rows[unfinished]
    return _strip_special_tokens(output_ids)


def beam_search(network: Network, source: TokenBatch, max_length: int, beam_size: int) -> list[list[int]]:
    """An example is finished when its most probable hypothesis ends.

    Of the hypotheses that have ended by then, the one with the highest mean token log-probability is returned.
    """
    state = network.encode(source)
    batch_size = len(source.ids)
    device = source.ids.device
    best_ids = source.ids.new_full((batch_size, max_length), PAD)
    best_mean_scores = best_ids.new_zeros(batch_size) - torch.inf
    active_rows = torch.arange(batch_size, device=device)
    hypotheses = best_ids.new_full((batch_size, 1, 1), START)  # [B, beam, position + 1]
    scores = best_mean_scores.new_zeros(batch_size, 1)  # [B, beam]
    for position in range(max_length):
        logits, state = _compute_next_logits(network, hypotheses[:, :, -1].flatten(), position, state)
        active_count, beam_width = scores.shape
        rows = torch.arange(active_count, device=device)[:, None]
        log_probs, tokens = logits.log_softmax(1).topk(min(beam_size + 1, logits.size(1)))  # one may be END
        candidate_scores = (scores.view(-1, 1) + log_probs).view(active_count, -1)
        candidate_scores, order = candidate_scores.sort(descending=True, stable=True)
        parents = order // log_probs.size(1)
        tokens = tokens.view(active_count, -1).gather(1, order)
        hypotheses = torch.cat([hypotheses[rows, parents], tokens[:, :, None]], 2)

        has_ended = (tokens == END) | (position == max_length - 1)
        ended_mean_scores = (candidate_scores / (position + 1)).masked_fill(~has_ended, -torch.inf)
        mean_scores, best_ended = ended_mean_scores[:, :beam_size].max(1)
        improved = (mean_scores > best_mean_scores[active_rows]).nonzero()[:, 0]
        best_ids[active_rows[improved], : position + 1] = hypotheses[improved, best_ended[improved], 1:]
        best_mean_scores[active_rows[improved]] = mean_scores[improved]

        unfinished = (~has_ended[:, 0]).nonzero()[:, 0]
        if not len(unfinished):
            break
        unfinished_scores = candidate_scores.masked_fill(has_ended, -torch.inf)[unfinished]
        scores, selected = unfinished_scores.topk(min(beam_size, candidate_scores.size(1)))
        hypotheses = hypotheses[unfinished[:, None], selected]
        active_rows = active_rows[unfinished]
        hypothesis_indexes = (unfinished[:, None] * beam_width + parents[unfinished[:, None], selected]).flatten()
        state = state.select(hypothesis_indexes, unfinished if len(unfinished) < active_count else None)
    return _strip_special_tokens(best_ids)
