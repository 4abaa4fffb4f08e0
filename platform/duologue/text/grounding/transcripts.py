"""Grounds stored transcripts. Worker processes import this, and so start without Django."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import orjson

from duologue.text.grounding.grounder import Grounding, ground_utterances


class ArticleTranscripts(NamedTuple):
    text: str
    transcripts: dict[int, str]  # by any id


def dump_groundings(groundings: Iterable[Grounding]) -> str:
    return orjson.dumps([(row["citations"], row["support_score"], row["conflicts"]) for row in groundings]).decode()


def ground_transcripts(articles: Sequence[ArticleTranscripts]) -> dict[int, str]:
    return {
        transcript_id: dump_groundings(ground_utterances(text, [row["text"] for row in orjson.loads(transcript)]))
        for text, transcripts in articles
        for transcript_id, transcript in transcripts.items()
    }
