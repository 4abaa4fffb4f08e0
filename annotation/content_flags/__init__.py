"""Flags on what utterances say. Like the rules, these are pure functions."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from annotation.content_flags import abusive_language, generated_text, task_reference
from annotation.content_flags.classifier import classify_text
from annotation.content_flags.language import is_in_other_language
from annotation.flags import DetectedFlag
from duologue.text.term_matching import TermMatcher
from duologue.text.units import fold_text

_CUES_BY_KIND = {
    "abusive_language": abusive_language.CUES,
    "task_reference": task_reference.CUES,
    "generated_text": generated_text.CUES,
}
_MAX_FLAGS_PER_KIND = 5
_MAX_TEXT_LENGTH = 5_000  # an imported utterance can be much longer


@lru_cache(maxsize=16)
def _get_term_matcher(terms: str) -> TermMatcher:
    return TermMatcher(terms.splitlines())


def find_content_flags(
    article_text: str, texts_by_key: Mapping[str | None, str], *, language: str, terms: str = ""
) -> Iterator[DetectedFlag]:
    """The key None stands for the scenario. `terms` has the project's own, one a line."""
    folded_texts = {key: fold_text(text[:_MAX_TEXT_LENGTH]) for key, text in texts_by_key.items()}
    folded_article = lru_cache(maxsize=1)(lambda: fold_text(article_text))
    cues_by_kind = {kind: dict(cues.find_cues(folded_texts, folded_article)) for kind, cues in _CUES_BY_KIND.items()}
    for key, text in texts_by_key.items():
        if key is not None:  # the models know only utterances, and a scenario describes roles by design
            for kind, cue in classify_text(text[:_MAX_TEXT_LENGTH], folded_article):
                cues_by_kind[kind].setdefault(key, cue)
    details_by_kind = {
        kind: [{"key": key, "cue": cues[key]} for key in folded_texts if key in cues]
        for kind, cues in cues_by_kind.items()
    }
    details_by_kind["language_mismatch"] = [
        {"key": key, "cue": ""}
        for key, text in folded_texts.items()
        if is_in_other_language(text, language) and text.strip(" .!?。") not in folded_article()
    ]
    if terms.strip():
        matcher = _get_term_matcher(terms)
        details_by_kind["project_term"] = [
            {"key": key, "cue": term.strip()}
            for key, text in texts_by_key.items()
            for term in matcher.find_terms(text)[:1]
        ]
    for kind, rows in details_by_kind.items():
        yield from (DetectedFlag(kind, details) for details in rows[:_MAX_FLAGS_PER_KIND])
