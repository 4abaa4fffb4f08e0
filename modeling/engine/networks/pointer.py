"""A pointer-generator network: each step mixes a distribution over the vocabulary with one over the source's positions.

The decoder's inputs depend only on the tokens so far, so teacher forcing is one call for all time steps.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from modeling.engine.batching import TokenBatch
from modeling.engine.networks.base import DecoderState, Dropout, Network
from modeling.engine.networks.recurrent import encode_bidirectionally, run_recurrent_layer
from modeling.engine.presets import NetworkRecipe
from modeling.engine.vocabulary import UNKNOWN

MAX_UNKNOWN_TOKENS = 200  # of one source, which get the ids after the vocabulary

_TOKEN_BITS = 20
_FEATURE_BITS = 4
_FEATURE_COUNT = 3
_MATCH_KINDS = 3
_MIN_PROBABILITY = 1e-12


def pack_source_token(token_id: int, segment: int, repeat: int, level: int) -> int:
    """Each of the three features is below 16. They travel in the id, so that batching needs no other tensor."""
    return token_id | (segment | repeat << _FEATURE_BITS | level << 2 * _FEATURE_BITS) << _TOKEN_BITS


def _shift_right(matches: Tensor) -> Tensor:
    return nn.functional.pad(matches[..., :-1], (1, 0))


class PointerNetwork(Network):
    def __init__(self, recipe: NetworkRecipe, vocabulary_size: int) -> None:
        super().__init__()
        width, hidden_size = recipe.embedding, recipe.hidden
        self.embedding = nn.Embedding(vocabulary_size, width)  # tied to the generator's output
        self.feature_embedding = nn.Embedding(_FEATURE_COUNT << _FEATURE_BITS, width)
        for embedding in (self.embedding, self.feature_embedding):
            nn.init.normal_(embedding.weight, std=width**-0.5)
        self.forward_layer = nn.LSTM(width, hidden_size // 2)
        self.backward_layer = nn.LSTM(width, hidden_size // 2)
        self.bridge = nn.Linear(hidden_size, hidden_size)
        self.decoder = nn.LSTM(width + hidden_size, hidden_size)
        self.query = nn.Linear(hidden_size, hidden_size, bias=False)
        self.match_weights = nn.Linear(hidden_size, _MATCH_KINDS)
        self.attention_output = nn.Linear(2 * hidden_size, width)
        self.gate = nn.Linear(2 * hidden_size + _MATCH_KINDS, 1)
        self.output_bias = nn.Parameter(torch.zeros(vocabulary_size))
        self.output = nn.Identity()  # the features are already log-probabilities
        self.dropout = Dropout(recipe.dropout)

    def _embed(self, ids: Tensor) -> Tensor:
        return self.embedding(ids.masked_fill(ids >= self.embedding.num_embeddings, UNKNOWN))

    def encode(self, source: TokenBatch) -> DecoderState:
        scale = self.embedding.embedding_dim**0.5
        token_ids = source.ids & (1 << _TOKEN_BITS) - 1
        offsets = torch.arange(_FEATURE_COUNT, device=token_ids.device)
        combinations = torch.arange(1 << _FEATURE_COUNT * _FEATURE_BITS, device=token_ids.device)[:, None]
        features = (combinations >> offsets * _FEATURE_BITS) % (1 << _FEATURE_BITS) + (offsets << _FEATURE_BITS)
        feature_table = self.feature_embedding(features).sum(1)
        inputs = (
            self.dropout(self._embed(token_ids.T))
            + nn.functional.embedding(source.ids.T >> _TOKEN_BITS, feature_table) / 2
        )
        outputs, final_outputs = encode_bidirectionally(
            self.forward_layer, self.backward_layer, inputs * scale, source.mask
        )
        initial_state = self.bridge(final_outputs).tanh().float()
        no_matches = torch.zeros_like(source.mask)
        memory = [outputs.transpose(0, 1).contiguous(), source.mask, token_ids]
        return DecoderState(memory, [initial_state, torch.zeros_like(initial_state), no_matches, no_matches])

    def forward(self, source: TokenBatch, target: TokenBatch) -> Tensor:
        state = self.encode(source)
        matches = target.ids[:, :, None] == state.memory[2][:, None]  # [B, T, S]
        bigram_matches = matches & _shift_right(nn.functional.pad(matches[:, :-1], (0, 0, 1, 0)))
        inputs = self._build_inputs(target.ids, matches, state).transpose(0, 1)
        outputs = run_recurrent_layer(self.decoder, inputs, (state.cache[0][None], state.cache[1][None]))[0]
        is_copied = bigram_matches.cummax(1).values
        return self._predict(outputs.transpose(0, 1), matches, bigram_matches, is_copied, state, target.pack)

    def decode_step(self, tokens: Tensor, position: int, state: DecoderState) -> tuple[Tensor, DecoderState]:
        hidden, cell, previous_matches, was_copied = state.cache
        tokens = tokens.view(len(state.memory[0]), -1)  # [B, beam]
        matches = tokens[:, :, None] == state.memory[2][:, None]
        bigram_matches = matches & _shift_right(previous_matches.view_as(matches))
        is_copied = was_copied.view_as(matches) | bigram_matches
        inputs = self._build_inputs(tokens, matches, state).flatten(0, 1)[None]
        outputs, (hidden, cell) = run_recurrent_layer(self.decoder, inputs, (hidden[None], cell[None]))
        log_probs = self._predict(
            outputs.view(*tokens.shape, -1),
            matches,
            bigram_matches,
            is_copied,
            state,
            lambda tensor: tensor.flatten(0, 1),
        )
        return log_probs, DecoderState(
            state.memory, [hidden[0], cell[0], matches.flatten(0, 1), is_copied.flatten(0, 1)]
        )

    def _build_inputs(self, tokens: Tensor, matches: Tensor, state: DecoderState) -> Tensor:
        """Each token's embedding, and the mean encoding of the source's positions that hold it."""
        weights = (matches & state.memory[1][:, None]).to(state.memory[0].dtype)
        selected = weights @ state.memory[0] / weights.sum(2, keepdim=True).clamp(min=1)
        return self.dropout(torch.cat([self._embed(tokens) * self.embedding.embedding_dim**0.5, selected], 2))

    def _predict(
        self,
        outputs: Tensor,
        matches: Tensor,
        bigram_matches: Tensor,
        is_copied: Tensor,
        state: DecoderState,
        pack: Callable[[Tensor], Tensor],
    ) -> Tensor:
        """[B, queries, H] -> [N, vocabulary + `MAX_UNKNOWN_TOKENS`], as log-probabilities."""
        memory, mask, source_ids = state.memory
        # The decoder learns how much to favour the position after its last token or bigram, and to avoid copied ones.
        kinds = [kind.to(outputs.dtype) for kind in (_shift_right(matches), _shift_right(bigram_matches), is_copied)]
        scores = self.query(outputs) @ memory.mT
        for kind, weight in zip(kinds, self.match_weights(outputs).unbind(2), strict=True):
            scores = scores.addcmul(kind, weight[:, :, None])
        attention = scores.float().masked_fill(~mask[:, None], -torch.inf).softmax(2)
        features = self.dropout(pack(torch.cat([outputs, attention.to(memory.dtype) @ memory], 2)))
        attended_kinds = pack(torch.stack([(attention * kind).sum(2) for kind in kinds], 2))
        copy_share = self.gate(torch.cat([features, attended_kinds], 1)).float().sigmoid()
        logits = nn.functional.linear(self.attention_output(features), self.embedding.weight, self.output_bias)
        generated = nn.functional.pad(logits.float().softmax(1) * (1 - copy_share), (0, MAX_UNKNOWN_TOKENS))
        row_ids = pack(source_ids[:, None].expand_as(attention))
        probabilities = generated.scatter_add(1, row_ids, pack(attention) * copy_share)
        return (probabilities + _MIN_PROBABILITY).log()
