"""A transcript is a revision's utterances as JSON text: `speaker` and `text` for each, and no other key."""

import re
from collections.abc import Iterable, Mapping

import orjson

from corpus.digests import compute_digest
from duologue.text.personal_data import mask_spans
from duologue.text.turns import Utterance, anonymize_speakers
from duologue.text.units import Span

_NAMED_SPEAKER = re.compile(r'"speaker":"(?![AB]")')


def dump_transcript(utterances: Iterable[Utterance]) -> str:
    """Stored digests depend on these bytes, and releases publish them."""
    return orjson.dumps(
        [{"speaker": utterance["speaker"], "text": utterance["text"]} for utterance in utterances]
    ).decode()


def hash_utterances(utterances: Iterable[Utterance]) -> int:
    """Equal for two dialogues that differ only in speakers' names and spaces."""
    return compute_digest("\0".join([utterance["text"] for utterance in utterances]).replace(" ", ""))


def hash_transcript(transcript: str) -> int:
    return hash_utterances(orjson.loads(transcript))


def publish_transcript(transcript: str, masked_spans: Mapping[int | None, list[Span]]) -> str:
    """Replaces speakers' names with letters and masks `masked_spans`, which is keyed by utterance index."""
    if not masked_spans and not _NAMED_SPEAKER.search(transcript):
        return transcript  # the usual case, which needs no parsing
    return dump_transcript(
        {"speaker": utterance["speaker"], "text": mask_spans(utterance["text"], masked_spans.get(index, []))}
        for index, utterance in enumerate(anonymize_speakers(orjson.loads(transcript)))
    )
