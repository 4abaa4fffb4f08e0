"""A model's inputs: the release's train and dev splits, the run's settings and its output directory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duologue.errors import BadInput
from modeling.engine.data import Pair, Release, build_pairs
from modeling.engine.messages import Message
from modeling.engine.presets import FASTER_IN_FP32_ON_CPU
from modeling.engine.run_logger import RunLogger
from modeling.engine.settings import Connection, Settings

if TYPE_CHECKING:
    from modeling.engine.hardware import Hardware

MODEL_DIRECTORY_NAME = "model"


@dataclass
class RunContext:
    release: Release
    settings: Settings
    output_directory: Path
    logger: RunLogger = field(default_factory=RunLogger)
    micro_batch_count: int = 1  # per batch, until an out-of-memory error increases it
    record_fields: dict[str, Any] = field(default_factory=dict)  # what the model adds to the run's record
    # Set by a model that has a perplexity: the summed loss of some pairs' replies, and their token count.
    compute_loss: Callable[[Sequence[Pair]], tuple[float, int]] | None = None
    train_on: Sequence[Release] = ()  # if empty, `release`
    connection: Connection = field(default_factory=Connection)

    @property
    def uses_own_train_split(self) -> bool:
        return not (self.train_on or self.settings.samples_train)

    @cached_property
    def train_pairs(self) -> list[Pair]:
        if self.uses_own_train_split:
            return self.prepare_pairs(self.release.read_pairs("train"))
        from modeling.engine.training_data import count_tokens, load_training_data, sample_articles

        settings, language = self.settings, self.release.language
        dialogues, excluded_count = load_training_data(self.release, self.train_on or [self.release])
        dialogues = sample_articles(
            dialogues,
            seed=settings.seed,
            percent=settings.train_percent,
            max_tokens=settings.train_tokens,
            language=language,
        )
        pairs = [pair for dialogue in dialogues for pair in build_pairs(dialogue)]
        if settings.with_doc and not any(pair.article_text for pair in pairs):
            raise BadInput(Message.MISSING_ARTICLES)
        self.record_fields |= {
            "train_pair_count": len(pairs),
            "train_token_count": count_tokens(dialogues, language),
            "excluded_dialogue_count": excluded_count,
        }
        self.logger.log(
            f"Training on {len(pairs):,} pairs; {excluded_count:,} dialogues that overlap dev or test are excluded."
        )
        return self.prepare_pairs(pairs)

    def scale_pair_limit(self, limit: int | None) -> int | None:
        """A preset's limit on training pairs must not make samples of different sizes equal."""
        return None if limit is None or self.settings.train_tokens else ceil(limit * self.settings.train_percent / 100)

    @cached_property
    def dev_pairs(self) -> list[Pair]:
        return self.prepare_pairs(self.release.read_pairs("dev"))

    @cached_property
    def hardware(self) -> "Hardware":
        from modeling.engine.hardware import select_device

        hardware = replace(select_device(), micro_batch_count=self.micro_batch_count)
        if not hardware.is_gpu and (self.settings.model, self.settings.preset) in FASTER_IN_FP32_ON_CPU:
            hardware = replace(hardware, bf16=False)
        self.record_fields["device"] = str(hardware)
        self.logger.log(f"Running on {hardware}.")
        return hardware

    @property
    def model_directory(self) -> Path:
        """Exists only after training has finished."""
        return self.output_directory / MODEL_DIRECTORY_NAME

    def prepare_pairs(self, pairs: list[Pair]) -> list[Pair]:
        if not (self.settings.with_doc and self.settings.capabilities.article_input == "sentence"):
            return pairs
        from modeling.engine.retrieval import attach_article_sentences

        return attach_article_sentences(pairs, self.release.language)
