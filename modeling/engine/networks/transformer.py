"""A pre-norm Transformer. Only attention sees padding; every other layer works on the packed tokens, [N, D]."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from modeling.engine.batching import TokenBatch
from modeling.engine.networks.base import MAX_POSITIONS, DecoderState, Dropout, Network
from modeling.engine.presets import NetworkRecipe

type AttentionFunction = Callable[[Tensor], Tensor]


def _prepend_layer_norm(width: int, *layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(nn.LayerNorm(width), *layers)


class TransformerLayer(nn.Module):
    def __init__(self, recipe: NetworkRecipe, *, has_cross_attention: bool) -> None:
        super().__init__()
        width = recipe.embedding
        hidden_size = recipe.hidden
        self.self_attention_input = _prepend_layer_norm(width, nn.Linear(width, 3 * width))
        self.self_attention_output = nn.Linear(width, width)
        if has_cross_attention:
            self.cross_attention_input = _prepend_layer_norm(width, nn.Linear(width, width))
            self.cross_attention_output = nn.Linear(width, width)
            self.cross_attention_keys_values = nn.Linear(width, 2 * width)
        self.feed_forward = _prepend_layer_norm(
            width, nn.Linear(width, hidden_size), nn.ReLU(inplace=True), nn.Linear(hidden_size, width)
        )
        self.dropout = Dropout(recipe.dropout)

    def forward(
        self,
        features: Tensor,
        apply_self_attention: AttentionFunction,
        apply_cross_attention: AttentionFunction | None = None,
    ) -> Tensor:
        features = features + self.dropout(
            self.self_attention_output(apply_self_attention(self.self_attention_input(features)))
        )
        if apply_cross_attention:
            features = features + self.dropout(
                self.cross_attention_output(apply_cross_attention(self.cross_attention_input(features)))
            )
        return features + self.dropout(self.feed_forward(features))


class Transformer(Network):
    positions: Tensor
    output: nn.Linear

    def __init__(self, recipe: NetworkRecipe, vocabulary_size: int) -> None:
        super().__init__()
        self.width = recipe.embedding
        self.heads = recipe.heads
        self.output = nn.Linear(self.width, vocabulary_size, bias=False)  # tied to the input embeddings
        nn.init.normal_(self.output.weight, std=self.width**-0.5)
        self.encoder = nn.ModuleList(TransformerLayer(recipe, has_cross_attention=False) for _ in range(recipe.layers))
        self.decoder = nn.ModuleList(TransformerLayer(recipe, has_cross_attention=True) for _ in range(recipe.layers))
        self.encoder_norm = nn.LayerNorm(self.width)
        self.decoder_norm = nn.LayerNorm(self.width)
        self.dropout = Dropout(recipe.dropout)
        angles = torch.arange(MAX_POSITIONS)[:, None] / 10_000 ** (torch.arange(0, self.width, 2) / self.width)
        self.register_buffer("positions", torch.cat([angles.sin(), angles.cos()], 1), persistent=False)

    def encode(self, source: TokenBatch) -> DecoderState:
        features = self._embed_packed(source)
        mask = source.attention_mask
        for layer in self.encoder:
            features = layer(features, partial(self._self_attend_packed, source, mask))
        features = self.encoder_norm(features)
        memory = [source.unpack(layer.cross_attention_keys_values(features)) for layer in self.decoder]  # type: ignore[operator]
        return DecoderState([*memory, mask], [tensor[:, :0] for tensor in memory])

    def forward(self, source: TokenBatch, target: TokenBatch) -> Tensor:
        *memory, mask = self.encode(source).memory

        def apply_cross_attention(keys_and_values: Tensor, queries: Tensor) -> Tensor:
            return target.pack(self._attend(target.unpack(queries), *keys_and_values.chunk(2, 2), mask=mask))

        features = self._embed_packed(target)
        for layer, layer_memory in zip(self.decoder, memory, strict=True):
            features = layer(
                features, partial(self._self_attend_packed, target, None), partial(apply_cross_attention, layer_memory)
            )
        return self.decoder_norm(features)

    def decode_step(self, tokens: Tensor, position: int, state: DecoderState) -> tuple[Tensor, DecoderState]:
        *memory, mask = state.memory
        cache = []

        def apply_self_attention(layer_cache: Tensor, projected: Tensor) -> Tensor:
            queries, keys_and_values = projected[:, None].split([self.width, 2 * self.width], 2)
            cache.append(torch.cat([layer_cache, keys_and_values], 1))  # [R, position + 1, 2D]
            return self._attend(queries, *cache[-1].chunk(2, 2))[:, 0]

        def apply_cross_attention(keys_and_values: Tensor, queries: Tensor) -> Tensor:
            queries_by_example = queries.unflatten(0, (len(mask), -1))
            return self._attend(queries_by_example, *keys_and_values.chunk(2, 2), mask=mask).flatten(0, 1)

        features = self._embed(tokens, self.positions[position])
        for layer, layer_cache, layer_memory in zip(self.decoder, state.cache, memory, strict=True):
            features = layer(
                features, partial(apply_self_attention, layer_cache), partial(apply_cross_attention, layer_memory)
            )
        return self.decoder_norm(features), DecoderState(state.memory, cache)

    def _embed(self, ids: Tensor, positions: Tensor) -> Tensor:
        return self.dropout(positions.add(nn.functional.embedding(ids, self.output.weight), alpha=self.width**0.5))

    def _embed_packed(self, tokens: TokenBatch) -> Tensor:
        return self._embed(tokens.pack(tokens.ids), self.positions[tokens.flat_indexes % tokens.ids.size(1)])

    def _self_attend_packed(self, tokens: TokenBatch, mask: Tensor | None, projected: Tensor) -> Tensor:
        """[N, 3D] -> [N, D]. Without `mask` the attention is causal, and so never reaches the padding."""
        return tokens.pack(self._attend(*tokens.unpack(projected).chunk(3, 2), mask=mask, is_causal=mask is None))

    def _attend(self, *queries_keys_values: Tensor, mask: Tensor | None = None, is_causal: bool = False) -> Tensor:
        """Queries, keys and values are each [rows, positions, D]."""
        queries, keys, values = (
            tensor.unflatten(2, (self.heads, -1)).transpose(1, 2) for tensor in queries_keys_values
        )
        # In bf16 on a CPU, the fused kernel's backward pass takes three times as long as the math backend.
        with sdpa_kernel(SDPBackend.MATH) if queries.is_cpu and queries.dtype == torch.bfloat16 else nullcontext():
            attended = scaled_dot_product_attention(queries, keys, values, mask, is_causal=is_causal)
        return attended.transpose(1, 2).flatten(2)
