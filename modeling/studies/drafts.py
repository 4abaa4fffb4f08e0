"""Builds a study's items from the samples of its sources, in an order that tells nothing."""

import random
from collections.abc import Iterable, Sequence
from itertools import combinations, islice
from typing import Any, NamedTuple

from duologue.accounts.models import User
from duologue.text.turns import Utterance
from modeling.models import Source
from modeling.models.studies import FIRST, SECOND
from modeling.studies.spacing import normalize_spacing

ITEMS_PER_SOURCE, RATERS_PER_ITEM, ATTENTION_CHECKS = 100, 2, 3

_MIN_CHECK_CHARACTERS = 12
_FIRST_CHECK_WITHIN = 5  # items, so that a rater who stops early has had one

_system_random = random.SystemRandom()  # with the study's seed, anyone could reproduce the order


class StudyDesign(NamedTuple):
    raters: Sequence[User]
    items_per_source: int = ITEMS_PER_SOURCE  # in a pairwise study, for each pair of sources and each question
    raters_per_item: int = RATERS_PER_ITEM
    seed: int = 0
    questions: Sequence[str] = ()  # any make the study pairwise
    attention_checks: int = ATTENTION_CHECKS


class SampledItem(NamedTuple):
    origin: str
    dialogue_id: int | None
    utterances: list[Utterance]
    authors: set[int]


class ItemDraft(NamedTuple):
    fields: dict[str, Any]
    entries: list[tuple[Source, SampledItem, int | None]]  # with the side


type Samples = list[tuple[Source, list[SampledItem]]]


def _normalize_transcript(utterances: Iterable[Utterance], language: str) -> list[Utterance]:
    """Relabels the speakers as A and B and normalizes spacing, so that neither reveals the source."""
    labels: dict[str, str] = {}
    return [
        {
            "speaker": labels.setdefault(row["speaker"], "AB"[len(labels) % 2]),
            "text": normalize_spacing(row["text"], language),
        }
        for row in utterances
    ]


def draft_single_items(sources: Samples, language: str) -> list[ItemDraft]:
    """Sources that have the same text share an item."""
    drafts: dict[str, ItemDraft] = {}
    for source, samples in sources:
        for sample in samples:
            utterances = _normalize_transcript(sample.utterances, language)
            drafts.setdefault(repr(utterances), ItemDraft({"utterances": utterances}, [])).entries.append(
                (source, sample, None)
            )
    return _system_random.sample(list(drafts.values()), len(drafts))


def _scramble_text(text: str, language: str) -> str:
    separator = "" if language == "zh" else " "
    units = list(text) if language == "zh" else text.split()
    return separator.join(
        unit for unit in _system_random.sample(units, len(units)) for _ in range(_system_random.choice((1, 1, 3)))
    )


def _draft_attention_check(draft: ItemDraft, language: str, *, share_contexts: bool) -> ItemDraft | None:
    """Sets text that people wrote against a scrambled copy: the context's last utterance, or a whole dialogue."""
    intact = draft.fields["utterances"][:-1] if share_contexts else draft.fields["utterances"]
    start = len(intact) - 1 if share_contexts else 0
    if sum(len(row["text"]) for row in intact[start:]) < _MIN_CHECK_CHARACTERS:
        return None
    scrambled = intact[:start] + [row | {"text": _scramble_text(row["text"], language)} for row in intact[start:]]
    side = _system_random.choice((FIRST, SECOND))
    first, second = (intact, scrambled) if side == FIRST else (scrambled, intact)
    fields = draft.fields | {"utterances": first, "second_utterances": second, "expected_grade": side}
    return ItemDraft(fields, [(*draft.entries[0][:2], None)])


def draft_pairs(sources: Samples, language: str, design: StudyDesign, *, share_contexts: bool) -> list[ItemDraft]:
    """Each source is first in half of its comparisons with another."""
    drafts = []
    for pair in combinations(sources, 2):
        for question in range(len(design.questions)):
            sides = [[(source, sample) for sample in samples] for source, samples in pair]
            if not share_contexts:  # a dialogue meets another one in each comparison
                sides = [_system_random.sample(side, len(side)) for side in sides]
            matches = list(zip(*sides, strict=False))
            for index, match in enumerate(_system_random.sample(matches, len(matches))):
                first, second = match[::-1] if index % 2 else match
                texts = [_normalize_transcript(sample.utterances, language) for _source, sample in (first, second)]
                fields = {"utterances": texts[0], "second_utterances": texts[1], "question": question}
                drafts.append(ItemDraft(fields, [(first[0], first[1], FIRST), (second[0], second[1], SECOND)]))
    _system_random.shuffle(drafts)
    # Made from the last items, whose contexts a rater has not seen yet.
    candidates = (_draft_attention_check(draft, language, share_contexts=share_contexts) for draft in drafts[::-1])
    checks = list(islice(filter(None, candidates), design.attention_checks))
    for number, check in enumerate(checks):
        drafts.insert(
            _system_random.randrange(max(len(drafts) // 2, 1) if number else min(len(drafts), _FIRST_CHECK_WITHIN)),
            check,
        )
    return drafts
