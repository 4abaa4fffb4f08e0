"""Converts a dialogue to `messages` for fine-tuning."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched, groupby
from operator import itemgetter
from typing import Any

from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from corpus.releases.options import ChatOptions
from corpus.releases.records import Record
from corpus.releases.windows import Exchange, Messages, WindowSplitter
from duologue.accounts.models import override_language
from duologue.errors import BadInput
from duologue.option_names import format_option
from duologue.text.turns import HUMAN, MODEL_EDITED, Utterance, merge_into_turns

OPENING_REQUEST = gettext_noop("(Start the conversation.)")

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_PLACEHOLDER_NAMES = ("scenario", "title", "article", "topic")


def build_history(utterances: Sequence[Utterance], assistant: str, opening_request: str) -> Messages:
    """The messages before a reply of `assistant`. Chat templates need the user's first, so an opener gets a request."""
    messages = [
        {"role": "assistant" if turn["speaker"] == assistant else "user", "content": turn["text"]}
        for turn in merge_into_turns(utterances)
    ]
    is_opener = not messages or messages[0]["role"] == "assistant"
    return [{"role": "user", "content": opening_request}] * is_opener + messages


def _get_turn_writer(utterances: list[Record]) -> str:
    writers = {utterance.get("written_by", HUMAN) for utterance in utterances}
    return writers.pop() if len(writers) == 1 else MODEL_EDITED


def check_chat_options(options: ChatOptions) -> None:
    if unknown := set(_PLACEHOLDER.findall(options.system_template or "")) - set(_PLACEHOLDER_NAMES):
        message = _("The system template has no {%(name)s}. It takes {scenario}, {title}, {article} and {topic}.")
        raise BadInput(message % {"name": min(unknown)})
    if bool(options.max_tokens) != bool(options.tokenizer):
        names = {
            "first": format_option("--max-tokens", _("Most tokens in an example")),
            "second": format_option("--tokenizer", _("Tokenizer")),
        }
        raise BadInput(_("Give both %(first)s and %(second)s, or neither.") % names)


def get_article_warning(manifest: Mapping[str, Any], options: ChatOptions) -> str:
    """Returns "" if every example gets its article."""
    has_texts = manifest["article_text"] and all(row["text_included"] for row in manifest.get("article_licences", ()))
    if has_texts and (options.system_template is None or "{article}" in options.system_template):
        return ""
    cause = _("The system template lacks {article}.") if has_texts else _("This release leaves out article texts.")
    return f"{cause} " + _("Replies that rest on an article come without it, which teaches a model to invent facts.")


def _find_assistant(record: Record) -> str:
    """The speaker who saw more: the article, then the goal. Between equals it is a model, and otherwise B."""
    if "protocol" not in record:
        return "b"
    first, second = (
        (speaker["article_visibility"] == "article", speaker["sees_goal"], speaker["filled_by"] == "model")
        for speaker in record["protocol"]["speakers"]
    )
    return "a" if first > second else "b"


class ChatConverter:
    def __init__(self, manifest: Mapping[str, Any], options: ChatOptions, tokenizer: Any = None) -> None:
        self._marks_writers = any(count for name, count in manifest.get("written_by", {}).items() if name != HUMAN)
        self.counts = Counter({"examples": 0, "replies": 0, "replies_without_article": 0, "replies_too_long": 0})
        self._options = options
        self._splitter = WindowSplitter(tokenizer, options.max_tokens) if options.max_tokens else None
        with override_language(manifest["language"]):
            self._opening_request = _(OPENING_REQUEST)
            self._headings = _("Scenario"), _("Goal"), _("Article")

    def _build_prompt(self, record: Record, article_text: str) -> str:
        article, template = record["article"], self._options.system_template
        if template is None:
            texts = record["scenario"], record.get("goal"), "\n".join(filter(None, (article["title"], article_text)))
            return "\n\n".join(
                f"{heading}: {text}" for heading, text in zip(self._headings, texts, strict=True) if text
            )
        values = article | {"scenario": record["scenario"], "article": article_text}
        return _PLACEHOLDER.sub(lambda match: values[match[1]], template)

    def _iter_exchanges(self, record: Record) -> Iterator[list[Exchange]]:
        """Trainers expect the user first and a reply last, so a turn that has no partner is dropped."""
        texts = [turn["text"] for turn in merge_into_turns(record["utterances"])]
        turns = [list(turn) for _speaker, turn in groupby(record["utterances"], itemgetter("speaker"))]
        citations = [[span for utterance in turn for span in utterance.get("citations", ())] for turn in turns]
        writers = list(map(_get_turn_writer, turns))
        assistant = self._options.assistant_speaker
        for start in {"b": [0], "a": [1], "both": [0, 1]}[
            _find_assistant(record) if assistant == "auto" else assistant
        ]:
            pairs = (pair for pair in batched(range(start, len(texts)), 2) if len(pair) == 2)
            yield [
                Exchange(texts[prompt], texts[reply], citations[reply], (writers[prompt], writers[reply]))
                for prompt, reply in pairs
            ]

    def convert(self, record: Record) -> Iterator[Record]:
        def build_messages(exchanges: list[Exchange], article_text: str) -> Messages:
            prompt = self._build_prompt(record, article_text)
            messages = [{"role": "system", "content": prompt}] if prompt else []
            for exchange in exchanges:
                messages += (
                    {"role": "user", "content": exchange.prompt},
                    {"role": "assistant", "content": exchange.reply},
                )
            return messages

        template = self._options.system_template
        text = record["article"]["text"] if template is None or "{article}" in template else ""
        for exchanges in filter(None, self._iter_exchanges(record)):
            windows = (
                list(self._splitter.split(exchanges, text, build_messages)) if self._splitter else [(exchanges, text)]
            )
            self.counts["replies_too_long"] += len(exchanges) - sum(len(window) for window, _text in windows)
            for window, window_text in windows:
                self.counts.update(examples=1, replies=len(window))
                self.counts["replies_without_article"] += sum(bool(row.citations) and not window_text for row in window)
                example = {"id": record["id"], "messages": build_messages(window, window_text)}
                if self._marks_writers:
                    writers = [writer for exchange in window for writer in exchange.writers]
                    example["written_by"] = ["system"] * (len(example["messages"]) - len(writers)) + writers
                yield example

    def iter_preferences(self, record: Record) -> Iterator[Record]:
        """Yields a row for each choice between two candidates, in TRL's conversational format."""
        utterances = record["utterances"]
        for index, utterance in enumerate(utterances):
            if utterance.get("rejected_text", utterance["text"]) == utterance["text"]:
                continue
            speaker = utterance["speaker"]
            config = record["protocol"]["speakers"][speaker != "A"] if "protocol" in record else {}
            visibility = config.get("article_visibility", "article")
            article = record["article"] | ({"title": ""} if visibility == "none" else {})
            visible = record | {"article": article, "goal": config.get("sees_goal") and record.get("goal")}
            system_prompt = self._build_prompt(visible, article["text"] if visibility == "article" else "")
            prompt = build_history(utterances[:index], speaker, self._opening_request)
            yield {
                "prompt": [{"role": "system", "content": system_prompt}] * bool(system_prompt) + prompt,
                "chosen": [{"role": "assistant", "content": utterance["text"]}],
                "rejected": [{"role": "assistant", "content": utterance["rejected_text"]}],
            }
