"""Finds the replies that a natural language inference (NLI) model takes to contradict their cited sentences."""

import hashlib
import os
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import torch

from duologue.errors import BadInput
from modeling.engine import hub
from modeling.engine.batching import map_by_length
from modeling.engine.hardware import Hardware
from modeling.engine.messages import Message
from modeling.engine.run_logger import RunLogger

DEFAULT_MODEL = "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"
MODEL_VARIABLE = "DUOLOGUE_NLI"
MIN_PROBABILITY = 0.9

_MAX_TOKENS = 256

type TextPair = tuple[str, str]  # a premise and a hypothesis


class ContradictionDetector:
    def __init__(self, hardware: Hardware) -> None:
        directory = hub.fetch_model_directory(os.environ.get(MODEL_VARIABLE) or DEFAULT_MODEL, MODEL_VARIABLE)
        # In half precision, DeBERTa's scores are unreliable.
        model, self._tokenizer = hub.load_pretrained(
            "AutoModelForSequenceClassification", directory, dtype=torch.float32
        )
        labels = {label.lower(): index for index, label in model.config.id2label.items()}
        if "contradiction" not in labels:
            raise BadInput(Message.NO_CONTRADICTION_LABEL % {"path": directory})
        self._label = labels["contradiction"]
        output_weights = [weight for weight in model.parameters() if weight.ndim == 2][-1]
        weights_hash = hashlib.sha256(output_weights.detach().numpy().tobytes()).hexdigest()[:8]
        self.signature = f"nli:{weights_hash}|threshold:{MIN_PROBABILITY}"
        self._model = model.to(hardware.device)
        self._hardware = hardware

    def find_contradictions(self, pairs: Collection[TextPair], logger: RunLogger) -> set[TextPair]:
        ordered_pairs = sorted(pairs)
        probabilities = map_by_length(
            self._compute_probabilities,
            [self._tokenizer(*pair, truncation=True, max_length=_MAX_TOKENS) for pair in ordered_pairs],
            max_tokens=self._hardware.get_max_batch_tokens(2048, 32_768),
            get_length=lambda encoding: len(encoding["input_ids"]),
            on_progress=partial(logger.report_progress, "scoring"),
        )
        return {pair for pair, value in zip(ordered_pairs, probabilities, strict=True) if value > MIN_PROBABILITY}

    def _compute_probabilities(self, encodings: Sequence[Any]) -> list[float]:
        inputs = self._tokenizer.pad(list(encodings), return_tensors="pt").to(self._hardware.device)
        return self._model(**inputs).logits.softmax(1)[:, self._label].tolist()
