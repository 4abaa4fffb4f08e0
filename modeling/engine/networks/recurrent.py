"""A bidirectional GRU or LSTM encoder, and a decoder with Luong's attention.

The attention's result is not fed back, so teacher forcing is one call of each layer for all time steps.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from modeling.engine.batching import TokenBatch
from modeling.engine.networks.base import DecoderState, Dropout, Network
from modeling.engine.presets import NetworkRecipe


def run_recurrent_layer(layer: nn.Module, sequence: Tensor, initial_state: Any = None) -> tuple[Tensor, Any]:
    """Disables autocast on a GPU: cuDNN would use fp16 rather than bf16, and these small gradients would underflow."""
    if not sequence.is_cuda:
        return layer(sequence, initial_state)
    with torch.autocast("cuda", enabled=False):
        return layer(sequence.float(), initial_state)


def encode_bidirectionally(
    forward_layer: nn.Module, backward_layer: nn.Module, features: Tensor, mask: Tensor
) -> tuple[Tensor, Tensor]:
    """[S, B, E] -> the outputs [S, B, H], and both directions' final outputs [B, H]."""
    # Each row is reversed within its unpadded length. Padding then comes last in both directions and has no
    # effect, without packed sequences, which have no fused kernel on a CPU.
    batch_size, max_length = mask.shape
    rows = torch.arange(batch_size, device=mask.device)
    positions = torch.arange(max_length, device=mask.device)[:, None]
    last_positions = mask.sum(1) - 1
    reversed_positions = torch.where(positions <= last_positions, last_positions - positions, positions)
    reversed_indexes = (reversed_positions * batch_size + rows).flatten()

    def reverse(sequence: Tensor) -> Tensor:
        return sequence.flatten(0, 1).index_select(0, reversed_indexes).view(sequence.shape)

    forward_outputs = run_recurrent_layer(forward_layer, features)[0]
    backward_outputs = reverse(run_recurrent_layer(backward_layer, reverse(features))[0])
    final_outputs = torch.cat([forward_outputs[last_positions, rows], backward_outputs[0]], 1)
    return torch.cat([forward_outputs, backward_outputs], 2), final_outputs


class RecurrentNetwork(Network):
    def __init__(self, cell: type[nn.GRU | nn.LSTM], recipe: NetworkRecipe, vocabulary_size: int) -> None:
        super().__init__()
        hidden_size = recipe.hidden
        input_sizes = [recipe.embedding] + [hidden_size] * (recipe.layers - 1)
        self.has_cell_state = cell is nn.LSTM
        self.embedding = nn.Embedding(vocabulary_size, recipe.embedding)
        self.forward_layers = nn.ModuleList(cell(size, hidden_size // 2) for size in input_sizes)
        self.backward_layers = nn.ModuleList(cell(size, hidden_size // 2) for size in input_sizes)
        self.decoder = nn.ModuleList(cell(size, hidden_size) for size in input_sizes)
        self.bridge = nn.Linear(hidden_size, hidden_size)
        self.query = nn.Linear(hidden_size, hidden_size, bias=False)
        self.attention_output = nn.Linear(2 * hidden_size, hidden_size)
        self.output = nn.Linear(hidden_size, vocabulary_size)
        self.dropout = Dropout(recipe.dropout)

    def encode(self, source: TokenBatch) -> DecoderState:
        features = self.embedding(source.ids.T)  # [S, B, E]
        for layers in zip(self.forward_layers, self.backward_layers, strict=True):
            features, final_outputs = encode_bidirectionally(*layers, self.dropout(features), source.mask)
        initial_state = self.bridge(final_outputs).tanh().to(self.embedding.weight.dtype)
        layer_cache = [initial_state, torch.zeros_like(initial_state)] if self.has_cell_state else [initial_state]
        return DecoderState([features.transpose(0, 1).contiguous(), source.mask], layer_cache * len(self.decoder))

    def forward(self, source: TokenBatch, target: TokenBatch) -> Tensor:
        state = self.encode(source)
        outputs = self._run_decoder(target.ids.T, state.cache)[0].transpose(0, 1)  # [B, T, H]
        return self._combine_with_attention(target.pack(outputs), target.pack(self._attend(outputs, state)))

    def decode_step(self, tokens: Tensor, position: int, state: DecoderState) -> tuple[Tensor, DecoderState]:
        outputs, cache = self._run_decoder(tokens[None], state.cache)
        attended = self._attend(outputs[0].unflatten(0, (len(state.memory[0]), -1)), state)
        return self._combine_with_attention(outputs[0], attended.flatten(0, 1)), DecoderState(state.memory, cache)

    def _run_decoder(self, tokens: Tensor, cache: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """[T, R] -> [T, R, H], and the layers' final states."""
        features = self.embedding(tokens)
        cached_states = (tensor[None] for tensor in cache)
        new_cache = []
        for layer in self.decoder:
            initial_state = (next(cached_states), next(cached_states)) if self.has_cell_state else next(cached_states)
            features, final_state = run_recurrent_layer(layer, self.dropout(features), initial_state)
            final_tensors = final_state if self.has_cell_state else [final_state]
            new_cache += [tensor[0] for tensor in final_tensors]
        return features, new_cache

    def _attend(self, outputs: Tensor, state: DecoderState) -> Tensor:
        """[B, queries, H] -> the same shape."""
        memory = state.memory[0][:, None]
        mask = state.memory[1][:, None, None]
        return scaled_dot_product_attention(self.query(outputs)[:, None], memory, memory, mask)[:, 0]

    def _combine_with_attention(self, outputs: Tensor, attended: Tensor) -> Tensor:
        return self.dropout(self.attention_output(torch.cat([outputs, attended], 1)).tanh())
