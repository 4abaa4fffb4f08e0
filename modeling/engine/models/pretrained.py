"""A Hugging Face causal language model: as it is, or fine-tuned on the replies, in full or with LoRA."""

import random
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig

from duologue.errors import BadInput
from modeling.engine import hub
from modeling.engine.batching import build_token_batch, map_by_length
from modeling.engine.checkpoints import atomic_write, read_training_state
from modeling.engine.data import Pair
from modeling.engine.hardware import map_with_oom_retry
from modeling.engine.memory import check_language_model_fits
from modeling.engine.messages import Message
from modeling.engine.metrics import get_perplexity_signature
from modeling.engine.models import ReplyFunction
from modeling.engine.optimizer import Examples
from modeling.engine.presets import FULL_TUNING_LEARNING_RATE, LANGUAGE_MODEL_RECIPES
from modeling.engine.prompts import (
    PROMPT_VERSION,
    REASONING_TAGS,
    build_prompt,
    close_reasoning,
    collapse_whitespace,
    extract_reply,
    is_reply_complete,
)
from modeling.engine.run_context import RunContext
from modeling.engine.run_directory import RECORD_FILE_NAME, read_run
from modeling.engine.settings import CHECKPOINT_FILE_NAME
from modeling.engine.shared_prefix import SharedPrefix, supports_shared_prefix
from modeling.engine.training import Trainer, compute_total_loss

_IGNORE_INDEX = -100


class LanguageModel:
    def __init__(self, run_context: RunContext) -> None:
        settings = run_context.settings
        hardware = run_context.hardware
        is_tuned = run_context.model_directory.exists()
        is_full_tuning = settings.tuning == "full"
        self._run_context = run_context
        self._recipe = LANGUAGE_MODEL_RECIPES[settings.preset]
        if is_full_tuning:
            schedule = replace(self._recipe.schedule, learning_rate=FULL_TUNING_LEARNING_RATE)
            self._recipe = replace(self._recipe, schedule=schedule)
        directory = (
            run_context.model_directory
            if is_full_tuning and is_tuned
            else hub.fetch_model_directory(settings.checkpoint, revision=_read_recorded_revision(run_context))
        )
        run_context.record_fields["recipe"] = asdict(self._recipe) | {
            "revision": directory.name,
            "prompt": PROMPT_VERSION,
        }
        # Adam's small updates would be rounded away in bf16 weights.
        dtype = torch.float32 if is_full_tuning else hardware.dtype
        check_language_model_fits(
            hub.count_parameters(directory),
            weight_bytes=(dtype if is_tuned else hardware.dtype).itemsize,
            tunes_fully=is_full_tuning and not is_tuned,
            available_bytes=hardware.get_memory_bytes(),
        )
        self.model, self._tokenizer = hub.load_pretrained("AutoModelForCausalLM", directory, dtype=dtype)
        max_positions = getattr(self.model.config, "max_position_embeddings", None) or 10**6
        self._max_prompt_tokens = max_positions - self._recipe.reply_tokens
        configured_eos_ids = np.ravel(self.model.generation_config.eos_token_id or []).tolist()
        # Many Chinese GPT-2 models have BERT's tokenizer, and an EOS token id outside its vocabulary.
        eos_ids = [self._tokenizer.eos_token_id, *configured_eos_ids, self._tokenizer.sep_token_id]
        self._eos_ids = [token_id for token_id in eos_ids if token_id in range(len(self._tokenizer))]
        if not self._eos_ids:
            raise BadInput(Message.NO_END_TOKEN % {"name": settings.checkpoint})
        # `generate` would fill any setting that a call omits from the checkpoint's own, such as a ban on repeats.
        self.model.generation_config = GenerationConfig(eos_token_id=self._eos_ids, pad_token_id=self._eos_ids[0])
        self._shares_prefixes = settings.with_doc and supports_shared_prefix(self.model)
        vocabulary = self._tokenizer.get_vocab()
        special_ids = {token_id for token_id, token in self._tokenizer.added_tokens_decoder.items() if token.special}
        self._skipped_ids = {*special_ids, *self._eos_ids} - {vocabulary.get(tag) for tag in REASONING_TAGS}
        run_context.record_fields["perplexity_signature"] = get_perplexity_signature(
            sorted(vocabulary), self._recipe.reply_tokens
        )
        torch.manual_seed(settings.seed)
        if settings.tuning == "lora":
            from peft import LoraConfig, PeftModel, get_peft_model

            rank = self._recipe.lora_rank
            lora_config = LoraConfig(task_type="CAUSAL_LM", r=rank, lora_alpha=2 * rank, target_modules="all-linear")
            if is_tuned:
                self.model = PeftModel.from_pretrained(self.model, run_context.model_directory)
            else:
                self.model = get_peft_model(self.model, lora_config)
        self.model.to(hardware.device).eval()

    def fine_tune(self) -> None:
        run_context = self._run_context

        def sample_examples(pairs: list[Pair], max_pairs: int | None) -> Examples:
            sample_size = min(max_pairs or len(pairs), len(pairs))
            return self.build_examples(random.Random(run_context.settings.seed).sample(pairs, sample_size))

        train_examples = sample_examples(
            run_context.train_pairs, run_context.scale_pair_limit(self._recipe.train_pairs)
        )
        run_context.record_fields["train_pair_count"] = len(train_examples.lengths)
        dev_examples = sample_examples(run_context.dev_pairs, self._recipe.dev_pairs)
        Trainer(self.model, train_examples, dev_examples, self._recipe.schedule, run_context).run()
        with atomic_write(run_context.model_directory) as directory:
            self.model.save_pretrained(directory)
            self._tokenizer.save_pretrained(directory)

    def encode_prompt(self, pair: Pair) -> list[int]:
        tokenizer = self._tokenizer
        language = self._run_context.release.language
        with_doc = self._run_context.settings.with_doc
        text = build_prompt(pair, language, with_doc=with_doc, max_characters=self._recipe.characters)
        if tokenizer.chat_template:
            messages = [{"role": "user", "content": text}]
            text = tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
            text = close_reasoning(text, template=str(tokenizer.chat_template))
        return tokenizer.encode(text, add_special_tokens=not tokenizer.chat_template)[-self._max_prompt_tokens :]

    def encode_target(self, pair: Pair) -> list[int]:
        prefix = " " if self._run_context.release.language != "zh" and not self._tokenizer.chat_template else ""
        ids = self._tokenizer.encode(prefix + collapse_whitespace(pair.reply), add_special_tokens=False)
        return [*ids, self._eos_ids[0]][: self._recipe.reply_tokens]

    def build_examples(self, pairs: Sequence[Pair]) -> Examples:
        prompts = [np.array(self.encode_prompt(pair), np.int32) for pair in pairs]
        targets = list(map(self.encode_target, pairs))

        def compute_loss(indexes: Sequence[int]) -> Tensor:
            """Rows are left-padded, so logits are needed only for the last positions, where the replies are."""
            ids, mask = self._pad_left([prompts[index].tolist() + targets[index][:-1] for index in indexes])
            target_ids, target_mask = self._pad_left([targets[index] for index in indexes])
            target_width = target_ids.size(1)
            position_ids = (mask.cumsum(1) - 1).clamp(min=0)
            logits = self.model(
                input_ids=ids,
                attention_mask=mask,
                position_ids=position_ids,
                logits_to_keep=target_width,
                use_cache=False,
            ).logits[:, -target_width:]
            labels = target_ids.masked_fill(target_mask == 0, _IGNORE_INDEX).flatten()
            return torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), labels, reduction="sum")

        lengths = np.array([list(map(len, prompts)), list(map(len, targets))]).T
        return Examples(lengths, lengths[:, 1], compute_loss)

    @torch.inference_mode()
    def compute_loss(self, pairs: Sequence[Pair]) -> tuple[float, int]:
        """The summed loss of the replies of one article's `pairs`, and their token count."""
        hardware = self._run_context.hardware
        if not self._shares_prefixes:
            return compute_total_loss(self.model, self.build_examples(pairs), self._recipe.schedule.batch, hardware)

        def compute_losses(group: Sequence[Pair]) -> list[float]:
            prefix = SharedPrefix(self.model, list(map(self.encode_prompt, group)), hardware)
            return [prefix.compute_loss(list(map(self.encode_target, group)))]

        with hardware.autocast():
            return sum(map_with_oom_retry(compute_losses, pairs)), sum(len(self.encode_target(pair)) for pair in pairs)

    @torch.inference_mode()
    def generate_replies(self, pairs: Sequence[Pair]) -> list[str]:
        """Decodes greedily."""
        hardware = self._run_context.hardware
        on_progress = partial(self._run_context.logger.report_progress, "replying")
        prompts = list(map(self.encode_prompt, pairs))
        with hardware.autocast():
            if self._shares_prefixes:
                outputs = self._generate_by_article(pairs, prompts, on_progress)
            else:
                max_tokens = hardware.get_max_batch_tokens(4096, 65_536)
                outputs = map_by_length(self._generate_batch, prompts, max_tokens=max_tokens, on_progress=on_progress)
        return [extract_reply(self._decode(ids), self._run_context.release.language) for ids in outputs]

    def _decode(self, ids: list[int]) -> str:
        """Keeps the reasoning tags, which some tokenizers count as special tokens."""
        kept_ids = [token_id for token_id in ids if token_id not in self._skipped_ids]
        return self._tokenizer.decode(kept_ids).rstrip("\ufffd")  # a truncated multi-byte character

    def _generate_batch(self, prompts: Sequence[list[int]]) -> list[list[int]]:
        ids, mask = self._pad_left(prompts)
        output_ids = self.model.generate(input_ids=ids, attention_mask=mask, max_new_tokens=self._recipe.reply_tokens)
        return output_ids[:, ids.size(1) :].tolist()

    def _generate_by_article(
        self, pairs: Sequence[Pair], prompts: list[list[int]], on_progress: Callable[[int, int], None]
    ) -> list[list[int]]:
        def is_finished(ids: list[int]) -> bool:
            return ids[-1] in self._eos_ids or is_reply_complete(self._decode(ids), self._run_context.release.language)

        def generate(indexes: Sequence[int]) -> list[list[int]]:
            prefix = SharedPrefix(self.model, [prompts[index] for index in indexes], self._run_context.hardware)
            return prefix.generate_greedily(self._recipe.reply_tokens, is_finished)

        indexes_by_article = defaultdict(list)
        for index, pair in enumerate(pairs):
            indexes_by_article[pair.article_text].append(index)
        outputs: dict[int, list[int]] = {}
        for indexes in indexes_by_article.values():
            on_progress(len(outputs), len(pairs))
            outputs.update(zip(indexes, map_with_oom_retry(generate, indexes), strict=True))
        return [outputs[index] for index in range(len(pairs))]

    def _pad_left(self, rows: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        tokens = build_token_batch([row[::-1] for row in rows], self._run_context.hardware)
        return tokens.ids.flip(1), tokens.mask.flip(1).long()


def _read_recorded_revision(run_context: RunContext) -> str | None:
    """The base model's commit, if the run has finished or is being resumed. An adapter fits no other."""
    directory = run_context.output_directory
    revision = ""
    if (directory / RECORD_FILE_NAME).exists():
        revision = read_run(directory).record["recipe"]["revision"]
    elif (directory / CHECKPOINT_FILE_NAME).exists():
        revision = read_training_state(directory / CHECKPOINT_FILE_NAME).base_revision
    return revision if re.fullmatch("[0-9a-f]{40}", revision) else None


def build(run_context: RunContext) -> ReplyFunction:
    model = LanguageModel(run_context)
    if run_context.settings.tuning != "none" and not run_context.model_directory.exists():
        model.fine_tune()
    run_context.compute_loss = model.compute_loss
    return model.generate_replies
