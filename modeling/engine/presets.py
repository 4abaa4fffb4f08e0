"""Sizes and schedules. `paper` has the NaturalConv paper's sizes and learning rates; docs/models.md lists the rest."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    """Adam, with linear warmup over the first `warmup` fraction of the steps, then linear decay to zero."""

    learning_rate: float
    batch: int
    epochs: int
    warmup: float = 0.0
    checks_per_epoch: int = 1  # evaluations of the dev loss
    patience: int = 3  # evaluations without improvement before early stopping


@dataclass(frozen=True)
class NetworkRecipe:
    embedding: int
    hidden: int  # a recurrent state, both directions together; or the Transformer's feed-forward layer
    layers: int  # in the encoder, and again in the decoder
    schedule: Schedule
    vocabulary: int
    beam: int
    heads: int = 0
    dropout: float = 0.1


@dataclass(frozen=True)
class RerankerRecipe:
    layers: int  # the first of BERT's twelve
    max_tokens: int
    train_pairs: int | None  # a seeded sample; None for all
    dev_pairs: int | None
    schedule: Schedule  # `batch` counts pairs, each with all its candidates
    candidates: int = 10


@dataclass(frozen=True)
class LanguageModelRecipe:
    characters: int  # the limit for a Chinese article; four times as many for an English one
    reply_tokens: int
    train_pairs: int | None
    dev_pairs: int | None
    schedule: Schedule  # with LoRA's learning rate
    lora_rank: int = 16


CHECKPOINT_INTERVAL_SECONDS = {"tiny": 0.5, "small": 60, "paper": 300}

NETWORK_RECIPES = {
    ("gru", "tiny"): NetworkRecipe(48, 64, 1, Schedule(1e-2, 64, 3), 1000, 1),
    ("lstm", "tiny"): NetworkRecipe(48, 64, 1, Schedule(1e-2, 64, 3), 1000, 1),
    ("transformer", "tiny"): NetworkRecipe(48, 96, 1, Schedule(1e-2, 64, 3, 0.1), 1000, 1, heads=2),
    ("gru", "small"): NetworkRecipe(128, 192, 1, Schedule(4e-3, 48, 6), 5000, 3, dropout=0.2),
    ("lstm", "small"): NetworkRecipe(128, 192, 1, Schedule(4e-3, 48, 6), 5000, 3, dropout=0.2),
    ("transformer", "small"): NetworkRecipe(128, 384, 2, Schedule(3e-3, 48, 6, 0.08), 5000, 3, heads=4),
    ("gru", "paper"): NetworkRecipe(300, 800, 1, Schedule(5e-5, 64, 30), 30_000, 5, dropout=0.3),
    ("lstm", "paper"): NetworkRecipe(500, 500, 2, Schedule(1e-3, 64, 20), 30_000, 5, dropout=0.3),
    ("transformer", "paper"): NetworkRecipe(1024, 4096, 6, Schedule(5e-4, 256, 20, 0.14), 30_000, 5, heads=16),
    ("copy", "tiny"): NetworkRecipe(48, 64, 1, Schedule(1e-2, 64, 3), 1000, 1),
    ("copy", "small"): NetworkRecipe(96, 128, 1, Schedule(6e-3, 32, 14), 5000, 3, dropout=0.3),
    ("copy", "paper"): NetworkRecipe(256, 512, 1, Schedule(1e-3, 64, 20), 30_000, 5, dropout=0.3),
}
# Their matrices are so small that casting to bf16 costs more than it saves.
FASTER_IN_FP32_ON_CPU = {(model, preset) for model in ("gru", "transformer", "copy") for preset in ("tiny", "small")}

RERANKER_RECIPES = {
    "tiny": RerankerRecipe(1, 24, 12, 4, Schedule(1e-4, 4, 1)),
    "small": RerankerRecipe(12, 64, 160, 40, Schedule(1e-5, 4, 1, 0.1, checks_per_epoch=2)),
    "paper": RerankerRecipe(12, 192, None, None, Schedule(2e-5, 12, 1, 0.06, checks_per_epoch=10)),
}

LANGUAGE_MODEL_RECIPES = {
    "tiny": LanguageModelRecipe(40, 12, 8, 2, Schedule(1e-3, 4, 1), lora_rank=2),
    "small": LanguageModelRecipe(1600, 64, 2000, 100, Schedule(2e-4, 8, 1, 0.05, checks_per_epoch=4)),
    "paper": LanguageModelRecipe(1600, 64, None, 2000, Schedule(2e-4, 32, 1, 0.03, checks_per_epoch=10)),
}
FULL_TUNING_LEARNING_RATE = 2e-5
