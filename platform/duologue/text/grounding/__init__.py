"""Finds what each utterance rests on: its citations, how much of it the article holds, and its factual conflicts."""

from duologue.text.grounding.grounder import (
    Conflict,
    Grounding,
    find_conflicts,
    get_grounding_signature,
    get_indexed_article,
    ground_replies,
    ground_utterance,
    ground_utterances,
    preload_article,
)

__all__ = [
    "Conflict",
    "Grounding",
    "find_conflicts",
    "get_grounding_signature",
    "get_indexed_article",
    "ground_replies",
    "ground_utterance",
    "ground_utterances",
    "preload_article",
]
