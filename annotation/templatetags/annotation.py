from collections.abc import Sequence
from typing import Any

from django import template
from django.utils.html import escape, format_html_join
from django.utils.safestring import SafeString
from django.utils.translation import gettext_lazy as _

from corpus.models import Article
from corpus.reports.groups import WRITER_LABELS
from corpus.templatetags.corpus import outcome_name
from duologue.text.sentences import find_sentence_spans
from duologue.ui.templatetags.ui import marked

register = template.Library()

VISIBILITY_LABELS = {
    "article": _("Sees the article"),
    "title": _("Sees only the title"),
    "none": _("Sees nothing of it"),
}

_CAUSE_LABELS = {
    "turns": _("Too few turns"),
    "perfunctory": _("Too many short or repeated turns"),
    "repetition": _("Copied from the article"),
    "scenario": _("No scenario"),
    "mention": _("The article is not mentioned"),
    "grounded": _("Too few turns cite the article"),
    "max_turns": _("Too many turns"),
    "speakers": _("More than two speakers"),
    "blank": _("An empty utterance"),
    "too_long": _("An utterance of more than 1,000 characters"),
    "malformed": _("An utterance with a NUL character"),
    "article": _("The filter rejected the article"),
    "other_article": _("This id was delivered before with another article"),
    "other_team": _("This dialogue was delivered before by another team, or without one. Send it as it first came"),
    "not_reserved": _("This article is not reserved for your team"),
    "article_full": _("This article has all its dialogues"),
    "not_returned": _("This id was delivered before with other text, and has not been returned"),
}


@register.filter
def rule_name(rule: str) -> str:
    return str(_CAUSE_LABELS[rule])


@register.filter
def visibility_name(visibility: str) -> str:
    return str(VISIBILITY_LABELS[visibility])


@register.filter
def writer_name(writer: str) -> str:
    return str(WRITER_LABELS[writer])


@register.simple_tag
def article_sentences(article: Article, spans: Sequence[tuple[int, int, str]] = ()) -> SafeString:
    """Renders the article's text with an element for each sentence. `spans` are marked, and count from the title."""
    text = article.text
    offset = len(article.full_text) - len(text)
    fragments = []
    position = 0
    for start, end in find_sentence_spans(text):
        first, stop = start + offset, end + offset
        own_spans = [
            (max(low, first) - first, min(high, stop) - first, kind)
            for low, high, kind in spans
            if low < stop and first < high
        ]
        content = marked(text[start:end], own_spans)
        fragments.append((text[position:start], start, end, content))
        position = end
    return format_html_join("", '{}<span class="sentence" data-span="{},{}">{}</span>', fragments) + escape(
        text[position:]
    )


@register.filter
def failure_rows(result: dict[str, Any]) -> list[tuple[str, str, int | str, str]]:
    """Returns (id, status, 1-based utterance number, cause) for each failure in a delivery's `result`."""
    rows: list[tuple[str, str, int | str, str]] = []
    for dialogue in result["dialogues"]:
        if dialogue["status"] == "refused":
            rows.append((dialogue["id"], str(_("Refused")), "", rule_name(dialogue["outcome"])))
        for violation in dialogue["violations"]:
            whole_text_label = str(_("Scenario")) if violation["rule"] == "repetition" else ""
            number = whole_text_label if violation["utterance"] is None else violation["utterance"] + 1
            reason_suffix = f": {outcome_name(violation['reason'])}" if violation.get("reason") else ""
            status = _("Unchanged, still returned") if dialogue.get("outcome") == "ignored" else _("Returned")
            rows.append((dialogue["id"], str(status), number, rule_name(violation["rule"]) + reason_suffix))
    return rows
