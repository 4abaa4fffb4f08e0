"""Pairs each value that an utterance asserts and the article lacks with the article's values that it may contradict."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from operator import eq
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from duologue.text.grounding.agreement import are_consistent, compute_distance
from duologue.text.grounding.article import IndexedArticle
from duologue.text.grounding.assertions import Assertion, parse_assertion, split_clause
from duologue.text.grounding.measures import SPECIFIC_DIMENSIONS
from duologue.text.grounding.names import find_names
from duologue.text.grounding.quantities import Quantity
from duologue.text.grounding.terms import weigh_units
from duologue.text.overlap import find_titles
from duologue.text.units import Span

_MIN_LOGIT = -3.5  # below this, an utterance is about something else
_MAX_LOGIT = 8
_MAX_ANCHOR_LENGTH = 8  # of the text that follows, or precedes, both values
_AGREEMENT_MARGIN = 4  # a sentence this far below the likeliest one has the same number by chance
_MIN_LOGIT_IN_OWN_STORY = 1
_MAX_BARE_NUMBER_DISTANCE = 0.99  # a number without a unit that is 100 times off counts something else
_BIRTH = re.compile(r"出生|生于|\bborn\b")
_COMPARISON = re.compile(r"[像比和跟与、]|不如|想起|还有|\b(?:like|than|and|or|as|reminds?)\b")


class Candidate(NamedTuple):
    """A value of the article, and what it shares with the utterance's value."""

    sentence_index: int
    span: Span  # in the folded sentence
    traits: tuple[float, ...]


class Claim(NamedTuple):
    span: Span  # in the folded utterance
    assertion: Assertion
    candidates: list[Candidate]


def find_asserted_quantities(
    article: IndexedArticle, folded_text: str, quantities: Iterable[Quantity]
) -> Iterator[tuple[Quantity, Assertion]]:
    """Yields those that are stated as facts, and of a kind that the article has too."""
    for claim in quantities:
        if claim.is_vague or not article.get_comparable_facts(claim):
            continue
        if claim.dimension == "age" and _BIRTH.search(article.folded_text):
            continue  # the speaker may have computed it
        if "《" in folded_text and any(
            folded_text[claim.start : claim.end] in title for title in find_titles(folded_text)
        ):
            continue
        if assertion := parse_assertion(folded_text, claim.start, claim.end):
            yield claim, assertion


def find_number_claims(
    article: IndexedArticle, folded_text: str, quantities: Sequence[Quantity], logits: NDArray[np.float32]
) -> Iterator[Claim]:
    """`logits` has each sentence's score as a citation of the utterance."""
    best_logit = float(logits.max())
    if best_logit < _MIN_LOGIT:
        return
    for claim, assertion in find_asserted_quantities(article, folded_text, quantities):
        if assertion.follows_own_story and best_logit < _MIN_LOGIT_IN_OWN_STORY:
            continue
        agreeing_indexes = article.find_agreeing_sentences(claim)
        if agreeing_indexes and logits[agreeing_indexes].max() > best_logit - _AGREEMENT_MARGIN:
            continue
        facts = article.get_comparable_facts(claim)
        facts = [row for row in facts if _is_draw(row[1]) == _is_draw(claim)] or facts
        traits = (claim.dimension in SPECIFIC_DIMENSIONS, 1 / len(facts), not agreeing_indexes)
        candidates = [
            Candidate(
                index,
                (fact.start, fact.end),
                (*traits, claim.dimension == fact.dimension != "", 1 - compute_distance(claim, fact)),
            )
            for index, fact in facts
            if not any(are_consistent(quantity, fact) for quantity in quantities)
            and (claim.dimension or compute_distance(claim, fact) <= _MAX_BARE_NUMBER_DISTANCE)
        ]
        if candidates:
            yield Claim((claim.start, claim.end), assertion, candidates)


def _is_draw(quantity: Quantity) -> bool:
    return quantity.dimension == "score" and quantity.parts[0] == quantity.parts[1]


def find_name_claims(article: IndexedArticle, text: str, folded_text: str, cited: Iterable[int]) -> Iterator[Claim]:
    """`cited` has the indexes of the sentences that the utterance cites."""
    for start, end, kind in find_names(text, folded_text):
        name = folded_text[start:end]
        if any(part in article.folded_text for part in name.split()):
            continue
        assertion = parse_assertion(folded_text, start, end)
        if assertion and not _COMPARISON.search(assertion.before[-6:] + " " + assertion.after[:1]):
            candidates = [
                Candidate(index, (fact.start, fact.end), ())
                for index in cited
                for fact in article.get_names(index)
                if fact.kind == kind
                and _is_other_name(article.folded_sentences[index][fact.start : fact.end], name, folded_text)
            ]
            if candidates:
                yield Claim((start, end), assertion, candidates)


def _is_other_name(stated_name: str, claimed_name: str, folded_text: str) -> bool:
    """Two Chinese names that share most of their characters are usually transliterations of one."""
    is_variant = not claimed_name.isascii() and 2 * len(set(stated_name) & set(claimed_name)) > len(claimed_name)
    return not is_variant and not any(part in folded_text for part in stated_name.split())


@lru_cache(maxsize=2**12)
def _weigh_context(before: str, after: str) -> tuple[dict[int, float], ...]:
    """The units of the clause, and those just before, just after and around its value."""
    before_units, after_units = weigh_units(before), weigh_units(after)
    neighbours = before_units[-3:] + after_units[:3]
    return dict(before_units + after_units), dict(before_units[-2:]), dict(after_units[:2]), dict(neighbours)


def compute_claim_features(article: IndexedArticle, claim: Claim, logits: NDArray[np.float32]) -> NDArray[np.float64]:
    """[candidates, features]. `logits` has each sentence's score as a citation of the utterance."""
    context = _weigh_context(claim.assertion.before, claim.assertion.after)
    clause_weight = sum(context[0].values())
    sentence_logits = logits.tolist()
    best_logit = max(sentence_logits)
    rows = []
    for index, span, traits in claim.candidates:
        other_before, other_after = split_clause(article.folded_sentences[index], *span)
        other_context = _weigh_context(other_before, other_after)
        anchors = ((claim.assertion.before[::-1], other_before[::-1]), (claim.assertion.after, other_after))
        anchor_length = max(sum(takewhile(bool, map(eq, *texts))) for texts in anchors)
        shared_weights = [
            sum(own[code] for code in own.keys() & other.keys())
            for own, other in zip(context, other_context, strict=True)
        ]
        logit = sentence_logits[index]
        rows.append(
            (
                min(max(logit, -_MAX_LOGIT / 2), _MAX_LOGIT) / 4,
                min(best_logit, _MAX_LOGIT / 2) / 4,
                *(min(weight, 8) / 4 for weight in shared_weights),
                shared_weights[0] / (clause_weight + 1),
                min(anchor_length, _MAX_ANCHOR_LENGTH) / _MAX_ANCHOR_LENGTH * (anchor_length > 1),
                not claim.assertion.follows_own_story,
                *traits,
                1,
            )
        )
    return np.array(rows)
