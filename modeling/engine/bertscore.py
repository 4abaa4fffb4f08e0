"""BERTScore of each pair, without IDF or rescaling."""

import hashlib
from collections.abc import Sequence
from importlib.metadata import version
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from modeling.engine import hub
from modeling.engine.batching import build_token_batch, map_by_length
from modeling.engine.hardware import Hardware
from modeling.engine.run_logger import RunLogger

_PAIRS_PER_CHUNK = 4096
_TOKENIZER_SAMPLE = "Café NBA 体育新闻, naïve 3.14!"  # shows casing, accents and the splitting of Chinese


class BertScorer:
    def __init__(self, language: str, hardware: Hardware) -> None:
        layer = hub.get_bert_spec(language).scoring_layer
        model, self._tokenizer = hub.load_pretrained(
            "AutoModel", hub.fetch_bert_directory(language), num_hidden_layers=layer, add_pooling_layer=False
        )
        # Identify the model by its weights, so that a local copy has the same signature as the original.
        norm_weights = model.embeddings.LayerNorm.weight.detach().float().numpy()
        weights_hash = hashlib.sha256(norm_weights.tobytes()).hexdigest()[:8]
        major_version = version("transformers").partition(".")[0]
        self.signature = (
            f"bert:{weights_hash}|tokenizer:{_hash_tokenizer(self._tokenizer)}|layer:{layer}"
            f"|idf:no|rescale:no|transformers:{major_version}"
        )
        self._model = model.to(hardware.device)
        self._hardware = hardware

    def score(
        self, replies_by_system: Sequence[Sequence[str]], references: Sequence[str], logger: RunLogger
    ) -> NDArray[np.float64]:
        """Precision, recall and F, from 0 to 100, as [systems, pairs, 3]."""
        scores = np.zeros((len(replies_by_system), len(references), 3))
        for start in range(0, len(references), _PAIRS_PER_CHUNK):
            reply_chunks = [replies[start : start + _PAIRS_PER_CHUNK] for replies in replies_by_system]
            reference_chunk = references[start : start + _PAIRS_PER_CHUNK]
            texts = list(dict.fromkeys(chain(*reply_chunks, reference_chunk)))

            def report_progress(
                done: int, total: int, start: int = start, pair_count: int = len(reference_chunk)
            ) -> None:
                logger.report_progress("scoring", start + pair_count * done // total, len(references))

            ids = self._tokenizer([text.strip() for text in texts], truncation=True, max_length=512)["input_ids"]
            max_tokens = self._hardware.get_max_batch_tokens(2048, 32_768)
            embeddings = map_by_length(self._embed, ids, max_tokens=max_tokens, on_progress=report_progress)
            embeddings_by_text = dict(zip(texts, embeddings, strict=True))
            for system, reply_chunk in enumerate(reply_chunks):
                for index, (reply, reference) in enumerate(zip(reply_chunk, reference_chunk, strict=True), start):
                    scores[system, index] = _score_pair(embeddings_by_text[reply], embeddings_by_text[reference])
        return 100 * scores

    def _embed(self, rows: Sequence[list[int]]) -> list[Tensor]:
        tokens = build_token_batch(rows, self._hardware)
        with self._hardware.autocast():  # casting the whole model to bf16, norms included, raises the mean by 0.08
            states = tokens.pack(self._model(tokens.ids, tokens.attention_mask).last_hidden_state)
        normalized = torch.nn.functional.normalize(states.float(), dim=1).cpu()
        return list(normalized.split(list(map(len, rows))))


def _hash_tokenizer(tokenizer: Any) -> str:
    """Hashes the vocabulary and a sample's tokens, which unlike the files do not depend on how a copy was saved."""
    identity = (sorted(tokenizer.get_vocab().items()), tokenizer.tokenize(_TOKENIZER_SAMPLE))
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:8]


def _score_pair(reply: Tensor, reference: Tensor) -> tuple[float, float, float]:
    """[CLS] and [SEP] can be a token's best match, but are excluded from the means."""
    if min(len(reply), len(reference)) <= 2:
        return 0, 0, 0
    similarities = (reply @ reference.T).numpy()
    precision = similarities[1:-1].max(axis=1).mean()
    recall = similarities[:, 1:-1].max(axis=0).mean()
    return precision, recall, 2 * precision * recall / (precision + recall)
