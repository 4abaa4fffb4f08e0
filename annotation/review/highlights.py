"""The spans that the review page highlights: mentions, copied text and personal data."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from annotation.review.submission import get_dialogue_rules
from annotation.rules import Rules
from corpus.models import Dialogue, Flag
from duologue.text.units import Span

_MIN_RUN_UNITS = 6  # shorter shared runs are mostly names and fixed phrases


@dataclass(frozen=True)
class DialogueHighlights:
    article_spans: list[tuple[int, int, str]]
    scenario_spans: list[tuple[int, int, str]]
    utterances: list[dict[str, Any]]


def _label_spans(kind: str, spans: list[Span]) -> list[tuple[int, int, str]]:
    return [(start, end, kind) for start, end in spans]


def build_highlights(dialogue: Dialogue, *, shows_article: bool) -> DialogueHighlights:
    rules = get_dialogue_rules(dialogue)
    rules = rules if shows_article else Rules("", rules.settings)
    revision = dialogue.revision
    personal_spans: dict[str | None, list[Span]] = defaultdict(list)
    for flag in revision.flags.all():
        if flag.kind == Flag.Kind.PERSONAL_DATA:
            personal_spans[flag.details["key"]].append((flag.details["start"], flag.details["end"]))
    highlights = DialogueHighlights([], _label_spans("personal", personal_spans[None]), [])
    mentioned_terms: set[str] = set()
    for utterance in revision.records:
        text = utterance["text"]
        tokenized = rules.tokenize(text)
        mentions = rules.find_mentions(tokenized)
        mentioned_terms.update(mentions)
        spans = _label_spans("mention", rules.find_term_spans(text, mentions))
        spans += _label_spans("personal", personal_spans[utterance["key"]])
        if run_starts := rules.index.find_shared_ngrams(tokenized.encoded_with_phrases, _MIN_RUN_UNITS):
            utterance_spans, article_spans = rules.index.locate_spans(text, run_starts, _MIN_RUN_UNITS)
            spans += _label_spans("copied", utterance_spans)
            highlights.article_spans.extend(_label_spans("copied", article_spans))
        highlights.utterances.append({**utterance, "spans": spans})
    highlights.article_spans.extend(
        _label_spans("mention", rules.find_term_spans(rules.index.text, sorted(mentioned_terms)))
    )
    return highlights
